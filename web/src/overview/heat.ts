// The heat map: which VMs waited for a CPU and when, or which CPUs were busy. The hottest is on top.

import type { App } from "../app";
import { type Child, fill, h, hideTip, showTip } from "../dom";
import { count, share } from "../format";
import { showRange, showTrack, showWait } from "../navigate";
import { lengthOf } from "../spans";
import { css, type Ink } from "../theme";
import type { Heat, HeatCell, HeatRow, HeatRows } from "../types";
import { card, link, table } from "../widgets";

/** A cell never has the full colour at a smaller share, so that a quiet trace looks quiet. */
const LEAST_FULL = 0.1;

interface Measure {
  rows: HeatRows;
  /** On the button that chooses it. */
  name: string;
  heading: string;
  verb: string;
  ink: Ink;
}

function percent(part: number): string {
  return share(Math.min(part, 1), 1);
}

function cell(
  app: App,
  heat: Heat,
  measure: Measure,
  row: HeatRow,
  column: number,
  hottest: number,
): HTMLElement {
  const { clock, bounds } = app.trace;
  const { share: part = 0, longest = null }: Partial<HeatCell> = row.cells[column] ?? {};
  const from = heat.from + column * heat.width;
  const range = { from, until: Math.max(from + 1, Math.min(from + heat.width, bounds.until)) };
  const figure = clock.duration(longest ? lengthOf(longest) : range.until - from);
  const what = `${row.label}: ${measure.verb} ${percent(part)} of the time`;
  const when = `From ${clock.offset(from)}${longest ? `. Longest wait: ${figure}` : `, for ${figure}`}`;
  return h("button", {
    tabindex: -1,
    "aria-label": `${what}. ${when}`,
    "data-figure": figure,
    style: {
      background: `color-mix(in srgb, ${css(measure.ink)} ${Math.round((100 * part) / hottest)}%, var(--grid))`,
    },
    onclick: () => (longest ? showWait(app, longest) : showRange(app, range, row.track)),
    onmousemove: (event: MouseEvent) =>
      showTip(event, h("b", {}, what), h("div", { class: "aside" }, when)),
    onmouseleave: hideTip,
  });
}

/** A VM's name leads to its longest wait, and a CPU's to its track. */
function rowLink(app: App, row: HeatRow): Child {
  const waits = row.cells.flatMap((cell) => cell.longest ?? []);
  const [longest] = waits.sort((a, b) => lengthOf(b) - lengthOf(a));
  if (!longest) return link(row.label, `Show ${row.label}`, () => showTrack(app, row.track));
  const figure = app.trace.clock.duration(lengthOf(longest));
  return link(
    row.label,
    `Show its longest wait, of ${figure}`,
    () => showWait(app, longest),
    figure,
  );
}

function map(app: App, heat: Heat, measure: Measure): Child {
  const { rows, left_out } = measure.rows;
  const hottest = Math.max(
    LEAST_FULL,
    ...rows.flatMap((row) => row.cells.map((cell) => cell.share)),
  );
  const scale = `Time runs from left to right. The full colour is ${percent(hottest)}.`;
  return [
    table([measure.heading, "", `>${measure.verb}`], rows, (row) => [
      rowLink(app, row),
      h(
        "div",
        { class: "heat" },
        row.cells.map((_, column) => cell(app, heat, measure, row, column, hottest)),
      ),
      percent(row.share),
    ]),
    h(
      "p",
      { class: "footnote" },
      scale,
      left_out > 0 && ` ${count(left_out)} cooler rows are left out.`,
    ),
  ];
}

export function heatCard(app: App, heat: Heat): Child {
  const hasVms = app.trace.layout.groups.some((group) => group.kind === "vm");
  const all: Measure[] = [
    {
      rows: heat.waiting,
      name: "Waiting for a CPU",
      heading: hasVms ? "VM" : "process",
      verb: "waited",
      ink: "runnable",
    },
    { rows: heat.busy, name: "Busy CPUs", heading: "CPU", verb: "busy", ink: "guest" },
  ];
  const measures = all.filter(({ rows }) => rows.rows.some((row) => row.share > 0));
  if (measures.length === 0) return null;

  const body = h("div");
  const buttons = measures.map((measure) => {
    const button = h("button", { class: "tool" }, measure.name);
    button.addEventListener("click", () => {
      buttons.forEach((other) => other.setAttribute("aria-pressed", String(other === button)));
      fill(body, map(app, heat, measure));
    });
    return button;
  });
  buttons[0]?.click();
  return card("heat", "Over time", h("div", { class: "joined" }, buttons), body);
}
