// The tracks: one canvas, as high as the window, over which the rows scroll.

import type { App } from "../app";
import { failure, fill, h, notice, prepare } from "../dom";
import { counted, share } from "../format";
import { NARROWEST, type Pick } from "../state";
import { FONT, onThemeChange, paint } from "../theme";
import { drawArrows } from "./arrows";
import { drawBand } from "./bands";
import { Painter } from "./painter";
import { arrange, type Band, type Row } from "./rows";
import { Scale } from "./scale";
import { Tiles } from "./tiles";

const CAPTIONS: Record<string, string> = {
  exits: "exits",
  interrupts: "interrupts",
  calls: "calls",
  signals: "interrupts",
  transfers: "DMA",
};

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
  rows: Row[] = [];
  /** The time under the pointer. */
  hover: number | null = null;
  /** The row that the keyboard is on. */
  cursor: Row | undefined;
  private isRequested = false;
  /** What to bring into sight at the next frame, when the sizes are known. */
  private toReveal: Pick | null = null;

  constructor(readonly app: App) {
    const redraw = (): void => this.redraw();
    this.tiles = new Tiles(app.source, redraw);
    this.scale = new Scale(app, redraw);
    this.element = h("div", { class: "timeline" }, this.scale.canvas, this.scroller, this.message);
    const { store } = app;
    store.watch(["find", "toggled"], () => {
      this.rows = arrange(app.trace, store.state);
      this.cursor = this.rows.find(
        (row) => row.group === this.cursor?.group && row.track === this.cursor.track,
      );
      const last = this.rows.at(-1);
      this.spacer.style.height = `${last ? last.top + last.height : 0}px`;
    });
    store.watch(["pick"], (changed) => {
      // An address says itself how far to scroll.
      if (!("scroll" in changed)) this.toReveal = store.state.pick;
    });
    store.watch(["pane", "view", "range", "pick", "find", "toggled", "scroll", "arrows"], redraw);
    this.scroller.addEventListener("scroll", () => {
      if (this.scroller.clientHeight) store.set({ scroll: this.scroller.scrollTop });
    });
    new ResizeObserver(redraw).observe(this.scroller);
    onThemeChange(redraw);
  }

  /** Where the plot starts; the names are left of it. */
  get left(): number {
    return Math.round(Math.min(210, this.scroller.clientWidth * 0.3));
  }

  get width(): number {
    return Math.max(1, this.scroller.clientWidth - this.left);
  }

  timeAt(x: number): number {
    const { from, until } = this.app.store.state.view;
    return from + (Math.max(0, Math.min(x - this.left, this.width)) / this.width) * (until - from);
  }

  zoom(factor: number, about?: number): void {
    const {
      view: { from, until },
      pick,
    } = this.app.store.state;
    const picked = pick && (pick.start + pick.end) / 2;
    about ??=
      this.hover ??
      (picked !== null && picked > from && picked < until ? picked : (from + until) / 2);
    factor = Math.max(factor, NARROWEST / (until - from));
    this.app.store.set({
      view: { from: about - (about - from) * factor, until: about + (until - about) * factor },
    });
  }

  /** By a share of the view. */
  pan(part: number): void {
    const { from, until } = this.app.store.state.view;
    this.app.store.set({
      view: { from: from + part * (until - from), until: until + part * (until - from) },
    });
  }

  toggle(group: number): void {
    const { toggled } = this.app.store.state;
    this.app.store.set({
      toggled: toggled.includes(group) ? toggled.filter((it) => it !== group) : [...toggled, group],
    });
  }

  scrollTo(row: Row): void {
    const [{ scroll }, height] = [this.app.store.state, this.scroller.clientHeight];
    if (row.top < scroll || row.top + row.height > scroll + height) {
      this.app.store.set({
        scroll: Math.max(
          0,
          Math.round(row.top + row.height - height * (row.top < scroll ? 0.3 : 0.9)),
        ),
      });
    }
  }

  redraw(): void {
    this.element.setAttribute("aria-busy", "true");
    if (this.isRequested) return;
    this.isRequested = true;
    requestAnimationFrame(() => {
      if (this.scroller.clientHeight > 0) this.reveal();
      this.isRequested = false;
      if (this.scroller.clientHeight > 0) this.draw();
    });
  }

  /** Enough for a pointer that has only moved. */
  redrawScale(): void {
    this.scale.draw(this.left, this.width, this.hover);
  }

  private reveal(): void {
    const pick = this.toReveal;
    this.toReveal = null;
    const group = this.app.trace.groupOf[pick?.track ?? -1];
    if (group === undefined) return;
    if (this.rows.some((row) => row.group === group && row.folded)) this.toggle(group);
    this.cursor = this.rows.find((row) => row.track === pick?.track);
    if (this.cursor) this.scrollTo(this.cursor);
  }

  private draw(): void {
    const {
      trace,
      store: { state },
    } = this.app;
    const [{ left, width }, height] = [this, this.scroller.clientHeight];
    if (Math.abs(this.scroller.scrollTop - state.scroll) >= 1)
      this.scroller.scrollTop = state.scroll;
    const top = Math.round(this.scroller.scrollTop);
    const shown = this.rows.filter((row) => row.top + row.height > top && row.top < top + height);
    const isWhole = this.tiles.ensure(
      shown.flatMap((row) => row.bands.map((band) => band.layer)),
      state.view,
      width,
    );

    const context = prepare(this.canvas, left + width, height);
    const painter = new Painter(context, state.view, left, width);
    for (const time of this.scale.draw(left, width, this.hover))
      painter.rect("grid", Math.round(painter.x(time)), 0, 1, height);
    context.save();
    context.translate(0, -top);
    shown.forEach((row) => this.drawName(painter, row));
    context.clip(new Path2D(`M${left} ${top}h${width}v${height}h${-width}z`));
    for (const { track, bands } of shown) {
      if (track !== undefined)
        bands.forEach((band) =>
          drawBand({ painter, trace, track, band }, this.tiles.items(band.layer)),
        );
    }
    if (state.arrows) drawArrows(painter, trace, this.rows, shown, this.tiles, state.pick);
    this.drawSelection(painter, top, height);
    context.restore();
    painter.rect("line", left - 1, 0, 1, height);

    const empty = state.find
      ? `No track has “${state.find}” in its name.`
      : "No event of this trace has a meaning that can be drawn. The events are listed below.";
    const tile = this.tiles.tile(shown.find((row) => row.bands.length)?.bands[0]?.layer ?? -1);
    const isCoarse =
      this.app.source.exported &&
      tile &&
      2 ** tile.shift * painter.scale > 8 &&
      shown.some((row) => row.bands.some((band) => this.tiles.tile(band.layer)?.slice.bins.length));
    fill(
      this.message,
      this.tiles.error
        ? failure(this.tiles.error)
        : this.rows.length === 0
          ? notice("empty", empty)
          : isCoarse && notice("empty", "This report holds no finer detail here."),
    );
    this.element.setAttribute("aria-busy", String(!isWhole));
  }

  private drawName(painter: Painter, row: Row): void {
    const { layout, groupInks } = this.app.trace;
    const { context, left, width } = painter;
    const [group, track] = [layout.groups[row.group], layout.tracks[row.track ?? -1]];
    const ink = groupInks[row.group] ?? "faint";
    if (!track) painter.rect("heading", 0, row.top, left + width, row.height);
    if (row === this.cursor) painter.rect("wash", 0, row.top, left, row.height);
    painter.rect("grid", 0, row.top + row.height - 1, left + width, 1);
    if (ink !== "faint") painter.rect(ink, 0, row.top, 3, row.height);
    if (track) {
      const [first] = row.bands;
      const caption = (band: Band): string => CAPTIONS[band.kind] ?? "";
      const room = left - 34 - (first && caption(first) ? painter.measure(caption(first)) + 6 : 0);
      context.font = FONT.replace("11px", "12px");
      painter.text(
        track.name,
        26,
        row.top + 4 + Math.min(first?.height ?? 16, 22) / 2,
        room,
        paint("text"),
      );
      context.font = FONT;
      for (const band of row.bands.filter(caption)) {
        painter.text(
          caption(band),
          left - 8 - painter.measure(caption(band)),
          band.top + band.height / 2,
          100,
          paint("faint"),
        );
      }
    } else if (group) {
      const middle = row.top + row.height / 2;
      context.fillStyle = paint("faint");
      context.fill(
        new Path2D(row.folded ? `M12 ${middle - 4}l5 4l-5 4z` : `M10 ${middle - 2}h8l-4 5z`),
      );
      context.font = `600 ${FONT.replace("11px", "12px")}`;
      painter.text(group.label, 26, middle, left - 32, paint("text"));
      context.font = FONT;
      const ran = group.tracks.reduce(
        (sum, track) => sum + (layout.tracks[track]?.task?.running ?? 0),
        0,
      );
      const text = `${counted(group.tracks.length, "track")}${ran ? `, running for ${share(ran, layout.duration)} of the time` : ""}`;
      if (row.folded) painter.text(text, left + 8, middle, width, paint("faint"));
    }
  }

  private drawSelection(painter: Painter, top: number, height: number): void {
    const { range, pick } = this.app.store.state;
    const { context } = painter;
    if (range) {
      const [from, until] = [
        Math.round(painter.clamped(range.from)),
        Math.round(painter.clamped(range.until)),
      ];
      painter.rect("wash", from, top, until - from, height);
      [from, until].forEach((x) => painter.rect("accent", x, top, 1, height));
    }
    if (pick) {
      const [from, until] = [
        Math.round(painter.clamped(pick.start)),
        Math.round(painter.clamped(pick.end)),
      ];
      context.globalAlpha = pick.start === pick.end ? 0.8 : 0.3;
      [from, until].forEach((x) => painter.rect("text", x, top, 1, height));
      context.globalAlpha = 1;
      const row = this.rows.find((row) => row.track === pick.track);
      const isPicked = ({ kind, layer }: Band): boolean =>
        (pick.kind ?? kind) === kind &&
        kind !== "links" &&
        this.tiles
          .items(layer)
          .some(({ peak }) => peak.start === pick.start && peak.end === pick.end);
      const box = row?.bands.find(isPicked) ?? row?.bands[0];
      context.strokeStyle = paint("text");
      context.lineWidth = 2;
      if (box && (pick.kind || pick.start < pick.end))
        context.strokeRect(from - 1, box.top - 1, until - from + 2, box.height + 2);
      context.lineWidth = 1;
    }
  }
}
