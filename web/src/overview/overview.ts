// The first pane: what the trace holds, what was found, and where the time went.

import type { App } from "../app";
import { type Child, failure, fill, h, notice } from "../dom";
import { count } from "../format";
import { showLongest } from "../navigate";
import type { State } from "../state";
import type { Gaps, Heat, Layer, LayerKind, Overview } from "../types";
import { card, link, stack, table } from "../widgets";
import { findingsCard, rankingCard } from "./findings";
import { gapsCard, showGap } from "./gaps";
import { heatCard } from "./heat";
import { histogramsCard } from "./histograms";
import { handlerCards, timeCards } from "./tables";

/** Further warnings are listed with the caveats. */
const FIRST_WARNINGS = 5;

/** The reports that have arrived so far. */
interface Known extends Partial<Overview> {
  gaps?: Gaps;
  heat?: Heat;
}

function showAll({ store, trace }: App, dock: State["dock"]): void {
  store.go({ pane: "timeline", view: trace.bounds, dock });
}

function fact(name: string, value: string, onclick: () => void): HTMLElement {
  return h(
    "button",
    { class: "fact", "data-fact": name, onclick },
    h("b", {}, value),
    h("span", {}, name),
  );
}

function facts(app: App, known: Known): Child {
  const { layout, clock, bounds } = app.trace;
  // An export may hold only a part of the trace.
  const { events, lost, gaps } = (app.source.exported && known.summary) || layout;
  const duration = Math.max(0, Math.min(bounds.until, layout.duration) - bounds.from);
  const longestGap = known.gaps?.longest[0];
  const losses = fact("lost", gaps && !lost ? "some" : count(lost), () =>
    longestGap ? showGap(app, longestGap) : showAll(app, "details"),
  );
  losses.classList.toggle("bad", gaps > 0);

  const numbers = {
    CPU: app.trace.layersOf("holders").filter(({ track }) => !app.trace.isInGuest(track)).length,
    VM: layout.groups.filter((group) => group.kind === "vm").length,
    guest: layout.groups.filter((group) => group.kind === "guest").length,
    thread: layout.tracks.filter((track) => track.task?.kind === "thread" && track.layers.length)
      .length,
    device: layout.groups.find((group) => group.kind === "devices")?.tracks.length ?? 0,
  };
  return [
    fact("duration", clock.duration(duration), () => showAll(app, "details")),
    fact("events", count(events), () => showAll(app, "events")),
    losses,
    Object.entries(numbers).map(
      ([noun, number]) =>
        number > 0 &&
        fact(number === 1 ? noun : `${noun}s`, count(number), () => showAll(app, "details")),
    ),
  ];
}

/** What bears on every figure, such as a file that is cut, comes before them all. */
function warnings({ trace: { layout } }: App): Child {
  const lines = [
    ...layout.warnings.slice(0, FIRST_WARNINGS),
    layout.hz === null && "The clock's rate is not known, so times are in ticks (t). Pass --hz.",
  ].filter(Boolean);
  return (
    lines.length > 0 &&
    h(
      "div",
      { class: "warnings", role: "note" },
      lines.map((text) => h("p", {}, text)),
    )
  );
}

function layerOf({ trace }: App, track: number, kind: LayerKind): Layer | undefined {
  return trace.layout.layers[trace.layerOf(track, kind) ?? -1];
}

