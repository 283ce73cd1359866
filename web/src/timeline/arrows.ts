// Wake-ups, interrupt deliveries and messages, from the track that sent each to the one it reached.

import type { Pick } from "../state";
import { paint } from "../theme";
import type { Trace } from "../trace";
import type { Painter } from "./painter";
import type { Row } from "./rows";
import type { Tiles } from "./tiles";

/** With more in sight, only those of the selected span are drawn. */
const MOST = 40;
const [WAKE, INTERRUPT] = [0, 1];

export function drawArrows(
  painter: Painter,
  trace: Trace,
  rows: Row[],
  shown: Row[],
  tiles: Tiles,
  pick: Pick | null,
): void {
  const { context, view } = painter;
  const middles = new Map(
    rows.map(({ track, top, bands }) => [track, top + 4 + Math.min(bands[0]?.height ?? 0, 22) / 2]),
  );
  const bands = shown.flatMap(({ track, bands }) =>
    bands.filter((band) => band.kind === "links").map((band) => ({ ...band, track })),
  );
  const all = bands.flatMap(({ layer, track }) =>
    tiles
      .items(layer)
      .filter((it) => it.end >= view.from && it.start <= view.until)
      .map(({ peak }) => ({ ...peak, track })),
  );
  const isCrowded =
    all.length > MOST || bands.some((band) => tiles.tile(band.layer)?.slice.crowded);

  for (const { start, end, key, track } of all) {
    const sender = key & 4 ? key >> 3 : trace.trackOfTask(key >> 3);
    const [from, to] = [sender === undefined ? undefined : middles.get(sender), middles.get(track)];
    const isPicked =
      pick !== null &&
      trace.layout.tracks[pick.track]?.task &&
      [track, sender].includes(pick.track) &&
      end >= pick.start &&
      start <= pick.end;
    if (from === undefined || to === undefined || from === to || (isCrowded && !isPicked)) continue;
    const far = (x: number): number => Math.max(-20_000, Math.min(x, 20_000));
    const [left, right, way] = [far(painter.x(start)), far(painter.x(end)), Math.sign(to - from)];
    const tip = to - 9 * way;
    context.strokeStyle = context.fillStyle = paint((key & 3) === INTERRUPT ? "interrupt" : "text");
    context.globalAlpha = isPicked ? 1 : 0.45;
    context.lineWidth = isPicked ? 1.5 : 1;
    context.setLineDash((key & 3) === WAKE || (key & 3) === INTERRUPT ? [] : [4, 2]);
    const bend = (from + tip) / 2;
    context.stroke(
      new Path2D(`M${left} ${from}C${left} ${bend} ${right} ${bend} ${right} ${tip - 5 * way}`),
    );
    context.fill(
      new Path2D(
        `M${right} ${tip}l-3.5 ${-7 * way}h7zM${left - 2.5} ${from}a2.5 2.5 0 1 0 5 0a2.5 2.5 0 1 0 -5 0`,
      ),
    );
  }
  context.setLineDash([]);
  context.globalAlpha = context.lineWidth = 1;
}
