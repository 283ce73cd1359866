// The keyboard. One table serves both the keys and their help.

import { followBack, followOn, shiftTrack, toggleGathering, togglePin } from "./actions";
import { isArrows } from "./arrows";
import { h, hideTip } from "./dom";
import { showDelay } from "./navigate";
import type { State } from "./state";
import { toggleTheme } from "./theme";
import { pickOf } from "./timeline/hits";
import type { Timeline } from "./timeline/timeline";

interface Binding {
  /** By the value of `KeyboardEvent.key`, in lower case. An arrow key may follow "shift+". */
  actions: Record<string, () => unknown>;
  shown: string[];
  help: string;
  /** It means something else on a button or in a table. */
  needsFocus?: boolean;
}

function moveCursor(timeline: Timeline, step: number): void {
  const { cursor } = timeline;
  // The headings above pinned and gathered tracks do nothing.
  const rows = timeline.rows.filter((row) => row.group !== undefined);
  const next = rows[cursor ? rows.indexOf(cursor) + step : 0];
  if (next) timeline.moveCursor(next);
}

/** The next span of the selected one's layer, or with `layers` the nearest of another layer. */
function moveSelection(timeline: Timeline, step: number, layers = 0): void {
  const { store } = timeline.app;
  const { view, pick } = store.state;
  const { cursor } = timeline;
  const row =
    cursor?.track === undefined ? timeline.inSight.find((row) => row.bands.length) : cursor;
  if (row?.track === undefined) return;
  const bands = row.bands.filter((band) => !isArrows(band.kind));
  const own = pick?.track === row.track ? pick : null;
  const ownBand = Math.max(
    0,
    bands.findIndex((band) => band.kind === own?.kind),
  );
  const band = bands[(ownBand + layers) % bands.length];
  if (!band) return;

  const spans = timeline.tiles.items(band.layer).map((item) => item.peak);
  const middle = (view.from + view.until) / 2;
  const isInSight = pick !== null && pick.end >= view.from && pick.start <= view.until;
  const at = isInSight ? pick.start : middle;
  let span = spans.find((span) => span.end > at) ?? spans.at(-1);
  if (own && layers === 0) {
    span =
      step > 0 ? spans.find((span) => span.start > at) : spans.findLast((span) => span.start < at);
  }
  if (!span) {
    store.set({ track: row.track });
    return timeline.pan(step / 2);
  }
  store.set({ range: null, pick: pickOf(row.track, band.kind, span) });
  if (span.start > view.until || span.end < view.from) {
    timeline.pan((span.start - middle) / (view.until - view.from));
  }
}

function toggleGroup(timeline: Timeline): void {
  const { cursor } = timeline;
  if (cursor?.group === undefined || cursor.section !== "groups") return;
  // The track is about to be folded away, so the keys move to its heading.
  timeline.moveCursor({ ...cursor, track: undefined });
  timeline.toggle(cursor.group);
}

async function nextFinding({ app }: Timeline, step: number): Promise<void> {
  const { delays } = (await app.source.overview()).why;
  const { pick } = app.store.state;
  const at = delays.findLastIndex((it) => it.start === pick?.start && it.end === pick.end);
  const delay = delays.at((Math.max(at, step > 0 ? -1 : 0) + step) % delays.length);
  if (delay) showDelay(app, delay);
}

/** It also brings the selection's track into sight. */
export function zoomToSelection({ app: { store } }: Timeline): void {
  const { range, pick, view, track } = store.state;
  const { from, until } = range ?? (pick ? { from: pick.start, until: pick.end } : view);
  const margin = range || pick ? (until - from) / 10 : 0;
  store.go({ view: { from: from - margin, until: until + margin }, track: pick?.track ?? track });
}

