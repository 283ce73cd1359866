// Draws spans, and what is too small to be one, on a canvas.

import { FONT, type Ink, paint, readableOn } from "../theme";
import type { Range } from "../types";

const widths = new Map<string, number>();
const hatches = new Map<string, CanvasPattern | null>();

export class Painter {
  /** Pixels for each tick. */
  readonly scale: number;
  /** Not for a picture that will be stretched. */
  hatches = true;

  constructor(
    readonly context: CanvasRenderingContext2D,
    readonly view: Range,
    readonly left: number,
    readonly width: number,
  ) {
    this.scale = width / (view.until - view.from);
    context.font = FONT;
  }

  x(time: number): number {
    return this.left + (time - this.view.from) * this.scale;
  }

  /** As `x`, but never far outside: a canvas loses precision there. */
  clamped(time: number): number {
    return Math.max(this.left - 4, Math.min(this.x(time), this.left + this.width + 4));
  }

  /** Lets `draw` paint only right of `left`, and from `top` to `bottom`. */
  within(left: number, top: number, bottom: number, draw: () => void): void {
    this.context.save();
    this.context.clip(new Path2D(`M${left} ${top}H${this.left + this.width}V${bottom}H${left}z`));
    draw();
    this.context.restore();
  }

  /** Unknown and lost time is hatched. */
  use(ink: Ink): void {
    const isHatched = this.hatches && (ink === "unknown" || ink === "lost");
    this.context.fillStyle = (isHatched && this.hatch(paint(ink))) || paint(ink);
  }

  rect(ink: Ink, x: number, y: number, width: number, height: number): void {
    this.use(ink);
    this.context.fillRect(x, y, width, height);
  }

  /** Shortens the text to fit, or leaves it out. */
  text(text: string, x: number, y: number, room: number, colour: string): void {
    const whole = this.measure(text);
    if (whole > room) {
      let kept = Math.floor(((room - 8) / whole) * text.length);
      while (kept >= 5 && this.measure(`${text.slice(0, kept)}…`) > room) kept--;
      if (kept < 5) return;
      text = `${text.slice(0, kept)}…`;
    }
    this.context.fillStyle = colour;
    this.context.fillText(text, x, y + 0.5);
  }

  /** A span's name, on the part of it that is in sight. */
  label(text: string, left: number, right: number, y: number, on: Ink): void {
    const x = Math.max(left, this.left) + 4;
    this.text(text, x, y, Math.min(right, this.left + this.width) - x - 3, readableOn(paint(on)));
  }

  measure(text: string): number {
    const key = this.context.font + text;
    if (widths.size > 20_000) widths.clear();
    if (!widths.has(key)) widths.set(key, this.context.measureText(text).width);
    return widths.get(key) ?? 0;
  }

  private hatch(colour: string): CanvasPattern | null | undefined {
    if (!hatches.has(colour)) {
      const tile = new OffscreenCanvas(6, 6).getContext("2d");
      if (!tile) return null;
      tile.strokeStyle = colour;
      tile.stroke(new Path2D("M-1 7L7 -1M-1 1L1 -1M5 7L7 5"));
      hatches.set(colour, this.context.createPattern(tile.canvas, "repeat"));
    }
    return hatches.get(colour);
  }
}

/** How much of each column of pixels each colour takes. */
export class Columns {
  private readonly inks = new Map<Ink, Float32Array>();

  constructor(private readonly painter: Painter) {}

  /** Spreads `ticks` evenly from `start` to `end`. */
  add(ink: Ink, start: number, end: number, ticks: number): void {
    const { left, width } = this.painter;
    const parts = this.inks.get(ink) ?? new Float32Array(Math.ceil(width));
    this.inks.set(ink, parts);
    const [from, until] = [this.painter.x(start) - left, this.painter.x(end) - left];
    for (let x = Math.max(0, Math.floor(from)); x < until && x < width; x++) {
      parts[x] =
        (parts[x] ?? 0) + ((Math.min(until, x + 1) - Math.max(from, x)) * ticks) / (end - start);
    }
  }

  /** Stacks the colours upwards, in `order`. Anything at all is at least `least` pixels high. */
  draw(top: number, height: number, least: number, order: (ink: Ink) => number = () => 0): void {
    const { context, left, width } = this.painter;
    const filled = new Float32Array(Math.ceil(width));
    for (const [ink, parts] of [...this.inks].sort(
      ([a], [b]) => order(a) - order(b) || a.localeCompare(b),
    )) {
      this.painter.use(ink);
      // Every switch takes some time, which is no news.
      const floor = ink === "hypervisor" ? 0 : least;
      parts.forEach((part, x) => {
        if (part <= 0) return;
        const below = filled[x] ?? 0;
        const above = Math.min(height, Math.max(below + part * height, floor));
        context.fillRect(left + x, top + height - above, 1, above - below);
        filled[x] = above;
      });
    }
  }
}
