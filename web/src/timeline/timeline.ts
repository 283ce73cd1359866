// The tracks: one canvas, as high as the window, over which the rows scroll.

import type { App } from "../app";
import type { Arrow } from "../arrows";
import { type Child, failure, fill, h, notice, prepare } from "../dom";
import type { Inspector } from "../inspector";
import { NARROWEST } from "../state";
import { onThemeChange } from "../theme";
import { drawBand } from "./bands";
import { type Anchor, arrowsInSight, type Curve, drawArrows } from "./curves";
import { drawName } from "./names";
import { Painter } from "./painter";
import { arrange, bottomOf, middleOf, moved, type Row } from "./rows";
import { Scale } from "./scale";
import { drawEdges, drawPathFrame, drawPickFrame, drawRange } from "./selection";
import { Tiles } from "./tiles";

/** Pinned rows stay in place while they take no more than this share of the height. */
const MOST_PINNED = 0.7;
/** An arrow to a row that is scrolled away ends this far from the edge. */
const EDGE_MARGIN = 8;

/** What the pointer is on. */
export interface Hover {
  /** In pixels, since the view may move under a pointer that rests. `null` over the names. */
  x: number | null;
  /** The track whose name it is on. */
  name?: number;
  arrow?: Arrow;
}

export class Timeline {
  readonly canvas = h("canvas", { class: "tracks" });
  private readonly spacer = h("div", {}, this.canvas);
  readonly scroller = h(
    "div",
    {
      class: "scroller",
      tabindex: 0,
      role: "application",
      "aria-label": "Timeline. Arrow keys select, W, A, S and D move; press ? for all keys.",
    },
    this.spacer,
  );
  private readonly message = h("div", { class: "message" });
  private readonly scale: Scale;
  readonly element: HTMLElement;
  readonly tiles: Tiles;
  /** All rows, in sight or not. */
  rows: Row[] = [];
  private rowOfTrack = new Map<number | undefined, Row>();
  /** The rows in sight, at their places on the canvas. Pinned ones come first. */
  inSight: Row[] = [];
  /** The arrows that were last drawn. */
  curves: Curve[] = [];
  hover: Hover = { x: null };
  /** The group whose heading the keys are on, when they are on no track. */
  heading: number | undefined;
  private isRequested = false;
  /** Whether to bring the current track into sight at the next frame, when the sizes are known. */
  private mustReveal = false;

  constructor(
    readonly app: App,
    readonly inspector: Inspector,
  ) {
    const { store } = app;
    const redraw = (): void => this.redraw();
    this.tiles = new Tiles(app.source, redraw);
    this.scale = new Scale(app, redraw);
    this.element = h("div", { class: "timeline" }, this.scale.canvas, this.scroller, this.message);

    store.watch(["find", "toggled", "pins", "gathered"], () => this.arrange());
    store.watch(["track", "gathered"], (changed) => {
      this.mustReveal = true;
      // After a jump, W and S zoom about the selection until the pointer moves again.
      if (changed.view) this.hover = { x: null };
    });
    store.watch(
      [
        "pane",
        "view",
        "range",
        "pick",
        "track",
        "find",
        "toggled",
        "pins",
        "gathered",
        "scroll",
        "arrows",
      ],
      redraw,
    );
    this.scroller.addEventListener("scroll", () => {
      if (this.scroller.clientHeight) store.set({ scroll: this.scroller.scrollTop });
    });
    new ResizeObserver(redraw).observe(this.scroller);
    inspector.onChange(redraw);
    onThemeChange(redraw);
  }

  /** Where the plot starts; the names are left of it. */
  get left(): number {
    return Math.round(Math.min(210, this.scroller.clientWidth * 0.3));
  }

  get width(): number {
    return Math.max(1, this.scroller.clientWidth - this.left);
  }

  get ticksPerPixel(): number {
    const { from, until } = this.app.store.state.view;
    return (until - from) / this.width;
  }

  /** The row that the keys work on. */
  get cursor(): Row | undefined {
    const { track } = this.app.store.state;
    if (track !== null) return this.rowOfTrack.get(track);
    return this.heading === undefined ? undefined : this.headingOf(this.heading);
  }

  /** The height of the rows that do not scroll. */
  private get fixedHeight(): number {
    const pinned = bottomOf(this.rows.findLast((row) => row.section === "pinned"));
    return pinned <= this.scroller.clientHeight * MOST_PINNED ? pinned : 0;
  }

