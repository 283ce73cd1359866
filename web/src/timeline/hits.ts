// What is under the pointer, and what to say of it.

import { type Arrow, arrowName, isArrows } from "../arrows";
import { type Child, h, swatch } from "../dom";
import { counted, share } from "../format";
import { type Item, lengthOf, type Span } from "../spans";
import type { Pick } from "../state";
import { css } from "../theme";
import { NOUNS, RUNNABLE, RUNNING, type Trace } from "../trace";
import type { LayerKind } from "../types";
import { arrowAt } from "./curves";
import type { Band, Row } from "./rows";
import type { Timeline } from "./timeline";

/** How many pixels a click may miss by, or move before it is a drag. */
export const SLACK = 3;
/** Within this many pixels, the edge of a range jumps to that of a span. */
const SNAP = 6;

export interface Hit {
  row?: Row;
  band?: Band;
  item?: Item;
  arrow?: Arrow;
}

/** The layers at a height. A gap lies over all others. */
function bandsAt(row: Row, y: number): Band[] {
  const bands = row.bands.filter(
    (band) => !isArrows(band.kind) && y >= band.top && y <= band.top + band.height,
  );
  return bands.sort((a, b) => Number(b.kind === "gaps") - Number(a.kind === "gaps"));
}

function distance(item: Item, time: number): number {
  return Math.max(0, item.start - time, time - item.end);
}

function isNeedle(item: Item, kind: LayerKind, slack: number): boolean {
  if (kind === "holders" || lengthOf(item) >= slack) return false;
  return kind !== "states" || (item.peak.key & 7) === RUNNABLE;
}

function itemAt(timeline: Timeline, { layer, kind }: Band, x: number): Item | undefined {
  const time = timeline.timeAt(x);
  const slack = SLACK * timeline.ticksPerPixel;
  const near = timeline.tiles.items(layer).filter((item) => distance(item, time) <= slack);
  near.sort((a, b) => distance(a, time) - distance(b, time) || a.busy - b.busy);
  // A needle is aimed at, so it wins over the wide span that it stands in.
  const needles = near.filter((item) => isNeedle(item, kind, slack));
  return needles.sort((a, b) => lengthOf(b.peak) - lengthOf(a.peak))[0] ?? near[0];
}

export function hitTest(timeline: Timeline, { offsetX: x, offsetY: y }: MouseEvent): Hit {
  const row = timeline.rowAt(y);
  if (x < timeline.left) return { row };
  const context = timeline.canvas.getContext("2d");
  const arrow = context ? arrowAt(context, timeline.curves, x, y) : undefined;
  // On its target's row, an arrow must not hide the short wait that it points at.
  if (arrow && arrow.target !== row?.track) return { row, arrow };
  for (const band of row ? bandsAt(row, y) : []) {
    const item = itemAt(timeline, band, x);
    if (item) return { row, band, item };
  }
  return { row, arrow };
}

/** The tick under the pointer, or a span's edge that is near. With Alt, nothing snaps. */
export function snappedTime(timeline: Timeline, event: MouseEvent): number {
  const time = timeline.timeAt(event.offsetX);
  const row = event.altKey ? undefined : timeline.rowAt(event.offsetY);
  const items = (row ? bandsAt(row, event.offsetY) : []).flatMap((band) =>
    timeline.tiles.items(band.layer),
  );
  let nearest = Math.round(time);
  let least = SNAP * timeline.ticksPerPixel;
  for (const edge of items.flatMap(({ peak }) => [peak.start, peak.end])) {
    if (Math.abs(edge - time) >= least) continue;
    nearest = edge;
    least = Math.abs(edge - time);
  }
  return nearest;
}

export function pickOf(track: number, kind: LayerKind, span: Span): Pick {
  const isHeld = kind === "conditions" || (kind === "states" && (span.key & 7) !== RUNNING);
  return { ...span, track, kind, task: isHeld ? track : undefined };
}

function named(trace: Trace, track: number, kind: LayerKind, key: number): Child {
  return [swatch(css(trace.ink(kind, key, track))), trace.name(kind, key)];
}

function timing({ clock }: Trace, span: { start: number; end: number }): Child {
  const length = lengthOf(span) > 0 && `${clock.duration(lengthOf(span))} `;
  return h("div", { class: "aside" }, length, `at ${clock.offset(span.start)}`);
}

export function describeArrow(trace: Trace, arrow: Arrow): Child {
  return [
    h("b", {}, arrowName(arrow.kind)),
    h("div", {}, `from ${trace.labelOf(arrow.sender)}`),
    h("div", {}, `to ${trace.labelOf(arrow.target)}`),
    timing(trace, arrow),
  ];
}

export function describeItem(trace: Trace, track: number, kind: LayerKind, item: Item): Child {
  const { clock } = trace;
  const { peak } = item;
  if (item.count === 1)
    return [h("b", {}, named(trace, track, kind, peak.key)), timing(trace, peak)];

  const shares = item.shares.toSorted((a, b) => b[1] - a[1]);
  const whole = Math.max(lengthOf(item), item.busy);
  const name = trace.name(kind, peak.key);
  const longest = lengthOf(peak) > 0 && `Longest: ${name}, ${clock.duration(lengthOf(peak))}`;
  return [
    h("b", {}, `${counted(item.count, NOUNS[kind])} in ${clock.duration(lengthOf(item))}`),
    shares.map(([key, ticks]) =>
      h("div", {}, named(trace, track, kind, key), ` ${share(Math.min(ticks, whole), whole)}`),
    ),
    h("div", { class: "aside" }, kind === "counter" ? `Greatest: ${name}` : longest),
  ];
}
