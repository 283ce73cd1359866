// Finds out about the selection, for the timeline and for the details alike.

import type { App } from "./app";
import { rested } from "./dom";
import type { Pick } from "./state";
import { cpusOf, type Surroundings, surroundingsOf } from "./surroundings";
import { RUNNABLE, RUNNING, UNKNOWN_STATE } from "./trace";
import type { Caveat, Cause, CauseKind, Delay, Findings } from "./types";

/** The most delays that are shown for one selection. */
const MOST_DELAYS = 4;
/** A cause with a smaller share of a delay is listed, but is not on its path. */
const LEAST_ON_PATH = 0.02;
/** Causes that are drawn on the track of the CPU where they happen. */
const ON_THE_CPU: CauseKind[] = [
  "irq",
  "switch",
  "idle",
  "idle_exit",
  "exit",
  "user_space",
  "polling",
];

/** Some time of a task with its causes, whether or not `why` lists it as a delay. */
export type Loss = Omit<Delay, "kind">;

/** What `why` says of a selection. */
export interface Explanation {
  /** The selection's own first. An exit is followed by the waits within it. */
  delays: Delay[];
  /** If it lists none, as for a wait whose start the trace lacks: what it blames for the time. */
  loss?: Loss;
  /** Why some delays may be missing. */
  caveats: Caveat[];
}

export interface Inspection {
  pick: Pick;
  surroundings: Promise<Surroundings>;
  /** `null` if the selection is nothing that could be a delay. */
  explanation: Promise<Explanation | null>;
}

function mayBeDelay({ kind, key = 0, task }: Pick): boolean {
  if (kind === "states") return ![RUNNING, UNKNOWN_STATE].includes(key & 7);
  return kind === "exits" || task !== undefined;
}

export function isSleep({ kind, key = 0 }: Pick): boolean {
  return kind === "states" && (key & 7) !== RUNNABLE;
}

function isExact(delay: Delay, { start, end }: Pick): boolean {
  return delay.start === start && delay.end === end;
}

/** Whether a delay is of the sort that was selected. A halt's exit spans its sleep, but is none. */
function isOfKind(delay: Delay, pick: Pick): boolean {
  if (pick.delay) return delay.kind === pick.delay;
  if (pick.kind === undefined) return true;
  return (delay.kind === "long_exit") === (pick.kind === "exits");
}

function leftItsCpu(delay: Delay): boolean {
  return delay.duration < delay.end - delay.start;
}

/** The delay that was selected, or else those that it is a part of. */
function choose(all: Delay[], pick: Pick): Delay[] {
  const middle = (pick.start + pick.end) / 2;
  const candidates = all.filter((delay) => isOfKind(delay, pick));
  const exact = candidates.find((delay) => isExact(delay, pick));
  const chosen = exact
    ? [exact]
    : candidates.filter(({ start, end }) => start <= middle && middle <= end);
  const exit = chosen.find((delay) => delay.kind === "long_exit");
  const within = all.filter(
    (delay) =>
      exit &&
      !chosen.includes(delay) &&
      delay.start >= exit.start &&
      delay.end <= exit.end &&
      delay.kind !== "interrupt_latency" &&
      delay.kind !== "long_exit",
  );
  return [...chosen, ...within].slice(0, MOST_DELAYS);
}

/** The ranking of an answer about one selection holds that selection's causes. */
function lossIn({ trace }: App, { ranking }: Findings, pick: Pick): Loss | undefined {
  const rows = ranking.filter((row) => row.task.track === pick.task);
  const [first] = rows;
  if (!first || isSleep(pick) || pick.kind === "exits") return undefined;
  const { start, end } = pick;
  return {
    task: first.task,
    start,
    end,
    duration: end - start,
    cpu: null,
    alarm: false,
    text: `${first.task.label} waited ${trace.clock.duration(end - start)}`,
    causes: rows.map((row) => row.cause),
  };
}

async function explain(
  app: App,
  pick: Pick,
  task: number,
  signal: AbortSignal,
): Promise<Explanation> {
  const { source } = app;
  // A finding needs no second pass, but nothing is gained by waiting for the findings.
  const overview = await Promise.race([source.overview(), rested(signal)]);
  const known = choose(
    overview?.why.delays.filter((delay) => delay.task.track === task) ?? [],
    pick,
  );
  const [first] = known;
  if (source.exported || (first && isExact(first, pick) && !leftItsCpu(first))) {
    return { delays: known, caveats: [] };
  }
  await rested(signal);
  const kind = pick.delay === "long_exit" ? undefined : pick.delay;
  const answer = await source.explain(
    { track: task, start: pick.start, end: pick.end, kind },
    signal,
  );
  const delays = choose(answer.delays, pick);
  const loss = delays.length === 0 ? lossIn(app, answer, pick) : undefined;
  return { delays, loss, caveats: answer.caveats };
}