  private get hoveredTime(): number | null {
    return this.hover.x === null ? null : this.timeAt(this.hover.x);
  }

  timeAt(x: number): number {
    const pixels = Math.max(0, Math.min(x - this.left, this.width));
    return this.app.store.state.view.from + pixels * this.ticksPerPixel;
  }

  rowAt(y: number): Row | undefined {
    return this.inSight.find((row) => y >= row.top && y < row.top + row.height);
  }

  /** About the pointer, or else the selection, or else the middle. */
  zoom(factor: number, about = this.hoveredTime): void {
    const { view, pick } = this.app.store.state;
    const { from, until } = view;
    const picked = pick && (pick.start + pick.end) / 2;
    about ??= picked !== null && picked > from && picked < until ? picked : (from + until) / 2;
    factor = Math.max(factor, NARROWEST / (until - from));
    this.app.store.set({
      view: { from: about - (about - from) * factor, until: about + (until - about) * factor },
    });
  }

  /** By a share of the view. */
  pan(part: number): void {
    const { from, until } = this.app.store.state.view;
    const ticks = part * (until - from);
    this.app.store.set({ view: { from: from + ticks, until: until + ticks } });
  }

  toggle(group: number): void {
    const { toggled } = this.app.store.state;
    this.app.store.set({
      toggled: toggled.includes(group) ? toggled.filter((it) => it !== group) : [...toggled, group],
    });
  }

  /** Puts the keys on a row. */
  moveCursor(row: Row): void {
    this.heading = row.group;
    this.app.store.set({ track: row.track ?? null });
  }

  redraw(): void {
    this.element.setAttribute("aria-busy", "true");
    if (this.isRequested) return;
    this.isRequested = true;
    requestAnimationFrame(() => {
      const isVisible = this.scroller.clientHeight > 0;
      if (isVisible && this.mustReveal) this.revealCursor();
      this.isRequested = false;
      if (isVisible) this.draw();
    });
  }

  /** Enough for a pointer that has only moved. */
  redrawScale(): void {
    this.scale.draw(this.left, this.width, this.hoveredTime);
  }

  private arrange(): void {
    this.rows = arrange(this.app.trace, this.app.store.state);
    this.rowOfTrack = new Map(this.rows.map((row) => [row.track, row]));
    this.spacer.style.height = `${bottomOf(this.rows.at(-1))}px`;
  }

  private headingOf(group: number | undefined): Row | undefined {
    return this.rows.find(
      (row) => row.section === "groups" && row.track === undefined && row.group === group,
    );
  }

  private revealCursor(): void {
    const { trace, store } = this.app;
    this.mustReveal = false;
    const group = trace.groupOf[store.state.track ?? -1];
    if (group !== undefined && !this.cursor && this.headingOf(group)?.folded) this.toggle(group);

    const { cursor: row, fixedHeight } = this;
    if (!row || row.top < fixedHeight) return;
    const height = this.scroller.clientHeight;
    const scroll = Math.min(store.state.scroll, this.scroller.scrollHeight - height);
    const isAbove = row.top < scroll + fixedHeight;
    if (isAbove || bottomOf(row) > scroll + height) {
      const place = fixedHeight + (height - fixedHeight - row.height) * (isAbove ? 0.25 : 0.85);
      store.set({ scroll: Math.max(0, Math.round(row.top - place)) });
    }
  }

  /** Where arrows meet a track: on its row, on its folded group's heading, or at the nearer edge. */
  private anchorOf(track: number, fixedHeight: number, scroll: number): Anchor | undefined {
    const own = this.rowOfTrack.get(track);
    const row = own ?? this.headingOf(this.app.trace.groupOf[track]);
    if (!row || (!own && !row.folded)) return undefined;
    if (row.top < fixedHeight) return { y: middleOf(row), isOnRow: true };
    const y = middleOf(row) - scroll;
    const height = this.scroller.clientHeight;
    if (y < fixedHeight) return { y: fixedHeight + EDGE_MARGIN, isOnRow: false };
    return y > height ? { y: height - EDGE_MARGIN, isOnRow: false } : { y, isOnRow: row === own };
  }

