// The mouse on the timeline: the wheel zooms, a drag selects a range, a click selects a span.

import { moveTrack, togglePin } from "../actions";
import { arrowId, pickOfArrow } from "../arrows";
import { hideTip, showTip } from "../dom";
import { lengthOf } from "../spans";
import { describeArrow, describeItem, type Hit, hitTest, pickOf, SLACK, snappedTime } from "./hits";
import { NAME_LEFT } from "./names";
import type { Timeline } from "./timeline";

/** Within this many pixels, a drag takes hold of the range's edge. */
const EDGE_GRIP = 4;

/** What a drag does as the pointer moves, and when it is released. */
interface Gesture {
  move?: (event: PointerEvent) => void;
  drop?: (event: PointerEvent) => void;
}

function setRange({ app: { store } }: Timeline, one: number, other: number): void {
  const from = Math.min(one, other);
  store.set({ range: { from, until: Math.max(from + 1, one, other) }, pick: null });
}

/** If the pointer is on an edge of the range, the time of the other edge. */
function oppositeEdge(timeline: Timeline, { offsetX }: MouseEvent): number | undefined {
  const { range } = timeline.app.store.state;
  if (!range || offsetX < timeline.left) return undefined;
  const time = timeline.timeAt(offsetX);
  const toStart = Math.abs(time - range.from);
  const toEnd = Math.abs(time - range.until);
  if (Math.min(toStart, toEnd) > EDGE_GRIP * timeline.ticksPerPixel) return undefined;
  return toStart < toEnd ? range.until : range.from;
}

function panning(timeline: Timeline, down: PointerEvent): Gesture {
  let lastX = down.offsetX;
  return {
    move({ offsetX }) {
      timeline.pan((lastX - offsetX) / timeline.width);
      lastX = offsetX;
    },
  };
}

function measuring(timeline: Timeline, down: PointerEvent): Gesture {
  const anchor = oppositeEdge(timeline, down) ?? snappedTime(timeline, down);
  return { move: (event) => setRange(timeline, anchor, snappedTime(timeline, event)) };
}

/** A name that is dropped on a pinned or gathered track takes its place. At the top, it is pinned. */
function reordering(timeline: Timeline, down: PointerEvent): Gesture {
  const { app, canvas } = timeline;
  const track = timeline.rowAt(down.offsetY)?.track;
  if (track === undefined) return {};
  return {
    move: () => (canvas.style.cursor = "grabbing"),
    drop({ offsetY }) {
      const onto = timeline.rowAt(offsetY);
      const { pins } = app.store.state;
      if (onto?.track !== undefined) moveTrack(app, track, onto.track);
      else if (offsetY < 0 || onto === timeline.inSight[0])
        app.store.set({ pins: [track, ...pins.filter((it) => it !== track)] });
    },
  };
}

function gestureOf(timeline: Timeline, down: PointerEvent): Gesture {
  if (down.offsetX < timeline.left) return reordering(timeline, down);
  const isPan = down.shiftKey || down.button === 1 || down.pointerType === "touch";
  return isPan ? panning(timeline, down) : measuring(timeline, down);
}

/** Measures from the selected span to another: between their facing edges, or else their starts. */
function measureTo(timeline: Timeline, event: MouseEvent, { item }: Hit): void {
  const { pick } = timeline.app.store.state;
  if (!pick) return;
  const time = snappedTime(timeline, event);
  const other = item?.peak ?? { start: time, end: time };
  if (other.start > pick.end) setRange(timeline, pick.end, other.start);
  else if (other.end < pick.start) setRange(timeline, other.end, pick.start);
  else setRange(timeline, pick.start, other.start);
}

function click(timeline: Timeline, event: PointerEvent): void {
  const { app } = timeline;
  const hit = hitTest(timeline, event);
  const { row, band, item, arrow } = hit;
  if (event.shiftKey) return measureTo(timeline, event, hit);
  if (arrow) return app.store.set({ range: null, pick: pickOfArrow(arrow) });
  if (!row) return app.store.set({ range: null, pick: null });
  if (row.track === undefined) {
    timeline.moveCursor(row);
    if (row.group !== undefined) timeline.toggle(row.group);
  } else if (event.offsetX < NAME_LEFT) {
    togglePin(app, row.track);
  } else {
    const pick = band && item ? pickOf(row.track, band.kind, item.peak) : null;
    app.store.set({ range: null, pick, track: row.track });
  }
}