function devicesCard(app: App): Child {
  const { trace } = app;
  const tracks = trace.layout.groups.find((group) => group.kind === "devices")?.tracks ?? [];
  const rows = tracks.map((track) => ({
    track,
    accesses: layerOf(app, track, "accesses")?.count ?? 0,
    longest: layerOf(app, track, "accesses")?.peak ?? 0,
    signals: layerOf(app, track, "signals")?.count ?? 0,
    transfers: layerOf(app, track, "transfers")?.count ?? 0,
  }));
  const [busiest] = rows.sort((a, b) => b.accesses - a.accesses);
  if (!busiest) return null;
  return card(
    "devices",
    "Devices",
    h("span", { class: "aside" }, "in the whole trace"),
    table(["device", "", ">accesses", ">longest", ">IRQ changes", ">DMA"], rows, (row) => {
      const longest = row.longest ? trace.clock.duration(row.longest) : undefined;
      const kind = row.accesses ? "accesses" : row.signals ? "signals" : "transfers";
      return [
        link(
          trace.labelOf(row.track),
          "Show its longest access",
          () => showLongest(app, row.track, kind),
          longest,
        ),
        stack([["vmm", row.accesses]], busiest.accesses),
        count(row.accesses),
        longest ?? "–",
        count(row.signals),
        count(row.transfers),
      ];
    }),
  );
}

function disksCard(app: App): Child {
  const { trace } = app;
  const tracks = trace.layout.groups.find((group) => group.kind === "disks")?.tracks ?? [];
  const rows = tracks.map((track) => ({
    count: 0,
    peak: 0,
    ...layerOf(app, track, "requests"),
    track,
  }));
  const [slowest] = rows.sort((a, b) => b.peak - a.peak);
  if (!slowest) return null;
  return card(
    "disks",
    "Disks",
    h("span", { class: "aside" }, "in the whole trace, by longest request"),
    table(["disk", "", ">requests", ">longest"], rows, (row) => {
      const longest = trace.clock.duration(row.peak);
      const show = (): unknown => showLongest(app, row.track, "requests");
      return [
        link(trace.labelOf(row.track), "Show its longest request", show, longest),
        stack([["disk", row.peak]], slowest.peak),
        count(row.count),
        longest,
      ];
    }),
  );
}

function notesCard({ trace }: App, { summary, why }: Known): Child {
  const byKind = new Map<string, string>();
  for (const { kind, text } of [...(summary?.caveats ?? []), ...(why?.caveats ?? [])]) {
    if (!byKind.has(kind)) byKind.set(kind, text);
  }
  const notes = [
    ...trace.layout.warnings.slice(FIRST_WARNINGS),
    ...(why?.blind_spots ?? []),
    ...byKind.values(),
  ];
  const list = h(
    "ul",
    { class: "notes" },
    notes.map((text) => h("li", {}, text)),
  );
  return notes.length > 0 && card("notes", "What this trace cannot tell", null, list);
}

function pending(title: string): Child {
  return card("pending", title, null, notice("busy", "Reading the trace…"));
}

function columns(app: App, known: Known): Child {
  const { gaps, heat, summary, why, moments } = known;
  const left = [
    why ? findingsCard(app, why) : pending("Findings"),
    why && moments && histogramsCard(app, why, moments),
    why && rankingCard(app, why),
    gaps && gapsCard(app, gaps, summary),
    notesCard(app, known),
  ];
  const right = [
    heat && heatCard(app, heat),
    summary
      ? [
          timeCards(app, summary, moments),
          disksCard(app),
          devicesCard(app),
          handlerCards(app, summary, moments),
        ]
      : pending("Where the time went"),
  ];
  return [h("div", {}, left), h("div", {}, right)];
}

/** Asks for the reports in the order in which they get ready, and calls `draw` after each. */
async function load({ source, trace }: App, known: Known, draw: () => void): Promise<void> {
  draw();
  known.heat = await source.heat(null);
  draw();
  if (trace.has("gaps")) known.gaps = await source.gaps(null);
  Object.assign(known, await source.overview());
  draw();
}

export function overview(app: App): HTMLElement {
  const totals = h("div", { class: "facts" });
  const cards = h("div", { class: "columns", "aria-busy": "true" });
  const known: Known = {};
  load(app, known, () => {
    fill(totals, facts(app, known));
    fill(cards, columns(app, known));
  })
    .catch((error: unknown) => fill(cards, failure(error)))
    .finally(() => cards.removeAttribute("aria-busy"));
  return h("div", { class: "overview", tabindex: -1 }, warnings(app), totals, cards);
}
