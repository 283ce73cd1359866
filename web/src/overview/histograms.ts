// How long each kind of delay takes. Both axes are logarithmic, so that the rare long one shows.

import { type App, showMoment } from "../app";
import { type Child, h, hideTip, showTip } from "../dom";
import { count, counted } from "../format";
import type { Bar, Findings, Moments } from "../types";
import { card, link } from "../widgets";

const TITLES: Record<string, string> = {
  wake_latency: "Wake-up to running",
  preempted: "Preempted",
  blocked_in_host: "Blocked in the host",
  interrupt_latency: "Interrupt to guest",
  long_exit: "Exit",
  message_round_trip: "Message round trip",
  lock_wait: "Lock wait",
};

function histogram(
  app: App,
  row: Findings["kinds"][number],
  bars: Bar[],
  threshold: number | null,
): Child {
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
    showMoment(app, bar, row.kind === "long_exit" ? "cpu" : "task");
  };
  const column = (bar: Bar): HTMLElement => {
    const text = `${counted(bar.count, "time")} from ${clock.duration(bar.low)} to ${clock.duration(bar.high)}`;
    return h(
      "button",
      {
        class: threshold !== null && bar.duration >= threshold ? "bar alarm" : "bar",
        "aria-label": text,
        "data-count": bar.count,
        tabindex: -1,
        style: {
          left: `${place(bar.low)}%`,
          width: `${place(bar.high) - place(bar.low) || place(low * 1.4)}%`,
        },
        onclick: show(bar),
        onmousemove: (event: MouseEvent) =>
          showTip(
            event,
            h("b", {}, text),
            h("div", { class: "aside" }, "Click for the longest of them"),
          ),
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
  const figure = (name: "p50" | "p99" | "max"): Child => {
    const bar = bars.find((bar) => bar.high > row[name]) ?? last;
    return h(
      "span",
      {},
      `${name} `,
      link(clock.duration(row[name]), "Show one that took about this long", show(bar)),
    );
  };
  return h(
    "figure",
    { class: "histogram", "data-kind": row.kind },
    h(
      "figcaption",
      {},
      h("b", {}, TITLES[row.kind] ?? row.kind.replaceAll("_", " ")),
      h("span", { class: "aside" }, count(row.count)),
    ),
    h("div", { class: "bars" }, bars.map(column)),
    h("div", { class: "axis" }, marks),
    h("div", { class: "figures" }, figure("p50"), figure("p99"), figure("max")),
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