  private draw(): void {
    const { trace, store } = this.app;
    const { state } = store;
    const { left, width, fixedHeight } = this;
    const height = this.scroller.clientHeight;
    if (Math.abs(this.scroller.scrollTop - state.scroll) >= 1)
      this.scroller.scrollTop = state.scroll;
    const scroll = Math.round(this.scroller.scrollTop);

    const fixed = this.rows.filter((row) => row.top < fixedHeight);
    const scrolled = this.rows
      .filter((row) => bottomOf(row) > scroll + fixedHeight && row.top < scroll + height)
      .map((row) => moved(row, -scroll));
    this.inSight = [...fixed, ...scrolled];
    const layers = this.inSight.flatMap((row) => row.bands.map((band) => band.layer));
    const hasTiles = this.tiles.ensure(layers, state.view, width);

    const context = prepare(this.canvas, left + width, height);
    const painter = new Painter(context, state.view, left, width);
    for (const time of this.scale.draw(left, width, this.hoveredTime)) {
      painter.rect("grid", Math.round(painter.x(time)), 0, 1, height);
    }
    painter.within(0, fixedHeight, height, () => this.drawRows(painter, scrolled));
    this.drawRows(painter, fixed);
    if (fixedHeight > 0) painter.rect("faint", 0, fixedHeight - 1, left + width, 1);

    painter.within(left, 0, height, () => {
      if (state.range) drawRange(painter, state.range, height);
      if (state.pick) drawEdges(painter, state.pick, height);
      const emphasised = this.inspector.surroundings.arrows.concat(this.hover.arrow ?? []);
      const anchorOf = (track: number): Anchor | undefined =>
        this.anchorOf(track, fixedHeight, scroll);
      const others = state.arrows ? arrowsInSight(painter, trace, this.inSight, this.tiles) : [];
      this.curves = drawArrows({ painter, trace, anchorOf, emphasised }, others);
    });
    painter.rect("line", left - 1, 0, 1, height);

    fill(this.message, this.messageFor(painter));
    const isWhole = hasTiles && this.scale.isWhole && !this.inspector.isBusy;
    this.element.setAttribute("aria-busy", String(!isWhole));
    this.canvas.setAttribute("aria-label", this.describe());
  }

  private drawRows(painter: Painter, rows: Row[]): void {
    const { trace, store } = this.app;
    const { pick } = store.state;
    const { cursor, tiles } = this;
    const path = this.inspector.path.length > 1 ? this.inspector.path : [];
    for (const row of rows) {
      const { track, bands } = row;
      const isOnPath = track !== undefined && path.includes(track);
      const isCurrent =
        cursor !== undefined && cursor.track === track && cursor.group === row.group;
      drawName(painter, trace, row, { isCurrent, isOnPath, isHovered: this.hover.name === track });
      if (track === undefined) continue;
      painter.within(painter.left, row.top, bottomOf(row), () => {
        bands.forEach((band) => drawBand({ painter, trace, track, band }, tiles.items(band.layer)));
        if (pick?.track === track) drawPickFrame(painter, pick, row, tiles);
        else if (pick && isOnPath) drawPathFrame(painter, pick, row);
      });
    }
  }

  /** What the canvas shows, for those who cannot see it. */
  private describe(): string {
    const tracks = this.inSight.filter((row) => row.track !== undefined);
    const labels = tracks.map((row) => this.app.trace.labelOf(row.track));
    return `Arrows: ${this.curves.length}. Tracks: ${labels.join("; ")}`;
  }

  private messageFor(painter: Painter): Child {
    const { find } = this.app.store.state;
    if (this.tiles.error) return failure(this.tiles.error);
    if (this.rows.length === 0 && find)
      return notice("empty", `No track has “${find}” in its name.`);
    if (this.rows.length === 0) {
      const { samples } = this.app.trace.layout;
      return notice(
        "empty",
        samples
          ? "This trace has only samples. Their flame graph is below."
          : "No event of this trace has a meaning that can be drawn. The events are listed below.",
      );
    }
    const tiles = this.inSight.flatMap((row) =>
      row.bands.flatMap((band) => this.tiles.tile(band.layer) ?? []),
    );
    const isCoarse = tiles.some(
      (tile) => 2 ** tile.shift * painter.scale > 8 && tile.slice.bins.length > 0,
    );
    return (
      this.app.source.exported &&
      isCoarse &&
      notice("empty", "This report holds no finer detail here.")
    );
  }
}
