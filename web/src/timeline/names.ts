// Draws the left side of a row: its name, its pin and the captions of its layers.

import { counted, share } from "../format";
import { FONT, paint } from "../theme";
import type { Trace } from "../trace";
import type { Group, LayerKind } from "../types";
import type { Painter } from "./painter";
import { middleOf, type Row } from "./rows";

/** A click left of this is on the pin. */
export const NAME_LEFT = 26;
const NAME_FONT = FONT.replace("11px", "12px");
const CAPTIONS: Partial<Record<LayerKind, string>> = {
  conditions: "held back",
  requests: "disk requests",
  idle_states: "sleep states",
  exits: "exits",
  interrupts: "interrupts",
  calls: "calls",
  signals: "interrupts",
  transfers: "DMA",
};
const SECTION_TITLES = { pinned: "Pinned", gathered: "Path", groups: "" };
const SECTION_HINTS = {
  pinned: "Drag a name to reorder. K pins and unpins.",
  gathered: "Only the tracks that have a part in the selection. C shows all again.",
  groups: "",
};

export interface Marks {
  /** The keys work on it. */
  isCurrent: boolean;
  isHovered: boolean;
  /** It has a part in the selected delay. */
  isOnPath: boolean;
}

function drawPin({ context }: Painter, y: number, isPinned: boolean): void {
  const pin = new Path2D(`M11.5 ${y - 5.5}h6l-1 1.5v3l2 2.5h-8l2 -2.5v-3zM14.5 ${y + 1.5}v4.5`);
  context.strokeStyle = context.fillStyle = paint(isPinned ? "accent" : "faint");
  context.stroke(pin);
  if (isPinned) context.fill(pin);
}

function drawTrackName(painter: Painter, trace: Trace, row: Row, marks: Marks): void {
  const { context, left } = painter;
  const track = trace.layout.tracks[row.track ?? -1];
  if (!track) return;
  const middle = middleOf(row);
  if (row.section === "pinned" || marks.isHovered)
    drawPin(painter, middle, row.section === "pinned");

  const firstCaption = CAPTIONS[row.bands[0]?.kind ?? "links"];
  const room = left - NAME_LEFT - 8 - (firstCaption ? painter.measure(firstCaption) + 6 : 0);
  // Away from its group's heading, "vCPU 0" would not say whose it is.
  const name = row.section === "groups" ? track.name : track.label;
  context.font = marks.isOnPath ? `600 ${NAME_FONT}` : NAME_FONT;
  painter.text(name, NAME_LEFT, middle, room, paint(marks.isOnPath ? "accent" : "text"));
  context.font = FONT;
  for (const { kind, top, height } of row.bands) {
    const caption = CAPTIONS[kind];
    if (caption)
      painter.text(
        caption,
        left - 8 - painter.measure(caption),
        top + height / 2,
        100,
        paint("faint"),
      );
  }
}

/** What a folded group hides. */
function summarise({ layout }: Trace, { tracks }: Group): string {
  const ran = tracks.reduce((sum, track) => sum + (layout.tracks[track]?.task?.running ?? 0), 0);
  const running = ran > 0 ? `, running for ${share(ran, layout.duration)} of the time` : "";
  return counted(tracks.length, "track") + running;
}

function drawHeading(painter: Painter, trace: Trace, row: Row): void {
  const { context, left, width } = painter;
  const group = trace.layout.groups[row.group ?? -1];
  const middle = middleOf(row);
  if (group) {
    context.fillStyle = paint("faint");
    context.fill(
      new Path2D(row.folded ? `M12 ${middle - 4}l5 4l-5 4z` : `M10 ${middle - 2}h8l-4 5z`),
    );
  }
  context.font = `600 ${NAME_FONT}`;
  painter.text(
    group?.label ?? SECTION_TITLES[row.section],
    NAME_LEFT,
    middle,
    left - 32,
    paint("text"),
  );
  context.font = FONT;
  const aside = group && row.folded ? summarise(trace, group) : SECTION_HINTS[row.section];
  painter.text(aside, left + 8, middle, width, paint("faint"));
}

export function drawName(painter: Painter, trace: Trace, row: Row, marks: Marks): void {
  const { left, width } = painter;
  const ink = trace.groupInks[row.group ?? -1] ?? "faint";
  if (row.track === undefined) painter.rect("heading", 0, row.top, left + width, row.height);
  if (marks.isCurrent) painter.rect("wash", 0, row.top, left, row.height);
  painter.rect("grid", 0, row.top + row.height - 1, left + width, 1);
  if (ink !== "faint") painter.rect(ink, 0, row.top, 3, row.height);
  // A second stripe shows that a guest lies inside the VM above it.
  if (trace.layout.groups[row.group ?? -1]?.kind === "guest")
    painter.rect(ink, 5, row.top, 2, row.height);
  if (row.track === undefined) drawHeading(painter, trace, row);
  else drawTrackName(painter, trace, row, marks);
}
