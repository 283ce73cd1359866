// Arrows: wake-ups, interrupts and messages, from the track that sent each to the one it reached.

import type { Span } from "./spans";
import type { Pick } from "./state";
import type { Trace } from "./trace";
import type { LayerKind } from "./types";

/** The low bits of an arrow's key. */
export const [WAKE, INTERRUPT] = [0, 1];
const NAMES = ["wake-up", "interrupt", "message", "reply"];
/** Set in the key of an arriving arrow that no task sent. */
const FROM_LANE = 4;

/** An end is missing if its task has no track: it is idle, or the trace never names it. */
export interface Arrow {
  kind: number;
  sender: number | undefined;
  target: number | undefined;
  start: number;
  end: number;
}

export function isArrows(kind: LayerKind): boolean {
  return kind === "links" || kind === "sent";
}

/** The arrow that a span of `track` stands for. */
export function arrowOf(
  trace: Trace,
  layer: LayerKind,
  track: number,
  { start, end, key }: Span,
): Arrow {
  const index = Math.floor(key / 8);
  const other = key & FROM_LANE ? index : trace.trackOfTask(index);
  const ends =
    layer === "sent" ? { sender: track, target: other } : { sender: other, target: track };
  return { kind: key & 3, start, end, ...ends };
}

/** The same for both of the spans that stand for one arrow. */
export function arrowId({ kind, sender, target, start, end }: Arrow): string {
  return [kind, sender, target, start, end].join();
}

export function arrowName(kind: number): string {
  return NAMES[kind] ?? "arrow";
}

export function pickOfArrow({ kind, sender, target, start, end }: Arrow): Pick | null {
  return target === undefined
    ? null
    : { track: target, start, end, kind: "links", key: kind, sender };
}

export function arrowOfPick({ kind, key = WAKE, sender, track, start, end }: Pick): Arrow | null {
  return kind === "links" ? { kind: key, sender, target: track, start, end } : null;
}
