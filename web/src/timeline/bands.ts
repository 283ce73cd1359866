// Draws one layer of one track.
//
// What is narrower than two pixels is summed up: a column is filled as high as the share of its time
// that was used, and a needle stands for the longest span in it, so that a rare long one stands out.

import { isArrows } from "../arrows";
import type { Item } from "../spans";
import { type Ink, paint, tint } from "../theme";
import { BLOCKED, INFERRED, OFFLINE, RUNNABLE, type Trace } from "../trace";
import type { LayerKind } from "../types";
import { Columns, type Painter } from "./painter";
import type { Band } from "./rows";

const WIDE = 2;
/** The fewest pixels in which hatching can be seen. */
const HATCHED = 8;

interface Scene {
  painter: Painter;
  trace: Trace;
  track: number;
  band: Band;
}

/** Adds holders or states to columns. A run keeps only its main holders, which stand for the rest. */
export function addShares(
  columns: Columns,
  trace: Trace,
  kind: LayerKind,
  track: number,
  item: Item,
  weight = 1,
): void {
  const shares: [number, number][] = item.count === 1 ? [[item.peak.key, item.busy]] : item.shares;
  const unknown = kind === "holders" ? (shares.find(([key]) => key === 0)?.[1] ?? 0) : 0;
  const listed = shares.reduce((sum, [, ticks]) => sum + ticks, 0) - unknown;
  for (const [key, ticks] of shares) {
    if (kind === "states" && ((key & 7) === BLOCKED || (key & 7) === OFFLINE)) continue;
    const scale =
      kind === "holders" && key !== 0 && listed > 0 ? (item.busy - unknown) / listed : 1;
    columns.add(trace.ink(kind, key, track), item.start, item.end, ticks * scale * weight);
  }
}

function drawSpan(
  { painter, trace, track, band }: Scene,
  { start, end, peak: { key } }: Item,
): void {
  const [left, right] = [Math.round(painter.clamped(start)), Math.round(painter.clamped(end))];
  // A long call is mostly a sleep, and must not look like work.
  const own = band.kind === "calls" ? "used" : trace.ink(band.kind, key, track);
  const ink = band.kind === "conditions" && key & INFERRED ? tint(own, 1) : own;
  const middle = band.top + band.height / 2;
  const state = band.kind === "states" ? key & 7 : undefined;
  const name = (): string => trace.name(band.kind, key);
  if (state === OFFLINE || state === BLOCKED) {
    if (right - left > (name().includes(":") ? 110 : 240))
      painter.text(
        name(),
        Math.max(left, painter.left) + 5,
        middle,
        right - Math.max(left, painter.left) - 10,
        paint("faint"),
      );
    return;
  }
  // A wait differs from running in its shape too, for those who cannot tell the colours apart.
  const inset = state === RUNNABLE ? 4 : 0;
  painter.rect(
    ink,
    left,
    band.top + inset,
    right - left - (right - left > 5 ? 1 : 0),
    band.height - 2 * inset,
  );
  const room = state === undefined ? 26 : 100;
  if (right - left > room && ink !== "unknown") painter.label(name(), left, right, middle, ink);
}

function drawShares(scene: Scene, narrow: Item[]): void {
  const { painter, trace, track, band } = scene;
  const columns = new Columns(painter);
  narrow.forEach((item) => addShares(columns, trace, band.kind, track, item));
  const order = (ink: Ink): number => ["hypervisor", "runnable", "unknown"].indexOf(ink);
  columns.draw(band.top, band.height, 2, order);
  if (band.kind !== "states") return;
  // Among many waits, only those far longer than is usual get a needle.
  const length = ({ peak }: Item): number => peak.end - peak.start;
  const waits = narrow.filter((item) => (item.peak.key & 7) === RUNNABLE);
  const usual =
    waits.length > 20 ? (waits.map(length).sort((a, b) => a - b)[waits.length >> 1] ?? 0) : 0;
  drawNeedles(
    scene,
    waits.filter((item) => length(item) > 4 * usual),
  );
}

function drawNeedles({ painter, trace, track, band }: Scene, items: Item[]): void {
  const tallest = Math.min(trace.layout.layers[band.layer]?.peak ?? 0, WIDE / painter.scale);
  for (const { peak } of items) {
    const height = Math.max(
      2,
      band.height * Math.min(1, Math.sqrt((peak.end - peak.start) / tallest)),
    );
    const x = Math.floor(painter.x(peak.start));
    painter.rect(
      trace.ink(band.kind, peak.key, track),
      x,
      band.top + band.height - height,
      1,
      height,
    );
  }
}

