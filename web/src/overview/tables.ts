// The tables of a summary, for the whole trace or for a range.

import { type App, showMoment } from "../app";
import { type Child, h } from "../dom";
import { count, share } from "../format";
import type { Ink } from "../theme";
import { STATES } from "../trace";
import type { CallRow, CpuUse, Moment, Moments, Summary } from "../types";
import { card, legend, link, stack, table, trackLink } from "../widgets";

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
