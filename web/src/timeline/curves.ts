// Draws the arrows between tracks, and finds the one under the pointer.

import { type Arrow, arrowId, arrowOf, INTERRUPT, isArrows, WAKE } from "../arrows";
import { paint } from "../theme";
import type { Trace } from "../trace";
import type { Painter } from "./painter";
import type { Row } from "./rows";
import type { Tiles } from "./tiles";

/** With more in sight, only those of the selection are drawn. */
const MOST = 40;
/** With more than this, only the selection's say who is at an end that is out of sight. */
const MOST_LABELLED = 8;
/** How far an arrow reaches towards a track that has no row. */
const STUB = 26;
/** A canvas loses precision further out than this. */
const FAR = 20_000;
/** The width within which the pointer is on an arrow. */
const GRIP = 7;

/** Where an arrow's end is drawn. One that is not on its track's own row gets a label. */
export interface Anchor {
  y: number;
  isOnRow: boolean;
}

export interface Curve {
  arrow: Arrow;
  line: Path2D;
}

export interface ArrowScene {
  painter: Painter;
  trace: Trace;
  /** `undefined` for a track that has no row, not even out of sight. */
  anchorOf: (track: number) => Anchor | undefined;
  /** The selection's, and the one under the pointer. */
  emphasised: Arrow[];
}

/** The arrows that leave or reach some rows, unless there are too many to tell apart. */
export function arrowsInSight({ view }: Painter, trace: Trace, rows: Row[], tiles: Tiles): Arrow[] {
  const arrows = new Map<string, Arrow>();
  for (const { track, bands } of rows) {
    for (const { kind, layer } of bands) {
      if (track === undefined || !isArrows(kind)) continue;
      if (tiles.tile(layer)?.slice.crowded) return [];
      for (const { peak } of tiles.items(layer)) {
        if (peak.end < view.from || peak.start > view.until) continue;
        const arrow = arrowOf(trace, kind, track, peak);
        arrows.set(arrowId(arrow), arrow);
      }
      if (arrows.size > MOST) return [];
    }
  }
  return [...arrows.values()];
}

function anchorsOf(
  { anchorOf }: ArrowScene,
  { sender, target }: Arrow,
): { from: Anchor; to: Anchor } | null {
  if (sender === undefined || target === undefined || sender === target) return null;
  const from = anchorOf(sender);
  const to = anchorOf(target);
  if (from?.isOnRow) return { from, to: to ?? { y: from.y + STUB, isOnRow: false } };
  if (to?.isOnRow) return { from: from ?? { y: to.y - STUB, isOnRow: false }, to };
  return null;
}

function drawLabel(painter: Painter, text: string, x: number, y: number): void {
  const width = painter.measure(text) + 8;
  const left = Math.max(painter.left, Math.min(x + 6, painter.left + painter.width - width));
  painter.context.globalAlpha = 0.9;
  painter.rect("panel", left, y - 7, width, 14);
  painter.context.globalAlpha = 1;
  painter.text(text, left + 4, y, width, paint("text"));
}

function drawArrow(
  scene: ArrowScene,
  arrow: Arrow,
  isStrong: boolean,
  isLabelled: boolean,
): Curve[] {
  const { painter, trace } = scene;
  const { context, view } = painter;
  const anchors = anchorsOf(scene, arrow);
  if (!anchors || arrow.end < view.from || arrow.start > view.until) return [];
  const { from, to } = anchors;
  const left = Math.max(-FAR, painter.x(arrow.start));
  const right = Math.min(FAR, painter.x(arrow.end));
  const down = to.y >= from.y ? 1 : -1;
  const tip = to.isOnRow ? to.y - 9 * down : to.y;
  const bend = (from.y + tip) / 2;
  const line = new Path2D(
    `M${left} ${from.y}C${left} ${bend} ${right} ${bend} ${right} ${tip - 5 * down}`,
  );

  context.strokeStyle = context.fillStyle = paint(arrow.kind === INTERRUPT ? "interrupt" : "text");
  context.globalAlpha = isStrong ? 1 : 0.45;
  context.lineWidth = isStrong ? 1.5 : 1;
  context.setLineDash(arrow.kind === WAKE || arrow.kind === INTERRUPT ? [] : [4, 2]);
  context.stroke(line);
  context.fill(new Path2D(`M${right} ${tip}l-3.5 ${-7 * down}h7z`));
  context.fill(new Path2D(`M${left - 2.5} ${from.y}a2.5 2.5 0 1 0 5 0a2.5 2.5 0 1 0 -5 0`));

  if (isLabelled && !from.isOnRow)
    drawLabel(painter, `from ${trace.labelOf(arrow.sender)}`, left, from.y);
  if (isLabelled && !to.isOnRow)
    drawLabel(painter, `to ${trace.labelOf(arrow.target)}`, right, to.y);
  return [{ arrow, line }];
}

/** Returns what it drew. */
export function drawArrows(scene: ArrowScene, arrows: Arrow[]): Curve[] {
  const { context } = scene.painter;
  const strong = new Map(scene.emphasised.map((arrow) => [arrowId(arrow), arrow]));
  const faint = arrows.filter((arrow) => !strong.has(arrowId(arrow)));
  context.save();
  const curves = [
    ...faint.flatMap((arrow) => drawArrow(scene, arrow, false, arrows.length <= MOST_LABELLED)),
    ...[...strong.values()].flatMap((arrow) =>
      drawArrow(scene, arrow, true, strong.size <= MOST_LABELLED),
    ),
  ];
  context.restore();
  return curves;
}

/** The arrow at a point of the canvas. Of several, the one that was drawn last. */
export function arrowAt(
  context: CanvasRenderingContext2D,
  curves: Curve[],
  x: number,
  y: number,
): Arrow | undefined {
  context.save();
  context.resetTransform();
  context.lineWidth = GRIP;
  const curve = curves.findLast(({ line }) => context.isPointInStroke(line, x, y));
  context.restore();
  return curve?.arrow;
}
