// Draws what is selected: a range, a span, and the path of a delay across the tracks.

import { isArrows } from "../arrows";
import type { Pick } from "../state";
import { paint } from "../theme";
import type { Range } from "../types";
import type { Painter } from "./painter";
import type { Band, Row } from "./rows";
import type { Tiles } from "./tiles";

function pixels(painter: Painter, start: number, end: number): { left: number; right: number } {
  return { left: Math.round(painter.clamped(start)), right: Math.round(painter.clamped(end)) };
}

export function drawRange(painter: Painter, range: Range, height: number): void {
  const { left, right } = pixels(painter, range.from, range.until);
  painter.rect("wash", left, 0, right - left, height);
  painter.rect("accent", left, 0, 1, height);
  painter.rect("accent", right, 0, 1, height);
}

/** Lines from top to bottom, where the selection starts and ends. */
export function drawEdges(painter: Painter, pick: Pick, height: number): void {
  const { left, right } = pixels(painter, pick.start, pick.end);
  painter.context.globalAlpha = pick.start === pick.end ? 0.8 : 0.3;
  painter.rect("text", left, 0, 1, height);
  painter.rect("text", right, 0, 1, height);
  painter.context.globalAlpha = 1;
}

/** Frames the selection's time on a track that has a part in it. */
export function drawPathFrame(painter: Painter, pick: Pick, row: Row): void {
  const { context } = painter;
  const { left, right } = pixels(painter, pick.start, pick.end);
  context.strokeStyle = paint("accent");
  context.lineWidth = 2;
  context.strokeRect(left - 1, row.top + 1, right - left + 2, row.height - 3);
  context.lineWidth = 1;
}

function holdsPick({ kind, layer }: Band, pick: Pick, tiles: Tiles): boolean {
  if (isArrows(kind) || (pick.kind ?? kind) !== kind) return false;
  return tiles.items(layer).some(({ peak }) => peak.start === pick.start && peak.end === pick.end);
}

/** Frames the selection on its own track. */
export function drawPickFrame(painter: Painter, pick: Pick, row: Row, tiles: Tiles): void {
  const band =
    row.bands.find((band) => holdsPick(band, pick, tiles)) ??
    row.bands.find((band) => band.kind === pick.kind) ??
    row.bands[0];
  const isMoment = !pick.kind && pick.start === pick.end;
  if (!band || isMoment || pick.kind === "links") return;
  const { context } = painter;
  const { left, right } = pixels(painter, pick.start, pick.end);
  context.strokeStyle = paint("text");
  context.lineWidth = 2;
  context.strokeRect(left - 1, band.top - 1, right - left + 2, band.height + 2);
  context.lineWidth = 1;
}
