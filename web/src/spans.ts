// Reads the spans out of the server's slices.

import type { Source, Tile } from "./source";
import type { Range } from "./types";

export interface Span {
  start: number;
  end: number;
  key: number;
}

/** One span, or a run of spans that are too short to tell apart. */
export interface Item {
  start: number;
  end: number;
  count: number;
  busy: number;
  /** The span itself, or the one in the run that matters most. */
  peak: Span;
  /** Keys and their ticks, in a run of holders or states. */
  shares: [number, number][];
}

const NO_SHARES: [number, number][] = [];

/** In the order of their starts. */
export function decode({ from, slice: { spans, bins } }: Tile): Item[] {
  const span = (numbers: number[], at: number): Span => {
    const start = from + (numbers[at] ?? 0);
    return { start, end: start + (numbers[at + 1] ?? 0), key: numbers[at + 2] ?? 0 };
  };
  const items: Item[] = [];
  for (let at = 0; at < spans.length; at += 3) {
    const peak = span(spans, at);
    items.push({
      start: peak.start,
      end: peak.end,
      count: 1,
      busy: peak.end - peak.start,
      peak,
      shares: NO_SHARES,
    });
  }
  for (let at = 0; at < bins.length;) {
    const { start, end, key: count } = span(bins, at);
    const item: Item = {
      start,
      end,
      count,
      busy: bins[at + 3] ?? 0,
      peak: span(bins, at + 4),
      shares: [],
    };
    const after = at + 8 + 2 * (bins[at + 7] ?? 0);
    for (at += 8; at < after; at += 2) item.shares.push([bins[at] ?? 0, bins[at + 1] ?? 0]);
    items.push(item);
  }
  return items.sort((a, b) => a.start - b.start || b.end - a.end);
}

export function lengthOf({ start, end }: { start: number; end: number }): number {
  return end - start;
}

/** For each layer, what touches `range`. Spans under one part in `columns` of it are summed up. */
export async function itemsIn(
  source: Source,
  layers: number[],
  range: Range,
  columns = 1,
): Promise<Item[][]> {
  if (layers.length === 0) return [];
  const from = Math.max(0, range.from);
  const until = Math.max(range.until, from + 1);
  const shift = Math.max(0, Math.floor(Math.log2((until - from) / columns)));
  const tiles = await source.tiles(layers, { from, until }, shift);
  return tiles.map((tile) => decode(tile).filter((item) => item.start < until && item.end >= from));
}

/** The spans of one layer that touch `time`, those that start or end just then included. */
export async function spansAt(
  source: Source,
  layer: number | undefined,
  time: number,
): Promise<Span[]> {
  if (layer === undefined) return [];
  const [items = []] = await itemsIn(source, [layer], { from: time, until: time + 1 });
  return items.map((item) => item.peak).filter((span) => span.start <= time && time <= span.end);
}
