// Colours. The stylesheet defines them for both themes; the canvas reads them from there.

/** The name of a colour in the stylesheet. */
export type Ink = string;

export const VM_INKS = 8;
export const HOST_INKS = 4;
export const FONT = '11px Inter, system-ui, -apple-system, "Segoe UI", sans-serif';

const known = new Map<Ink, string>();
const listeners: (() => void)[] = [];
const dark = window.matchMedia("(prefers-color-scheme: dark)");

export function paint(ink: Ink): string {
  let colour = known.get(ink);
  if (colour === undefined) {
    colour = getComputedStyle(document.documentElement).getPropertyValue(`--${ink}`).trim();
    known.set(ink, colour);
  }
  return colour;
}

/** For an element's style, which then follows the theme. */
export function css(ink: Ink): string {
  return ink === "unknown" ? "var(--hatch)" : `var(--${ink})`;
}

/** Black or white, whichever reads better on a colour written as #rrggbb. */
export function readableOn(colour: string): string {
  const channel = (at: number): number => (parseInt(colour.slice(at, at + 2), 16) / 255) ** 2.2;
  return 0.21 * channel(1) + 0.72 * channel(3) + 0.07 * channel(5) > 0.22 ? "#10141b" : "#fff";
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
