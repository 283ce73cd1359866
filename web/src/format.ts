// Counts, shares and times, rounded as the command line rounds them.

export function count(n: number): string {
  return n.toLocaleString("en-US");
}

export function counted(n: number, noun: string): string {
  return `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
}

/** As `toFixed`, but an exact half goes to the even digit. */
function fixed(value: number, decimals: number): string {
  const [, kept] = /^(.*[02468])\.?50{29}$/.exec(value.toFixed(decimals + 30)) ?? [];
  return kept ?? value.toFixed(decimals);
}

/** Only none reads 0%, and only all 100%. */
export function share(part: number, whole: number): string {
  const percent = (100 * part) / whole;
  if (whole === 0) return "–";
  if (part === 0 || part === whole) return `${percent}%`;
  if (percent < 0.05) return "<0.1%";
  return percent >= 99.95 && part < whole ? ">99.9%" : `${fixed(percent, 1)}%`;
}

function scaled(value: number, units: string[]): string {
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < units.length; unit++) value /= 1000;
  const decimals = unit === 0 || value >= 99.95 ? 0 : value < 9.995 ? 2 : 1;
  return `${fixed(value, decimals)} ${units[unit]}`;
}

/** Writes ticks as times, or as ticks where the clock's rate is not known. */
export class Clock {
  constructor(readonly hz: number | null) {}

  duration(ticks: number): string {
    if (ticks === 0) return "0";
    if (this.hz === null) return scaled(ticks, ["t", "kt", "Mt", "Gt", "Tt"]);
    return scaled((ticks / this.hz) * 1e9, ["ns", "µs", "ms", "s"]);
  }

  /** A moment as `--from` reads it. */
  offset(ticks: number): string {
    if (this.hz === null) return `+${Math.round(ticks)}`;
    const nanoseconds = (BigInt(Math.round(ticks)) * 1_000_000_000n) / BigInt(this.hz);
    return `${nanoseconds / 1_000_000_000n}.${String(nanoseconds % 1_000_000_000n).padStart(9, "0")}s`;
  }

  /** Round moments from `from` to `until`, at least `apart` ticks apart, with their labels. */
  graduate(from: number, until: number, apart: number): [number, string][] {
    const perUnit = this.hz ?? 1;
    const least = Math.max(apart / perUnit, this.hz === null ? 1 : 1e-9);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((factor) => power * factor >= least) ?? 10);
    const units = [
      [1, "s"],
      [1e-3, "ms"],
      [1e-6, "µs"],
    ] as const;
    const [size, unit] = units.find(([size]) => until / perUnit >= size) ?? [1e-9, "ns"];
    const decimals = Math.max(0, Math.ceil(-Math.log10(step / size) - 1e-6));
    const label = (value: number): string =>
      this.hz === null
        ? `${count(value)} t`
        : `${(value / size).toFixed(decimals).replace(/(?<=\.(?:\d{3})+)(?=\d)/g, "\u2009")} ${unit}`;
    const marks: [number, string][] = [];
    for (
      let n = Math.ceil(from / perUnit / step);
      n * step * perUnit <= until && marks.length < 200;
      n++
    ) {
      marks.push([n * step * perUnit, label(n * step)]);
    }
    return marks;
  }
}
