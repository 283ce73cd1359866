// Above the tracks: a map of the whole trace, and the ruler.

import type { App } from "../app";
import { h, prepare } from "../dom";
import { paint } from "../theme";
import type { Delay, Range } from "../types";
import { addShares } from "./bands";
import { Columns, Painter } from "./painter";
import { Tiles } from "./tiles";

const [MAP, RULER] = [34, 24];
/** The map is made from no more layers than this, evenly chosen. */
const MAPPED = 32;
/** The pixels of one of its columns. */
const GRAIN = 8;

export class Scale {
  readonly canvas = h("canvas", { class: "scale", "aria-hidden": "true" });
  private readonly tiles: Tiles;
  private readonly layers: number[];
  private readonly gapTiles: Tiles;
  private readonly gapLayers: number[];
  private delays: Delay[] = [];
  /** The map's columns, which change only with the width and the data. */
  private columns: { key: string; image: HTMLCanvasElement } | null = null;
  private plot = { left: 0, width: 1 };

  constructor(
    private readonly app: App,
    redraw: () => void,
  ) {
    const { trace } = app;
    const of = (...kinds: string[]): number[] =>
      trace.layout.layers.flatMap((layer, index) => (kinds.includes(layer.kind) ? [index] : []));
    const cpus = trace.layersOf("holders").filter(({ track }) => !trace.isInGuest(track));
    const all = cpus.length
      ? cpus.map((cpu) => cpu.layer)
      : of("accesses", "marks", "calls", "interrupts");
    this.layers = all.filter((_, index) => index % Math.ceil(all.length / MAPPED) === 0);
    this.tiles = new Tiles(app.source, redraw);
    this.gapLayers = of("gaps");
    this.gapTiles = new Tiles(app.source, redraw);
    // The overview tells of a failure.
    app.source.overview().then(
      ({ why }) => {
        this.delays = why.delays.filter((delay) => delay.alarm);
        redraw();
      },
      () => undefined,
    );
    this.canvas.addEventListener("pointerdown", (event) => this.drag(event));
  }

  /** On the map, a drag moves the view, or makes a new one; on the ruler it pans. */
  private drag(down: PointerEvent): void {
    const {
      store,
      trace: { bounds },
    } = this.app;
    const { from, until } = store.state.view;
    const onMap = down.offsetY < MAP;
    const time = (x: number): number =>
      bounds.from + ((x - this.plot.left) / this.plot.width) * (bounds.until - bounds.from);
    const start = time(down.offsetX);
    const isGrab = start >= from && start <= until && until - from < bounds.until - bounds.from;
    // The first move on the map is a jump, which the Back button undoes.
    let isJump = onMap;
    const show = (view: Range): void => {
      if (isJump) store.go({ view });
      else store.set({ view });
      isJump = false;
    };
    const shift = (ticks: number): void => show({ from: from + ticks, until: until + ticks });
    this.canvas.setPointerCapture(down.pointerId);
    this.canvas.onpointermove = ({ offsetX }) => {
      if (!onMap) shift(((down.offsetX - offsetX) / this.plot.width) * (until - from));
      else if (isGrab) shift(time(offsetX) - start);
      else if (Math.abs(offsetX - down.offsetX) > 3)
        show({ from: Math.min(start, time(offsetX)), until: Math.max(start, time(offsetX)) });
    };
    this.canvas.onpointerup = ({ offsetX }) => {
      if (onMap && Math.abs(offsetX - down.offsetX) <= 3) shift(start - (from + until) / 2);
      this.canvas.onpointermove = this.canvas.onpointerup = null;
    };
  }

  private map(width: number): HTMLCanvasElement {
    const { trace } = this.app;
    width = Math.ceil(width / GRAIN);
    const key = [
      width,
      this.tiles.ensure(this.layers, trace.bounds, 2 * width),
      paint("text"),
    ].join();
    if (this.columns?.key !== key) {
      const image = h("canvas");
      const painter = new Painter(prepare(image, width, MAP), trace.bounds, 0, width);
      const columns = new Columns(painter);
      painter.hatches = false;
      for (const layer of this.layers) {
        for (const item of this.tiles.items(layer)) {
          const pixel = 1 / painter.scale;
          if (trace.layout.layers[layer]?.kind === "holders")
            addShares(columns, trace, "holders", 0, item, 1 / this.layers.length);
          else
            columns.add(
              "call",
              item.start,
              item.start + pixel,
              (pixel * Math.log2(1 + item.count)) / 8,
            );
        }
      }
      columns.draw(8, MAP - 8, 1);
      this.columns = { key, image };
    }
    return this.columns.image;
  }