/** Things of no known length: a column is as high as they are frequent. */
function drawMoments({ painter, trace, track, band }: Scene, items: Item[]): void {
  const counts = new Map<number, number>();
  for (const item of items) {
    const [first, last] = [
      Math.floor(painter.clamped(item.start)),
      Math.floor(painter.clamped(item.end)),
    ];
    for (let x = first; x <= last; x++)
      counts.set(x, (counts.get(x) ?? 0) + item.count / (last - first + 1));
  }
  const most = Math.max(1, ...counts.values());
  painter.use(trace.ink(band.kind, 0, track));
  for (const [x, count] of counts) {
    const height = Math.max(3, (band.height - 2) * Math.sqrt(count / most));
    painter.context.fillRect(x, band.top + band.height - height, 1, height);
  }
}

/** Names what is too narrow to hold its name, where there is room beside it. */
function drawCaptions({ painter, trace, band }: Scene, items: Item[]): void {
  items.forEach((item, index) => {
    const left = painter.x(item.end) + 4;
    const room = painter.x(items[index + 1]?.start ?? painter.view.until) - left - 4;
    if (room > 40 && item.count === 1 && item.busy * painter.scale <= 26) {
      painter.text(
        trace.name(band.kind, item.peak.key),
        left,
        band.top + band.height / 2,
        room,
        paint("faint"),
      );
    }
  });
}

function drawCounter({ painter, trace, band }: Scene, items: Item[]): void {
  if (items.length === 0) return;
  const values = items.map((item) => item.peak.key);
  const [least, most] = [
    values.reduce((a, b) => Math.min(a, b)),
    values.reduce((a, b) => Math.max(a, b)),
  ];
  // The scale spans the values in sight: from zero, a running total would be flat once zoomed in.
  const [low, high] = least < most ? [least, most] : [Math.min(least, 0), Math.max(most, 1)];
  const y = (value: number): number =>
    Math.round(band.top + (band.height * (high - value)) / (high - low));
  for (const { start, end, peak } of items) {
    const left = Math.round(painter.clamped(start));
    const width = Math.max(1, Math.round(painter.clamped(end)) - left);
    painter.rect("area", left, y(peak.key), width, y(low) - y(peak.key));
    painter.rect("accent", left, y(peak.key), width, 1.5);
  }
  const scale = [...new Set([least, most])]
    .map((value) => trace.name("counter", value))
    .join(" to ");
  painter.text(scale, painter.left + 4, band.top + 9, 400, paint("text"));
}

function drawGaps({ painter, band }: Scene, items: Item[]): void {
  for (const item of items) {
    const left = Math.round(painter.clamped(item.start));
    const width = Math.max(2, Math.round(painter.clamped(item.end)) - left);
    // So narrow a hatching would vanish among the spans around it.
    if (width < HATCHED) {
      painter.rect("panel", left, band.top, width, band.height);
      painter.rect("runnable", left, band.top, 1, band.height);
      painter.rect("runnable", left - 2, band.top, width + 4, 3);
    }
    painter.rect("lost", left, band.top, width, band.height);
    painter.rect("runnable", left, band.top, width, 2);
  }
}

export function drawBand(scene: Scene, all: Item[]): void {
  const { painter, trace, band } = scene;
  const items = all.filter(
    (item) => item.end >= painter.view.from && item.start <= painter.view.until,
  );
  if (isArrows(band.kind)) return;
  if (band.kind === "counter") return drawCounter(scene, items);
  if (band.kind === "gaps") return drawGaps(scene, items);

  const isWide = (item: Item): boolean => item.count === 1 && item.busy * painter.scale >= WIDE;
  const narrow = items.filter((item) => !isWide(item));
  if (band.kind === "states") {
    // Nothing is known of a task before its first mention.
    const since = painter.clamped(trace.layout.tracks[scene.track]?.task?.since ?? 0);
    painter.rect("unknown", painter.left - 4, band.top, since - painter.left + 4, band.height);
  }
  if (band.kind === "holders" || band.kind === "states") {
    items.filter(isWide).forEach((item) => drawSpan(scene, item));
    return drawShares(scene, narrow);
  }
  const timed = narrow.filter((item) => item.busy > 0);
  const columns = new Columns(painter);
  timed.forEach((item) => columns.add("used", item.start, item.end, item.busy));
  columns.draw(band.top, band.height, 0);
  items.filter(isWide).forEach((item) => drawSpan(scene, item));
  if (trace.layout.layers[band.layer]?.peak) drawNeedles(scene, timed);
  drawMoments(
    scene,
    narrow.filter((item) => item.busy === 0),
  );
  if (items.every((item) => item.count === 1) || items.length < 25) drawCaptions(scene, items);
}
