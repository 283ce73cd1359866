// The left side of the details: what is selected, when, and on which tracks.

import { togglePin } from "../actions";
import type { App } from "../app";
import { arrowName, type Arrow, pickOfArrow } from "../arrows";
import { type Child, h, swatch } from "../dom";
import { delayTitle } from "../looks";
import { select, showLongest, showTrackAt, showTrackDuring } from "../navigate";
import { lengthOf } from "../spans";
import type { Pick } from "../state";
import type { Surroundings } from "../surroundings";
import { css } from "../theme";
import { IN_VMM, RUNNING } from "../trace";
import type { Range } from "../types";
import { link, trackLink } from "../widgets";

/** The arrows that are listed for one selection. */
const LISTED_ARROWS = 3;

type Fact = [name: string, value: Child];

function facts(rows: Fact[]): HTMLElement {
  return h(
    "dl",
    {},
    rows.map(([name, value]) => [h("dt", {}, name), h("dd", { "data-fact": name }, value)]),
  );
}

export function rangeFacts({ trace: { clock } }: App, { from, until }: Range): Child {
  return [
    h("h3", {}, "Range"),
    facts([
      ["Length", clock.duration(until - from)],
      ["From", clock.offset(from)],
      ["Until", clock.offset(until)],
    ]),
    h("code", { title: "The same range on the command line" }, `--from +${from} --until +${until}`),
  ];
}

export function trackFacts(app: App, track: number): Child {
  const { trace, store } = app;
  const isPinned = store.state.pins.includes(track);
  const hasStates = trace.layerOf(track, "states") !== undefined;
  return [
    h("h3", {}, trace.labelOf(track)),
    h(
      "p",
      { class: "tools" },
      h(
        "button",
        { class: "tool", onclick: () => togglePin(app, track) },
        isPinned ? "Unpin" : "Pin",
      ),
      hasStates &&
        h(
          "button",
          { class: "tool", onclick: () => showLongest(app, track, "states") },
          "Longest wait",
        ),
    ),
  ];
}

/** One end of an arrow, which leads to what that track did at the time. */
function endLink(app: App, track: number | undefined, time: number): Child {
  if (track === undefined) return "a task that the trace does not name";
  return trackLink(app, track, undefined, () => showTrackAt(app, track, time));
}

/** Who sent the selection's wake-up. */
export function waker(app: App, { wake, wakingInterrupt }: Surroundings): Child {
  if (!wake) return null;
  const { sender } = wake;
  const where = endLink(app, sender, wake.start);
  if (sender === undefined || app.trace.layout.tracks[sender]?.task) return where;
  if (!wakingInterrupt) return ["an interrupt or the scheduler on ", where];
  const pick: Pick = { ...wakingInterrupt, track: sender, kind: "interrupts" };
  const name = app.trace.name("interrupts", wakingInterrupt.key);
  return ["the interrupt ", link(name, "Select it", () => select(app, pick)), " on ", where];
}

function arrowLink(app: App, arrow: Arrow, track: number): Child {
  const isLeaving = arrow.sender === track;
  const other = app.trace.labelOf(isLeaving ? arrow.target : arrow.sender) || "an unnamed task";
  const text = `${arrowName(arrow.kind)} ${isLeaving ? "to" : "from"} ${other}`;
  const pick = pickOfArrow(arrow);
  const title = `Select this arrow, at ${app.trace.clock.offset(arrow.start)}`;
  return h("div", {}, pick ? link(text, title, () => select(app, pick)) : text);
}

function title({ trace }: App, { track, start, end, kind, key = 0, task, delay }: Pick): Child {
  if (kind === "links") return arrowName(key);
  if (kind) return [swatch(css(trace.ink(kind, key, track))), trace.name(kind, key)];
  if (delay) return delayTitle(delay);
  if (start === end) return "Moment";
  return task === undefined ? "Span" : "Delay";
}

function lengths({ trace: { clock } }: App, pick: Pick): Fact[] {
  const length = clock.duration(lengthOf(pick));
  if (pick.own === undefined || pick.own === lengthOf(pick)) {
    return pick.start < pick.end || pick.delay || pick.own === 0 ? [["Length", length]] : [];
  }
  const own = clock.duration(pick.own);
  if (pick.kind === "interrupts")
    return [
      ["Own time", own],
      ["With nested ones", length],
    ];
  const where = ((pick.key ?? 0) & 3) === IN_VMM ? "In the VMM" : "In the hypervisor";
  return [
    [pick.kind === "exits" ? where : "On a CPU", own],
    ["Exit to entry", length],
  ];
}

function neighbours(app: App, pick: Pick, surroundings: Surroundings): Fact[] {
  const { task, cpu, wake, arrows } = surroundings;
  const rows: Fact[] = [];
  if (task !== undefined && task !== pick.track) {
    rows.push(["Task", trackLink(app, task, undefined, () => showTrackDuring(app, task, pick))]);
  }
  if (cpu !== undefined) {
    const isRun = pick.kind === "states" && ((pick.key ?? 0) & 7) === RUNNING;
    rows.push([
      isRun ? "Ran on" : "Then ran on",
      trackLink(app, cpu, undefined, () => showTrackDuring(app, cpu, pick)),
    ]);
  }
  if (wake) rows.push(["Woken by", waker(app, surroundings)]);
  // The wake-up that ends a wait may follow the wait before it at once.
  const others = arrows.filter(
    (arrow) =>
      arrow !== wake &&
      (arrow.sender === pick.track || (arrow.end > pick.start && arrow.start < pick.end)),
  );
  if (others.length > 0) {
    const listed = others.slice(0, LISTED_ARROWS).map((arrow) => arrowLink(app, arrow, pick.track));
    const rest = others.length - listed.length;
    rows.push(["Arrows", [listed, rest > 0 && h("div", { class: "aside" }, `and ${rest} more`)]]);
  }
  return rows;
}

/** Without `surroundings`, only what the selection itself says. */
export function pickFacts(app: App, pick: Pick, surroundings?: Surroundings): Child {
  const { clock } = app.trace;
  const { track, start, end } = pick;
  const rows = lengths(app, pick);
  if (pick.kind === "links") {
    rows.push(["Sent by", endLink(app, pick.sender, start)], ["To", endLink(app, track, end)]);
  } else {
    rows.push(
      ["On", trackLink(app, track)],
      ...(surroundings ? neighbours(app, pick, surroundings) : []),
    );
  }
  rows.push([start < end ? "From" : "At", clock.offset(start)]);
  if (start < end) rows.push(["Until", clock.offset(end)]);
  return [h("h3", {}, title(app, pick)), facts(rows)];
}