  /** Hatches the map wherever any CPU lost events. */
  private drawGaps(painter: Painter): void {
    this.gapTiles.ensure(this.gapLayers, painter.view, painter.width / 2);
    for (const { start, end } of this.gapLayers.flatMap((layer) => this.gapTiles.items(layer))) {
      const left = Math.floor(painter.clamped(start));
      const width = Math.max(2, Math.ceil(painter.clamped(end)) - left);
      painter.rect("lost", left, 8, width, MAP - 8);
      painter.rect("runnable", left, 8, width, 2);
    }
  }

  /** Whether the map has all of its data. */
  get isWhole(): boolean {
    return this.tiles.isIdle && this.gapTiles.isIdle;
  }

  /** Returns the times of the ruler's marks. */
  draw(left: number, width: number, hover: number | null): number[] {
    const {
      trace: { bounds, clock },
      store: {
        state: { view, range },
      },
    } = this.app;
    this.plot = { left, width };
    const context = prepare(this.canvas, left + width, MAP + RULER);
    const whole = new Painter(context, bounds, left, width);
    context.imageSmoothingEnabled = false;
    context.globalAlpha = 0.3;
    context.drawImage(this.map(width), left, 0, width, MAP);
    context.globalAlpha = 1;
    const [from, until] = [
      Math.floor(whole.x(view.from)),
      Math.max(Math.ceil(whole.x(view.until)), whole.x(view.from) + 3),
    ];
    context.save();
    context.clip(new Path2D(`M${from} 0H${until}V${MAP}H${from}z`));
    context.drawImage(this.map(width), left, 0, width, MAP);
    context.restore();
    this.drawGaps(whole);
    if (until - from < width) {
      context.strokeStyle = paint("text");
      context.strokeRect(from + 0.5, 7.5, until - from - 1, MAP - 8);
    }
    context.fillStyle = paint("runnable");
    for (const { start, end } of this.delays)
      context.fill(new Path2D(`M${whole.x((start + end) / 2)} 7l-3.5 -6h7z`));
    whole.text(
      `All ${clock.duration(bounds.until - bounds.from)}`,
      12,
      MAP / 2 + 4,
      left - 20,
      paint("faint"),
    );

    const ruler = new Painter(context, view, left, width);
    const middle = MAP + RULER / 2;
    ruler.text(
      `${clock.duration(view.until - view.from)} in view`,
      12,
      middle,
      left - 20,
      paint("text"),
    );
    const sample = clock.graduate(view.from, view.until, 80 / ruler.scale).at(-1)?.[1] ?? "";
    const marks = clock.graduate(
      view.from,
      view.until,
      Math.max(80, ruler.measure(sample) + 30) / ruler.scale,
    );
    for (const [time, label] of marks) {
      const x = Math.round(ruler.x(time));
      ruler.rect("line", x, MAP + 5, 1, RULER - 5);
      if (x + 5 + ruler.measure(label) < left + width)
        ruler.text(label, x + 5, middle, 300, paint("faint"));
    }
    const flag = (text: string, x: number, ink: string): void => {
      const size = ruler.measure(text) + 12;
      x = Math.max(left, Math.min(x - size / 2, left + width - size));
      ruler.rect(ink, x, MAP + 3, size, RULER - 6);
      ruler.label(text, x + 2, x + size, middle, ink);
    };
    if (range && range.until > view.from && range.from < view.until) {
      const [start, end] = [Math.max(left, ruler.clamped(range.from)), ruler.clamped(range.until)];
      ruler.rect("accent", start, MAP + RULER - 3, end - start, 3);
      flag(clock.duration(range.until - range.from), (start + end) / 2, "accent");
    }
    if (hover !== null) flag(clock.offset(hover), ruler.x(hover), "text");
    return marks.map(([time]) => time);
  }
}
