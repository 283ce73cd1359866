// Colours. The stylesheet defines them for both themes; the canvas reads them from there.

/** The name of a colour in the stylesheet. */
export type Ink = string;

export const VM_INKS = 8;
export const HOST_INKS = 4;
const TINTS = [40, 55, 70];
export const FONT = '11px Inter, system-ui, -apple-system, "Segoe UI", sans-serif';

const known = new Map<Ink, string>();
const listeners: (() => void)[] = [];
const dark = window.matchMedia("(prefers-color-scheme: dark)");

/** One of a few paler forms of an ink, as in "vm0/55", which is 55% of it on the panel. */
export function tint(ink: Ink, which: number): Ink {
  return `${ink}/${TINTS[which % TINTS.length]}`;
}

function channels(colour: string): number[] {
  return [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
}

function lookUp(ink: Ink): string {
  const [name, percent] = ink.split("/");
  const colour = getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  if (percent === undefined) return colour;
  const panel = channels(paint("panel"));
  const mixed = channels(colour).map((value, index) => {
    const below = panel[index] ?? 0;
    return Math.round(below + ((value - below) * Number(percent)) / 100);
  });
  return `#${mixed.map((value) => value.toString(16).padStart(2, "0")).join("")}`;
}

export function paint(ink: Ink): string {
  let colour = known.get(ink);
  if (colour === undefined) {
    colour = lookUp(ink);
    known.set(ink, colour);
  }
  return colour;
}

/** For an element's style, which then follows the theme. */
export function css(ink: Ink): string {
  const [name, percent] = ink.split("/");
  if (percent) return `color-mix(in srgb, var(--${name}) ${percent}%, var(--panel))`;
  return ink === "unknown" ? "var(--hatch)" : `var(--${ink})`;
}

/** Black or white, whichever reads better on a colour written as #rrggbb. */
export function readableOn(colour: string): string {
  const [red = 0, green = 0, blue = 0] = channels(colour).map((value) => (value / 255) ** 2.2);
  return 0.21 * red + 0.72 * green + 0.07 * blue > 0.22 ? "#10141b" : "#fff";
}

function apply(theme: string): void {
  document.documentElement.dataset.theme = theme;
  known.clear();
  listeners.forEach((listener) => listener());
}

export function onThemeChange(listener: () => void): void {
  listeners.push(listener);
}

export function toggleTheme(): void {
  apply(document.documentElement.dataset.theme === "dark" ? "light" : "dark");
}

export function followSystemTheme(): void {
  const follow = (): void => apply(dark.matches ? "dark" : "light");
  dark.addEventListener("change", follow);
  follow();
}
