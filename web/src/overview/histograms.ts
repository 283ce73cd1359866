// How long each kind of delay takes. Both axes are logarithmic, so that the rare long one shows.

import type { App } from "../app";
import { type Child, h, hideTip, showTip } from "../dom";
import { count, counted } from "../format";
import { delayTitle } from "../looks";
import { reveal } from "../navigate";
import type { Bar, DelayTotals, Findings, Moments } from "../types";
import { card, link } from "../widgets";
import { pickOfDelay } from "./tables";

function histogram(app: App, row: DelayTotals, bars: Bar[], threshold: number | null): Child {
  const { clock } = app.trace;
  const [first, last] = [bars.find((bar) => bar.low > 0) ?? bars[0], bars.at(-1)];
  if (!first || !last) return null;
  // Delays of no length are drawn just left of the rest.
  const low = Math.min(Math.max(first.low, 1) / 1.5, last.high / 100);
  const place = (ticks: number): number =>
    (100 * Math.log(Math.max(ticks, low) / low)) / Math.log(last.high / low);
  const tallest = Math.log(1 + Math.max(...bars.map((bar) => bar.count)));
  const show = (bar: Bar) => (): void => {
    hideTip();
    reveal(app, pickOfDelay(app, bar, row.kind));
  };
  const column = (bar: Bar): HTMLElement => {
    const text = `${counted(bar.count, "time")} from ${clock.duration(bar.low)} to ${clock.duration(bar.high)}`;
    const longest = `Click for the longest, of ${clock.duration(bar.duration)}`;
    return h(
      "button",
      {
        class: threshold !== null && bar.duration >= threshold ? "bar alarm" : "bar",
        "aria-label": `${text}. ${longest}`,
        "data-figure": clock.duration(bar.duration),
        "data-count": bar.count,
        tabindex: -1,
        style: {
          left: `${place(bar.low)}%`,
          width: `${place(bar.high) - place(bar.low) || place(low * 1.4)}%`,
        },
        onclick: show(bar),
        onmousemove: (event: MouseEvent) =>
          showTip(event, h("b", {}, text), h("div", { class: "aside" }, longest)),
        onmouseleave: hideTip,
      },
      h("span", { style: { height: `${(100 * Math.log(1 + bar.count)) / tallest}%` } }),
    );
  };
  const perUnit = clock.hz ?? 1;
  const stride = Math.ceil(Math.log10(last.high / low) / 5);
  const marks: Child[] = [];
  for (
    let power = Math.ceil(Math.log10(low / perUnit));
    perUnit * 10 ** power < last.high;
    power += stride
  ) {
    const ticks = perUnit * 10 ** power;
    if (ticks < 0.5) continue;
    marks.push(
      h(
        "span",
        { style: { left: `${place(ticks)}%` } },
        clock.duration(ticks).replace(/\.0+ /, " "),
      ),
    );
  }
  // Only the longest of each bar is known, so p50 and p99 lead nowhere.
  const max = clock.duration(row.max);
  const figures = [
    h("span", {}, `p50 ${clock.duration(row.p50)}`),
    h("span", {}, `p99 ${clock.duration(row.p99)}`),
    h("span", {}, "max ", last.duration === row.max ? link(max, "Show it", show(last), max) : max),
  ];
  return h(
    "figure",
    { class: "histogram", "data-kind": row.kind },
    h(
      "figcaption",
      {},
      h("b", {}, delayTitle(row.kind)),
      h("span", { class: "aside" }, count(row.count)),
    ),
    h("div", { class: "bars" }, bars.map(column)),
    h("div", { class: "axis" }, marks),
    h("div", { class: "figures" }, figures),
  );
}

export function histogramsCard(app: App, why: Findings, moments: Moments): Child {
  const charts = why.kinds.map((row) =>
    histogram(app, row, moments.histograms[row.kind] ?? [], row.alarms ? why.threshold : null),
  );
  return (
    charts.length > 0 &&
    card(
      "latency",
      "Latency",
      h("span", { class: "aside" }, "logarithmic scales"),
      h("div", { class: "histograms" }, charts),
    )
  );
}
