// The tables of a summary, for the whole trace or for a range.

import type { App } from "../app";
import { type Child, h } from "../dom";
import { count, share } from "../format";
import { reveal } from "../navigate";
import type { Pick } from "../state";
import type { Ink } from "../theme";
import { IN_HYPERVISOR, IN_VMM, STATES } from "../trace";
import type { DelayKind, Handled, Moment, Moments, Statistics, TaskTime } from "../types";
import { card, legend, link, stack, table, trackLink } from "../widgets";

const CPU_USES = ["guest", "hypervisor", "host", "idle", "unknown"] as const;
const USE_INKS = {
  guest: "guest",
  hypervisor: "hypervisor",
  host: "host0",
  idle: "idle",
  unknown: "unknown",
};

/** The first tracks are the lanes, so a moment's lane is a track too. */
export function pickOfDelay({ trace }: App, moment: Moment, delay: DelayKind): Pick {
  const { start, end, duration, lane } = moment;
  const task = trace.trackOfTask(moment.task);
  // An exit that left its CPU spans other tasks' time there.
  const isOnOneCpu = delay === "long_exit" && duration === end - start;
  const track = (isOnOneCpu ? lane : task) ?? task ?? lane ?? 0;
  return { track, start, end, task, own: duration, delay };
}

function cpusCard(app: App, { cpus, duration }: Statistics): Child {
  if (cpus.length === 0) return null;
  const uses = CPU_USES.filter((use) => cpus.some((row) => row[use] > 0));
  return card(
    "cpus",
    "Where the time went",
    legend(uses.map((use) => [USE_INKS[use], use])),
    table(["CPU", "", ...uses.map((use) => `>${use}`), ">switches"], cpus, (row) => [
      trackLink(app, app.trace.trackOfCpu(row.cpu)),
      stack(
        uses.map((use) => [USE_INKS[use], row[use]]),
        duration,
      ),
      ...uses.map((use) => share(row[use], duration)),
      count(row.switches),
    ]),
  );
}

function wakeCells(app: App, { task, wake_latency: wake }: TaskTime, moments?: Moments): Child[] {
  const { trace } = app;
  if (!wake) return ["–", "–"];
  const max = trace.clock.duration(wake.max);
  const worst = moments?.waits.find(
    (wait) => wait.duration === wake.max && trace.trackOfTask(wait.task) === task.track,
  );
  return [
    trace.clock.duration(wake.p99),
    worst
      ? link(max, "Show this wait", () => reveal(app, pickOfDelay(app, worst, "wake_latency")), max)
      : max,
  ];
}

function tasksCard(app: App, { tasks, duration }: Statistics, moments?: Moments): Child {
  if (tasks.length === 0) return null;
  const vcpus = tasks.filter((row) => row.is_vcpu);
  const threads = tasks.filter((row) => !row.is_vcpu).sort((a, b) => b.running - a.running);
  const states = STATES.filter((state) => tasks.some((row) => row[state] > 0));
  const title = threads.length === 0 ? "vCPUs" : vcpus.length > 0 ? "vCPUs and threads" : "Threads";
  const headings = ["task", "", ">running", ">runnable", ">blocked", ">wake-up p99", ">max"];
  return card(
    "tasks",
    title,
    legend(states.filter((state) => state !== "running").map((state) => [state, state])),
    table(headings, [...vcpus, ...threads], (row) => {
      const ink = app.trace.inkOf(row.task.track ?? undefined);
      return [
        trackLink(app, row.task.track, row.task.label),
        stack(
          states.map((state) => [state === "running" ? ink : state, row[state]]),
          duration,
        ),
        ...[row.running, row.runnable, row.blocked].map((ticks) => share(ticks, duration)),
        ...wakeCells(app, row, moments),
      ];
    }),
  );
}

/** Exits, calls or interrupts. */
interface Handlers {
  id: string;
  title: string;
  heading: string;
  ink: Ink;
  rows: Handled[];
  /** The longest of a name, where that is known. */
  longest: (name: string) => Pick | undefined;
  longestInVmm?: (name: string) => Pick | undefined;
}

/** Text that leads to the longest case. */
function leading(app: App, text: string, pick: Pick | undefined, isTimed: boolean): Child {
  if (!pick) return text;
  if (!isTimed) return link(text, "Show the first", () => reveal(app, pick));
  const figure = app.trace.clock.duration(pick.own ?? 0);
  return link(text, `Show the longest, of ${figure}`, () => reveal(app, pick), figure);
}