function press(timeline: Timeline, down: PointerEvent): void {
  const { canvas } = timeline;
  const gesture = gestureOf(timeline, down);
  let isDrag = false;
  canvas.setPointerCapture(down.pointerId);
  canvas.onpointermove = (event) => {
    const travel =
      down.offsetX < timeline.left ? event.offsetY - down.offsetY : event.offsetX - down.offsetX;
    isDrag ||= Math.abs(travel) > SLACK;
    if (isDrag) gesture.move?.(event);
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    canvas.onpointermove = canvas.onpointerup = canvas.onpointercancel = null;
    if (event.type === "pointercancel") return;
    if (isDrag) gesture.drop?.(event);
    else click(timeline, event);
  };
}

function cursorFor(timeline: Timeline, event: MouseEvent, { row, arrow }: Hit): string {
  if (oppositeEdge(timeline, event) !== undefined) return "col-resize";
  const isOnHeading = row?.group !== undefined && row.track === undefined;
  const isOnPin = row?.track !== undefined && event.offsetX < NAME_LEFT;
  return arrow || isOnHeading || isOnPin ? "pointer" : "default";
}

function hover(timeline: Timeline, event: MouseEvent): void {
  const { canvas, hover: before } = timeline;
  const { trace } = timeline.app;
  const hit: Hit = event.buttons ? {} : hitTest(timeline, event);
  const { row, band, item, arrow } = hit;
  const isOnName = event.offsetX < timeline.left;
  const name = isOnName ? row?.track : undefined;
  timeline.hover = { x: isOnName ? null : event.offsetX, name, arrow };
  const isSameArrow = (arrow && arrowId(arrow)) === (before.arrow && arrowId(before.arrow));
  if (isSameArrow && name === before.name) timeline.redrawScale();
  else timeline.redraw();

  if (!event.buttons) canvas.style.cursor = cursorFor(timeline, event, hit);
  const label = trace.labelOf(row?.track) || trace.layout.groups[row?.group ?? -1]?.label;
  const isOnPin = name !== undefined && event.offsetX < NAME_LEFT;
  canvas.title = isOnPin ? "Pin or unpin (K)" : isOnName ? (label ?? "") : "";
  if (arrow) showTip(event, describeArrow(trace, arrow));
  else if (band && item) showTip(event, describeItem(trace, row?.track ?? 0, band.kind, item));
  else hideTip();
}

function turnWheel(timeline: Timeline, event: WheelEvent): void {
  hideTip();
  // Over the names, the wheel scrolls.
  if (event.offsetX < timeline.left) return;
  event.preventDefault();
  const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
  const across = event.deltaX * unit;
  const down = event.deltaY * unit;
  if (event.shiftKey) timeline.scroller.scrollTop += down || across;
  else if (Math.abs(across) > Math.abs(down)) timeline.pan(across / timeline.width);
  else
    timeline.zoom(2 ** (Math.max(-400, Math.min(down, 400)) / 200), timeline.timeAt(event.offsetX));
}

function zoomToItem(timeline: Timeline, event: MouseEvent): void {
  const { item } = hitTest(timeline, event);
  if (!item) return;
  const margin = lengthOf(item) / 4;
  timeline.app.store.go({ view: { from: item.start - margin, until: item.end + margin } });
}

export function followPointer(timeline: Timeline): void {
  const { canvas } = timeline;
  canvas.addEventListener("pointerdown", (event) => event.button < 2 && press(timeline, event));
  canvas.addEventListener("dblclick", (event) => zoomToItem(timeline, event));
  canvas.addEventListener("mousemove", (event) => hover(timeline, event));
  canvas.addEventListener("wheel", (event) => turnWheel(timeline, event), { passive: false });
  canvas.addEventListener("mouseleave", () => {
    timeline.hover = { x: null };
    timeline.redraw();
    hideTip();
  });
}
