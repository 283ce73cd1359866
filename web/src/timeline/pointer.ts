// The mouse on the timeline: the wheel zooms, a drag selects a range, a click selects a span.

import { type Child, h, hideTip, showTip, swatch } from "../dom";
import { counted, share } from "../format";
import type { Pick } from "../state";
import { css } from "../theme";
import { BLOCKED, NOUNS, RUNNABLE } from "../trace";
import type { Band, Row } from "./rows";
import type { Item, Span } from "./tiles";
import type { Timeline } from "./timeline";

/** How many pixels a click may miss by, or move before it is a drag. */
const SLACK = 3;

interface Hit {
  row?: Row;
  band?: Band;
  item?: Item;
}

function hitTest(timeline: Timeline, { offsetX, offsetY }: MouseEvent): Hit {
  const y = offsetY + timeline.scroller.scrollTop;
  const row = timeline.rows.find((row) => y >= row.top && y < row.top + row.height);
  if (!row || offsetX < timeline.left) return { row };
  const time = timeline.timeAt(offsetX);
  const slack = timeline.timeAt(timeline.left + SLACK) - timeline.timeAt(timeline.left);
  const distance = (item: Item): number => Math.max(0, item.start - time, time - item.end);
  // A gap lies over all other layers.
  for (const band of row.bands.toSorted(
    (a, b) => Number(b.kind === "gaps") - Number(a.kind === "gaps"),
  )) {
    if (band.kind === "links" || y < band.top || y > band.top + band.height) continue;
    const near = timeline.tiles.items(band.layer).filter((item) => distance(item) <= slack);
    const length = ({ peak }: Item): number => peak.end - peak.start;
    // A needle is aimed at, so it wins over the wide span that it stands in.
    const needles = near.filter(
      (item) =>
        item.end - item.start < slack &&
        band.kind !== "holders" &&
        (band.kind !== "states" || (item.peak.key & 7) === RUNNABLE),
    );
    const item =
      needles.sort((a, b) => length(b) - length(a) || distance(a) - distance(b))[0] ??
      near.sort((a, b) => distance(a) - distance(b) || a.busy - b.busy)[0];
    if (item) return { row, band, item };
  }
  return { row };
}

/** A span as a selection, with the task whose delay it may be. */
export function pickOf(timeline: Timeline, row: Row, { kind }: Band, span: Span): Pick {
  const pick: Pick = { ...span, track: row.track ?? 0, kind };
  if (kind === "states" && [RUNNABLE, BLOCKED].includes(span.key & 7)) pick.task = row.track;
  if (kind === "exits") {
    const holders = timeline.tiles.items(
      row.bands.find((band) => band.kind === "holders")?.layer ?? -1,
    );
    const holder = holders.find(({ peak }) => peak.start <= span.start && peak.end >= span.end);
    pick.task = holder && timeline.app.trace.trackOfHolder(holder.peak.key);
  }
  return pick;
}

function describe({ app: { trace } }: Timeline, track: number, { kind }: Band, item: Item): Child {
  const { clock } = trace;
  const named = (key: number): Child => [
    swatch(css(trace.ink(kind, key, track))),
    trace.name(kind, key),
  ];
  const length = item.peak.end - item.peak.start;
  if (item.count === 1) {
    return [
      h("b", {}, named(item.peak.key)),
      h(
        "div",
        { class: "aside" },
        length > 0 && `${clock.duration(length)} `,
        `at ${clock.offset(item.start)}`,
      ),
    ];
  }
  const shares = item.shares.toSorted((a, b) => b[1] - a[1]);
  const whole = Math.max(item.end - item.start, item.busy);
  return [
    h("b", {}, `${counted(item.count, NOUNS[kind])} in ${clock.duration(item.end - item.start)}`),
    shares.map(([key, ticks]) =>
      h("div", {}, named(key), ` ${share(Math.min(ticks, whole), whole)}`),
    ),
    kind === "counter"
      ? h("div", { class: "aside" }, `Greatest: ${trace.name(kind, item.peak.key)}`)
      : length > 0 &&
        h(
          "div",
          { class: "aside" },
          `Longest: ${trace.name(kind, item.peak.key)}, ${clock.duration(length)}`,
        ),
  ];
}

function drag(timeline: Timeline, down: PointerEvent): void {
  const {
    canvas,
    app: { store },
  } = timeline;
  const [start, isPan] = [
    timeline.timeAt(down.offsetX),
    down.shiftKey || down.button === 1 || down.pointerType === "touch",
  ];
  let [last, hasMoved] = [down, false];
  canvas.setPointerCapture(down.pointerId);
  canvas.onpointermove = (event) => {
    hasMoved ||= Math.abs(event.offsetX - down.offsetX) > SLACK && down.offsetX >= timeline.left;
    if (!hasMoved) return;
    const time = timeline.timeAt(event.offsetX);
    const from = Math.floor(Math.min(start, time));
    if (isPan) timeline.pan((last.offsetX - event.offsetX) / timeline.width);
    else
      store.set({
        range: { from, until: Math.max(from + 1, Math.ceil(Math.max(start, time))) },
        pick: null,
      });
    last = event;
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    canvas.onpointermove = canvas.onpointerup = canvas.onpointercancel = null;
    if (hasMoved || event.type === "pointercancel") return;
    const { row, band, item } = hitTest(timeline, event);
    timeline.cursor = row;
    if (row && row.track === undefined) timeline.toggle(row.group);
    else
      store.set({
        range: null,
        pick: row && band && item ? pickOf(timeline, row, band, item.peak) : null,
      });
  };
}

export function followPointer(timeline: Timeline): void {
  const { canvas } = timeline;
  canvas.addEventListener("pointerdown", (event) => event.button < 2 && drag(timeline, event));
  canvas.addEventListener("dblclick", (event) => {
    const { item } = hitTest(timeline, event);
    const margin = item ? (item.end - item.start) / 4 : 0;
    if (item)
      timeline.app.store.go({ view: { from: item.start - margin, until: item.end + margin } });
  });
  canvas.addEventListener("mousemove", (event) => {
    const { row, band, item } = event.buttons ? ({} as Hit) : hitTest(timeline, event);
    const isOnName = event.offsetX < timeline.left;
    timeline.hover = isOnName ? null : timeline.timeAt(event.offsetX);
    timeline.redrawScale();
    canvas.style.cursor = row && row.track === undefined ? "pointer" : "default";
    const { layout } = timeline.app.trace;
    canvas.title =
      row && isOnName
        ? ((layout.tracks[row.track ?? -1] ?? layout.groups[row.group])?.label ?? "")
        : "";
    if (band && item) showTip(event, describe(timeline, row?.track ?? 0, band, item));
    else hideTip();
  });
  canvas.addEventListener("mouseleave", () => {
    timeline.hover = null;
    timeline.redrawScale();
    hideTip();
  });
  canvas.addEventListener(
    "wheel",
    (event) => {
      hideTip();
      // Over the names, the wheel scrolls.
      if (event.offsetX < timeline.left) return;
      event.preventDefault();
      const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
      const [across, down] = [event.deltaX * unit, event.deltaY * unit];
      if (event.shiftKey) timeline.scroller.scrollTop += down || across;
      else if (Math.abs(across) > Math.abs(down)) timeline.pan(across / timeline.width);
      else
        timeline.zoom(
          2 ** (Math.max(-400, Math.min(down, 400)) / 200),
          timeline.timeAt(event.offsetX),
        );
    },
    { passive: false },
  );
}