/** Whether a cause is drawn in a task's layer of conditions. */
export function isCondition({ kind }: Cause): boolean {
  return kind === "throttled" || kind === "paused" || kind === "memory";
}

/** The track on which a cause can be seen. */
export function trackOfCause({ trace }: App, cause: Cause, delay: Loss): number | undefined {
  const device = trace.trackOfDevice(cause.name);
  if ((cause.kind === "device" || cause.kind === "disk") && device !== undefined) return device;
  if (isCondition(cause)) return (cause.task ?? cause.via.at(-1) ?? delay.task).track ?? undefined;
  const isOther = cause.task !== null && cause.task.track !== delay.task.track;
  if (isOther) return cause.task?.track ?? undefined;
  const isOnCpu = ON_THE_CPU.includes(cause.kind);
  // What the host did to a guest's thread shows on the host's side of its CPU.
  const vcpu = trace.hostVcpuOf(trace.trackOfCpu(delay.cpu));
  if (vcpu !== undefined && !cause.in_guest) return vcpu;
  return isOnCpu && cause.via.length === 0
    ? trace.trackOfCpu(delay.cpu)
    : (cause.task?.track ?? undefined);
}

/** The tracks that a delay passes through: its task and CPU, that CPU's vCPU on the host, those it
 * waited for, their CPUs, and the causes. */
async function pathOf(app: App, delay: Loss): Promise<(number | null | undefined)[]> {
  const main = delay.causes.filter((cause) => cause.ticks >= delay.duration * LEAST_ON_PATH);
  const via = main.flatMap((cause) => cause.via.flatMap((party) => party.track ?? []));
  const causes = main.map((cause) => trackOfCause(app, cause, delay));
  const cpu = app.trace.trackOfCpu(delay.cpu);
  const vcpu = app.trace.hostVcpuOf(cpu);
  const helpers = vcpu === undefined ? via : [vcpu, ...via];
  // One that waits throughout has the CPU only at the end, so the search goes a tick further.
  const range = { from: delay.start, until: delay.end + 1 };
  const cpus = helpers.length > 0 ? await cpusOf(app, helpers, range) : [];
  return [delay.task.track, cpu, ...helpers, ...cpus, ...causes];
}

export class Inspector {
  current: Inspection | null = null;
  /** What is known so far of the current selection. */
  surroundings: Surroundings = { arrows: [] };
  /** The tracks that have a part in it, its own first. */
  path: number[] = [];
  /** Settles when all of that is known. */
  done: Promise<void> = Promise.resolve();
  isBusy = false;
  private running = new AbortController();
  private readonly listeners: (() => void)[] = [];

  constructor(private readonly app: App) {
    app.store.watch(["pick", "pane"], () => {
      const { pick, pane } = app.store.state;
      const shown = pane === "timeline" ? pick : null;
      if (JSON.stringify(shown) !== JSON.stringify(this.current?.pick ?? null)) this.start(shown);
    });
  }

  /** Calls `listener` whenever more is known. */
  onChange(listener: () => void): void {
    this.listeners.push(listener);
  }

  private start(pick: Pick | null): void {
    this.running.abort();
    this.running = new AbortController();
    this.surroundings = { arrows: [] };
    this.path = [];
    this.current = null;
    this.isBusy = pick !== null;
    if (!pick) return;

    const { signal } = this.running;
    const surroundings = surroundingsOf(this.app, pick);
    const explanation = surroundings.then(({ task }) =>
      task !== undefined && mayBeDelay(pick) ? explain(this.app, pick, task, signal) : null,
    );
    this.current = { pick, surroundings, explanation };
    this.done = this.follow(this.current, signal);
  }

  private async follow({ pick, ...coming }: Inspection, signal: AbortSignal): Promise<void> {
    // The details tell of a failure.
    const explained = coming.explanation.catch(() => null);
    const surroundings: Surroundings = await coming.surroundings.catch(() => ({ arrows: [] }));
    if (signal.aborted) return;
    this.surroundings = surroundings;
    this.listeners.forEach((listener) => listener());

    const { delays = [], loss } = (await explained) ?? {};
    const paths = (loss ? [loss] : delays).map((delay) => pathOf(this.app, delay).catch(() => []));
    const tracks = (await Promise.all(paths)).flat();
    if (signal.aborted) return;
    const { task, cpu, wake } = surroundings;
    // A waker ends a sleep, but has no part in the wait that follows.
    const waker = tracks.length === 0 ? wake?.sender : undefined;
    const all = [task, ...tracks, pick.track, pick.sender, cpu, waker];
    this.path = [...new Set(all)].filter((track) => this.app.trace.isDrawn(track));
    this.isBusy = false;
    this.listeners.forEach((listener) => listener());
  }
}
