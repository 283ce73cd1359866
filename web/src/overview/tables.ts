// The tables of a summary, for the whole trace or for a range.

import { type App, showMoment, showTrack } from "../app";
import { type Child, h, swatch } from "../dom";
import { count, share } from "../format";
import { css, type Ink } from "../theme";
import { STATES } from "../trace";
import type { CallRow, CpuUse, Moment, Moments, Summary } from "../types";

const FIRST_ROWS = 8;

export function card(id: string, title: string, aside: Child, ...body: Child[]): HTMLElement {
  return h(
    "section",
    { class: "card", "data-card": id },
    h("header", {}, h("h2", {}, title), aside),
    body,
  );
}

export function link(text: Child, title: string, onclick: () => void): HTMLElement {
  return h("button", { class: "link", title, onclick }, text);
}

/** Shows the first items, and a button for more. */
export function someOf<T>(
  items: T[],
  first: number,
  list: HTMLElement,
  make: (item: T) => HTMLElement,
): Child {
  const button = h("button", { class: "more", onclick: () => add(200) });
  const add = (more: number): void => {
    list.append(...items.slice(list.children.length, list.children.length + more).map(make));
    button.textContent = `${count(items.length - list.children.length)} more`;
    button.hidden = list.children.length === items.length;
  };
  add(items.length === first + 1 ? first + 1 : first);
  return button;
}

/** A heading that starts with `>` is that of a column of numbers. A click anywhere in a row follows its first link. */
export function table<T>(
  headings: string[],
  rows: T[],
  cells: (row: T) => Child[],
  first = FIRST_ROWS,
): Child {
  const style = (column: number): string =>
    headings[column]?.startsWith(">") ? "number" : headings[column] ? "name" : "graphic";
  const onclick = ({ target, currentTarget }: MouseEvent): void => {
    if (!(target as Element).closest("button"))
      (currentTarget as Element).querySelector("button")?.click();
  };
  const body = h("tbody");
  const more = someOf(rows, first, body, (row) =>
    h(
      "tr",
      { onclick },
      cells(row).map((cell, column) => h("td", { class: style(column) }, cell)),
    ),
  );
  const head = headings.map((text, column) =>
    h("th", { class: style(column), scope: "col" }, text.replace(">", "")),
  );
  return [
    h("div", { class: "table" }, h("table", {}, h("thead", {}, h("tr", {}, head)), body)),
    more,
  ];
}

export function stack(parts: [Ink, number][], whole: number): HTMLElement {
  const part = ([ink, ticks]: [Ink, number]): Child =>
    ticks > 0 && h("span", { style: { width: `${(100 * ticks) / whole}%`, background: css(ink) } });
  return h("div", { class: "stack" }, parts.map(part));
}

export function legend(entries: [Ink, string][]): HTMLElement {
  return h(
    "div",
    { class: "legend" },
    entries.map(([ink, text]) => h("span", {}, swatch(css(ink)), text)),
  );
}

export function trackLink(app: App, track: number | undefined, label: string): Child {
  if (track === undefined || app.trace.groupOf[track] === undefined) return label;
  const isTask = app.trace.layout.tracks[track]?.task;
  return link(
    [isTask && swatch(css(app.trace.inkOf(track))), label],
    `Show ${label} on the timeline`,
    () => showTrack(app, track),
  );
}

function cpus(app: App, summary: Summary): Child {
  const rows = summary.cpus.filter((row) => row.physical);
  const all: CpuUse[] = ["guest", "hypervisor", "host", "idle", "unknown"];
  const uses = all.filter((use) => rows.some((row) => row[use] > 0));
  const ink = (use: CpuUse): Ink => (use === "host" ? "host0" : use);
  return (
    rows.length > 0 &&
    card(
      "cpus",
      "Where the time went",
      legend(uses.map((use) => [ink(use), use])),
      table(["CPU", "", ...uses.map((use) => `>${use}`), ">switches"], rows, (row) => [
        trackLink(app, app.trace.trackOfCpu(row.cpu), `CPU ${row.cpu}`),
        stack(
          uses.map((use) => [ink(use), row[use]]),
          summary.duration,
        ),
        ...uses.map((use) => share(row[use], summary.duration)),
        count(row.switches),
      ]),
    )
  );
}