function bindings(timeline: Timeline, help: () => void): Record<string, Binding[]> {
  const { app, inspector } = timeline;
  const { store, trace } = app;
  const focus = (selector: string, state: Partial<State>) => (): void => {
    store.set({ pane: "timeline", ...state });
    document.querySelector<HTMLElement>(selector)?.focus();
  };
  const mark = (): void => {
    const { pick, view } = store.state;
    const { from, until } =
      pick && pick.start < pick.end ? { from: pick.start, until: pick.end } : view;
    store.set({ range: { from: Math.floor(from), until: Math.ceil(until) }, pick: null });
  };
  const pane = (pane: State["pane"]) => (): void =>
    document.querySelector<HTMLElement>(`[data-pane=${pane}]`)?.click();
  return {
    Move: [
      {
        shown: ["W", "S"],
        help: "Zoom in and out",
        actions: { w: () => timeline.zoom(0.7), s: () => timeline.zoom(1 / 0.7) },
      },
      {
        shown: ["A", "D"],
        help: "Pan left and right",
        actions: { a: () => timeline.pan(-0.12), d: () => timeline.pan(0.12) },
      },
      {
        shown: ["F"],
        help: "Zoom to the selection",
        actions: { f: () => zoomToSelection(timeline) },
      },
      {
        shown: ["0"],
        help: "Show the whole trace",
        actions: { 0: () => store.go({ view: trace.bounds }) },
      },
      {
        shown: ["N", "B"],
        help: "Next finding, and back",
        actions: {
          n: () => void nextFinding(timeline, 1),
          b: () => void nextFinding(timeline, -1),
        },
      },
    ],
    Select: [
      {
        shown: ["↑", "↓"],
        help: "The track above or below",
        needsFocus: true,
        actions: {
          arrowup: () => moveCursor(timeline, -1),
          arrowdown: () => moveCursor(timeline, 1),
        },
      },
      {
        shown: ["←", "→"],
        help: "The span before or after",
        needsFocus: true,
        actions: {
          arrowleft: () => moveSelection(timeline, -1),
          arrowright: () => moveSelection(timeline, 1),
        },
      },
      {
        shown: ["Enter"],
        help: "The track's next layer",
        needsFocus: true,
        actions: { enter: () => moveSelection(timeline, 0, 1) },
      },
      {
        shown: ["Space"],
        help: "Fold or unfold the group",
        needsFocus: true,
        actions: { " ": () => toggleGroup(timeline) },
      },
      { shown: ["M"], help: "Make the span, or the view, the range", actions: { m: mark } },
      {
        shown: ["Esc"],
        help: "Select nothing",
        actions: { escape: () => store.set({ range: null, pick: null }) },
      },
    ],
    Follow: [
      {
        shown: ["C"],
        help: "Only the tracks of the cause, or all again",
        actions: { c: () => toggleGathering(app, inspector) },
      },
      {
        shown: ["[", "]"],
        help: "Follow an arrow back, or on",
        actions: { "[": () => followBack(app, inspector), "]": () => followOn(app, inspector) },
      },
      {
        shown: ["K"],
        help: "Pin or unpin the track",
        actions: { k: () => store.state.track !== null && togglePin(app, store.state.track) },
      },
      {
        shown: ["Shift", "↑↓"],
        help: "Move a pinned or gathered track",
        needsFocus: true,
        actions: {
          "shift+arrowup": () => shiftTrack(app, -1),
          "shift+arrowdown": () => shiftTrack(app, 1),
        },
      },
    ],
    Show: [
      {
        shown: ["1", "2", "3"],
        help: "Overview, timeline, boot",
        actions: { 1: pane("overview"), 2: pane("timeline"), 3: pane("boot") },
      },
      {
        shown: ["I", "E", "P"],
        help: "Details, events, profile",
        actions: {
          i: focus(".scroller", { dock: "details" }),
          e: focus(".scroller", { dock: "events" }),
          p: focus(".scroller", { dock: "profile" }),
        },
      },
      {
        shown: ["/"],
        help: "Search the events",
        actions: { "/": focus("[name=search]", { dock: "events" }) },
      },
      { shown: ["G"], help: "Find tracks", actions: { g: focus("[name=find]", {}) } },
      {
        shown: ["L"],
        help: "Arrows on or off",
        actions: { l: () => store.set({ arrows: !store.state.arrows }) },
      },
      { shown: ["T"], help: "Light or dark", actions: { t: toggleTheme } },
      { shown: ["?"], help: "This help", actions: { "?": help } },
    ],
  };
}

const MOUSE = [
  ["Wheel", "Zoom; over the names or with Shift, scroll"],
  ["Drag", "Select a range, or move its edge; with Alt, nothing snaps; with Shift, pan"],
  ["Click", "Select a span or an arrow; twice, zoom to it; with Shift, measure to it"],
] as const;

/** Returns the help, which is a dialog. */
export function followKeys(timeline: Timeline): HTMLDialogElement {
  const sections = bindings(timeline, () => dialog.showModal());
  const section = (title: string, rows: (readonly [readonly string[], string])[]): HTMLElement =>
    h(
      "section",
      {},
      h("h3", {}, title),
      h(
        "dl",
        {},
        rows.map(([keys, text]) => [
          h(
            "dt",
            {},
            keys.map((key) => h("kbd", {}, key)),
          ),
          h("dd", {}, text),
        ]),
      ),
    );
  const dialog: HTMLDialogElement = h(
    "dialog",
    {
      class: "help",
      "aria-label": "Help",
      onclick: (event: Event) => event.target === dialog && dialog.close(),
    },
    h(
      "header",
      {},
      h("h2", {}, "Keys and mouse"),
      h("button", { class: "tool", onclick: () => dialog.close() }, "Close"),
    ),
    h(
      "div",
      {},
      Object.entries(sections).map(([title, all]) =>
        section(
          title,
          all.map(({ shown, help }) => [shown, help]),
        ),
      ),
      section(
        "Mouse",
        MOUSE.map(([what, help]) => [[what], help]),
      ),
    ),
    h(
      "p",
      { class: "aside" },
      "Where spans are too short to draw, a column is as high as the share of its time that they take, and a needle stands for the longest. The address holds the view: copy it to share it.",
    ),
  );
  document.addEventListener("keydown", (event) => {
    const isShifted = event.shiftKey && event.key.startsWith("Arrow");
    const key = (isShifted ? "shift+" : "") + event.key.toLowerCase();
    // Many keyboards have their brackets behind AltGr, or behind Option.
    const isShortcut = (event.ctrlKey || event.altKey) && !(event.altKey && "[]".includes(key));
    if (isShortcut || event.metaKey || dialog.open) return;
    if (event.target instanceof HTMLInputElement) {
      if (key === "escape") timeline.scroller.focus();
      return;
    }
    const binding = Object.values(sections)
      .flat()
      .find(({ actions }) => Object.hasOwn(actions, key));
    if (!binding || (binding.needsFocus && event.target !== timeline.scroller)) return;
    event.preventDefault();
    hideTip();
    binding.actions[key]?.();
  });
  return dialog;
}