function handlersCard(app: App, handlers: Handlers): Child {
  const { id, title, heading, ink, rows } = handlers;
  if (rows.length === 0) return null;
  const { clock } = app.trace;
  const isTimed = rows.some((row) => row.times !== null);
  const hasVmm = rows.some((row) => row.in_vmm > 0);
  const sizes = rows.map((row) => (isTimed ? (row.times?.total ?? 0) + row.in_vmm : row.count));
  const greatest = sizes.reduce((a, b) => Math.max(a, b));

  const headings = [heading, "", ">count"];
  if (isTimed) headings.push(hasVmm ? ">in the hypervisor" : ">total", ">p50", ">p99", ">max");
  if (hasVmm) headings.push(">in the VMM");
  const all = count(rows.reduce((sum, row) => sum + row.count, 0));
  const order =
    id === "virtual" || !isTimed ? "count" : hasVmm ? "time in hypervisor and VMM" : "total time";
  return card(
    id,
    title,
    h("span", { class: "aside" }, `${all} in all, by ${order}`),
    table(headings, rows, ({ name, count: number, times, in_vmm }) => {
      const longest = handlers.longest(name);
      const cells = [
        leading(app, name, longest, times !== null),
        stack(
          [
            [ink, isTimed ? (times?.total ?? 0) : number],
            ["vmm", in_vmm],
          ],
          greatest,
        ),
        count(number),
      ];
      if (times) {
        cells.push(...[times.total, times.p50, times.p99].map((ticks) => clock.duration(ticks)));
        cells.push(leading(app, clock.duration(times.max), longest, true));
      } else if (isTimed) {
        cells.push("–", "–", "–", "–");
      }
      if (hasVmm)
        cells.push(
          in_vmm ? leading(app, clock.duration(in_vmm), handlers.longestInVmm?.(name), true) : "–",
        );
      return cells;
    }),
  );
}

/** Looks names up among `moments`, and makes a selection of what it finds. */
function lookUp(
  moments: Moments["exits"] | undefined,
  toPick: (moment: Moment, name: string) => Pick,
): (name: string) => Pick | undefined {
  return (name) => {
    const moment = moments && Object.hasOwn(moments, name) ? moments[name] : undefined;
    return moment && toPick(moment, name);
  };
}

function pickOfExit(app: App, moment: Moment, name: string, where: number): Pick {
  const { track, start, end, task, own } = pickOfDelay(app, moment, "long_exit");
  return {
    track,
    start,
    end,
    task,
    own,
    kind: "exits",
    key: (app.trace.keyOfName(name) << 2) | where,
  };
}

function pickOfHandler(
  { trace }: App,
  moment: Moment,
  name: string,
  kind: "calls" | "interrupts",
): Pick {
  const { start, end, duration, lane } = moment;
  const track = trace.trackOfTask(moment.task) ?? lane ?? 0;
  return { track, start, end, kind, key: trace.keyOfName(name), own: duration };
}

export function timeCards(app: App, summary: Statistics, moments?: Moments): Child[] {
  return [cpusCard(app, summary), tasksCard(app, summary, moments)];
}

export function handlerCards(app: App, summary: Statistics, moments?: Moments): Child[] {
  const all: Handlers[] = [
    {
      id: "exits",
      title: "Exits by reason",
      heading: "reason",
      ink: "hypervisor",
      rows: summary.exits,
      longest: lookUp(moments?.exits, (moment, name) =>
        pickOfExit(app, moment, name, IN_HYPERVISOR),
      ),
      longestInVmm: lookUp(moments?.exits_in_vmm, (moment, name) =>
        pickOfExit(app, moment, name, IN_VMM),
      ),
    },
    {
      id: "calls",
      title: "Calls",
      heading: "call",
      ink: "call",
      rows: summary.calls,
      longest: lookUp(moments?.calls, (moment, name) => pickOfHandler(app, moment, name, "calls")),
    },
    {
      id: "interrupts",
      title: "Interrupts",
      heading: "interrupt",
      ink: "interrupt",
      rows: summary.interrupts,
      longest: lookUp(moments?.interrupts, (moment, name) =>
        pickOfHandler(app, moment, name, "interrupts"),
      ),
    },
    {
      id: "virtual",
      title: "Virtual interrupts, until delivered",
      heading: "interrupt",
      ink: "interrupt",
      rows: summary.virtual_interrupts,
      longest: lookUp(moments?.virtual_interrupts, (moment) =>
        pickOfDelay(app, moment, "interrupt_latency"),
      ),
    },
  ];
  return all.map((handlers) => handlersCard(app, handlers));
}