function tasks(app: App, summary: Summary, moments?: Moments): Child {
  const { trace } = app;
  const isVcpu = (row: { kind: string }): number => Number(row.kind === "vcpu");
  const rows = summary.vcpus
    .filter((row) => row.running + row.runnable > 0 || isVcpu(row))
    .sort((a, b) => isVcpu(b) - isVcpu(a) || (isVcpu(a) ? 0 : b.running - a.running));
  const states = STATES.filter((state) => rows.some((row) => row[state] > 0));
  const title = rows.every(isVcpu) ? "vCPUs" : rows.some(isVcpu) ? "vCPUs and threads" : "Threads";
  const key = legend(states.filter((state) => state !== "running").map((state) => [state, state]));
  return (
    rows.length > 0 &&
    card(
      "tasks",
      title,
      key,
      table(
        ["task", "", ">running", ">runnable", ">blocked", ">wake-up p99", ">max"],
        rows,
        (row) => {
          const [track, wake] = [trace.trackCalled(row.label), row.wake_latency];
          const worst = moments?.waits.find(
            (it) =>
              it.duration === wake.max && trace.labelOf(trace.trackOfTask(it.task)) === row.label,
          );
          const time = (ticks: number): string => (wake.count ? trace.clock.duration(ticks) : "–");
          return [
            trackLink(app, track, row.label),
            stack(
              states.map((state) => [state === "running" ? trace.inkOf(track) : state, row[state]]),
              summary.duration,
            ),
            ...[row.running, row.runnable, row.blocked].map((ticks) =>
              share(ticks, summary.duration),
            ),
            time(wake.p99),
            worst
              ? link(time(wake.max), "Show this wait", () => showMoment(app, worst, "task"))
              : time(wake.max),
          ];
        },
      ),
    )
  );
}

interface Handled {
  id: string;
  title: string;
  heading: string;
  ink: Ink;
  on: "task" | "cpu";
  rows: CallRow[];
  longest: Record<string, Moment> | undefined;
}

function handled(app: App, { id, title, heading, ink, on, rows, longest = {} }: Handled): Child {
  const isTimed = rows.some((row) => row.total !== null);
  const size = (row: CallRow): number => (isTimed ? (row.total ?? 0) : row.count);
  const most = rows.reduce((most, row) => Math.max(most, size(row)), 0);
  const time = (ticks: number | null): string =>
    ticks === null ? "–" : app.trace.clock.duration(ticks);
  const total = h(
    "span",
    { class: "aside" },
    `${count(rows.reduce((sum, row) => sum + row.count, 0))} in all`,
  );
  return (
    rows.length > 0 &&
    card(
      id,
      title,
      total,
      table(
        [heading, "", ">count", ...(isTimed ? [">total", ">p50", ">p99", ">max"] : [])],
        rows,
        (row) => {
          const name = row.name === "no reason logged" ? "" : row.name;
          const moment = Object.hasOwn(longest, name) ? longest[name] : undefined;
          const leads = (text: string): Child =>
            moment
              ? link(text, `Show the ${row.max === null ? "first" : "longest"}`, () =>
                  showMoment(app, moment, on),
                )
              : text;
          const times = isTimed
            ? [time(row.total), time(row.p50), time(row.p99), leads(time(row.max))]
            : [];
          return [leads(row.name), stack([[ink, size(row)]], most), count(row.count), ...times];
        },
      ),
    )
  );
}

export function timeCards(app: App, summary: Summary, moments?: Moments): Child[] {
  return [cpus(app, summary), tasks(app, summary, moments)];
}

export function handlerCards(app: App, summary: Summary, moments?: Moments): Child[] {
  const untimed = { total: null, p50: null, p99: null, max: null };
  const virtual = summary.virtual_interrupts.map(({ name, injected, taken, latency }) => ({
    ...(latency.count ? latency : untimed),
    name,
    count: Math.max(injected, taken),
  }));
  const exits = summary.exits.map((row) => ({ ...row, name: row.reason }));
  const all: Handled[] = [
    {
      id: "exits",
      title: "Exits by reason",
      heading: "reason",
      ink: "hypervisor",
      on: "cpu",
      rows: exits,
      longest: moments?.exits,
    },
    {
      id: "calls",
      title: "Calls",
      heading: "call",
      ink: "call",
      on: "task",
      rows: summary.calls,
      longest: moments?.calls,
    },
    {
      id: "interrupts",
      title: "Interrupts",
      heading: "interrupt",
      ink: "interrupt",
      on: "cpu",
      rows: summary.interrupts,
      longest: moments?.interrupts,
    },
    {
      id: "virtual",
      title: "Virtual interrupts, until delivered",
      heading: "interrupt",
      ink: "interrupt",
      on: "task",
      rows: virtual,
      longest: moments?.virtual_interrupts,
    },
  ];
  return all.map((one) => handled(app, one));
}
