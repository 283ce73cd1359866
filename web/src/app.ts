// What every part of the page is given, and the ways from a figure to the timeline.

import type { Source } from "./source";
import type { Store } from "./state";
import type { Trace } from "./trace";
import type { Delay, Moment } from "./types";

export interface App {
  source: Source;
  trace: Trace;
  store: Store;
}

export function showDelay(
  { trace, store }: App,
  { label, start, end, duration, cpu, kind }: Delay,
): void {
  const task = trace.trackCalled(label, start);
  const isOnOneCpu = kind === "long_exit" && duration === end - start;
  const track = (isOnOneCpu ? trace.trackOfCpu(cpu) : task) ?? task ?? 0;
  store.reveal({ track, start, end, task });
}

/** Shows a moment on its task's track or on its CPU's; the first tracks are the lanes. */
export function showMoment(
  { trace, store }: App,
  { start, end, ...moment }: Moment,
  on: "task" | "cpu",
): void {
  const task = trace.trackOfTask(moment.task);
  store.reveal({
    track: (on === "task" ? task : moment.lane) ?? moment.lane ?? task ?? 0,
    start,
    end,
    task,
  });
}

export function showTrack({ trace, store }: App, track: number): void {
  const { from, until } = store.state.range ?? trace.bounds;
  store.go({
    pane: "timeline",
    find: "",
    view: { from, until },
    pick: { track, start: from, end: from },
  });
}
