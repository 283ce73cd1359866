// The ways from a figure or a name to the timeline. The browser's Back button undoes each.

import type { App } from "./app";
import { findTracks } from "./find";
import { itemsIn, lengthOf, spansAt } from "./spans";
import type { Pick, State } from "./state";
import { RUNNABLE, RUNNING } from "./trace";
import type { Blame, Delay, LayerKind, Range, Wait } from "./types";

/** The layers that say most of what a track does. The first that it has is used. */
const MAIN_LAYERS: LayerKind[] = ["states", "holders", "accesses", "requests"];

/** What must change for a track to have a row. */
function uncover({ trace, store }: App, track: number): Partial<State> {
  const { find, gathered, pins } = store.state;
  if (pins.includes(track) || gathered.includes(track)) return {};
  if (gathered.length > 0) return { gathered: [...gathered, track] };
  return findTracks(trace, find)?.has(track) === false ? { find: "" } : {};
}

/** Selects something, and zooms to it. */
export function reveal(app: App, pick: Pick): void {
  const { trace, store } = app;
  const margin = lengthOf(pick) || (trace.bounds.until - trace.bounds.from) / 20_000;
  const view = { from: pick.start - margin, until: pick.end + margin };
  // The tracks that were gathered for one delay say nothing of another task's.
  const { gathered } = store.state;
  const isElsewhere = gathered.length > 0 && !gathered.includes(pick.track);
  const tracks = isElsewhere ? { gathered: [], find: "" } : uncover(app, pick.track);
  store.go({ pane: "timeline", dock: "details", range: null, view, pick, ...tracks });
}

/** Selects something without zooming. The view moves only if `time` is out of sight. */
export function select(app: App, pick: Pick, time = pick.start): void {
  const { from, until } = app.store.state.view;
  const half = (until - from) / 2;
  const view =
    time < from || time > until ? { from: time - half, until: time + half } : { from, until };
  app.store.go({ pane: "timeline", range: null, view, pick, ...uncover(app, pick.track) });
}

/** Selects a track as a whole. From the overview, it is shown over the whole trace. */
export function showTrack(app: App, track: number): void {
  const { pane, view } = app.store.state;
  app.store.go({
    pane: "timeline",
    dock: "details",
    view: pane === "timeline" ? view : app.trace.bounds,
    range: null,
    pick: null,
    track,
    ...uncover(app, track),
  });
}

export function showRange(app: App, range: Range, track: number): void {
  const margin = (range.until - range.from) / 2;
  const view = { from: range.from - margin, until: range.until + margin };
  app.store.go({
    pane: "timeline",
    dock: "details",
    view,
    range,
    pick: null,
    track,
    ...uncover(app, track),
  });
}

export function showDelay(app: App, { kind, task, start, end, duration, cpu }: Delay): void {
  const lane = app.trace.trackOfCpu(cpu);
  const isOnOneCpu = kind === "long_exit" && duration === end - start;
  const track = (isOnOneCpu ? lane : task.track) ?? task.track ?? lane ?? 0;
  reveal(app, { track, start, end, task: task.track ?? undefined, own: duration, delay: kind });
}

export function showWait(app: App, { track, start, end }: Wait): void {
  reveal(app, { track, start, end, kind: "states", key: RUNNABLE, task: track });
}

/** Shows the delay in which a task lost most to a cause, or else the interrupt. */
export async function showWorst(app: App, { task, cause, worst }: Blame): Promise<void> {
  if (!worst || task.track === null) return;
  if (cause.kind === "irq") {
    for (const { track, layer } of app.trace.layersOf("interrupts")) {
      const spans = await spansAt(app.source, layer, worst.start);
      const span = spans.find(({ start, end }) => start === worst.start && end === worst.end);
      if (span) return reveal(app, { ...span, track, kind: "interrupts" });
    }
  }
  reveal(app, { ...worst, track: task.track, task: task.track });
}

/** Shows the longest span of one of a track's layers. For states, that is the longest wait. */
export async function showLongest(app: App, track: number, kind: LayerKind): Promise<void> {
  const { trace, source } = app;
  const layer = trace.layerOf(track, kind);
  const whole = { from: trace.bounds.from, until: trace.bounds.until + 1 };
  const [items = []] = await itemsIn(source, layer === undefined ? [] : [layer], whole);
  const spans = items
    .map((item) => item.peak)
    .filter(({ key }) => kind !== "states" || (key & 7) === RUNNABLE);
  const [longest] = spans.sort((a, b) => lengthOf(b) - lengthOf(a));
  if (longest)
    reveal(app, { ...longest, track, kind, task: kind === "states" ? track : undefined });
  else showTrack(app, track);
}

/** Selects what a track was doing at some time: a task's state, or whoever held a CPU. */
export async function showTrackAt(app: App, track: number, time: number): Promise<void> {
  const { trace, source } = app;
  const kind = MAIN_LAYERS.find((kind) => trace.layerOf(track, kind) !== undefined);
  const spans = kind ? await spansAt(source, trace.layerOf(track, kind), time) : [];
  // Where one state ends and another begins, an arrow leaves or reaches the running one.
  const running = spans.find(({ key }) => kind === "states" && (key & 7) === RUNNING);
  const span = running ?? spans.at(-1);
  const task = kind === "states" && !running ? track : undefined;
  select(app, span ? { ...span, track, kind, task } : { track, start: time, end: time }, time);
}

/** Selects what a track did for longest in some time. For a task, running comes first. */
export async function showTrackDuring(
  app: App,
  track: number,
  during: { start: number; end: number },
  preferred?: LayerKind,
): Promise<void> {
  const { trace, source } = app;
  const kinds = preferred ? [preferred, ...MAIN_LAYERS] : MAIN_LAYERS;
  const kind = kinds.find((kind) => trace.layerOf(track, kind) !== undefined);
  const layer = kind && trace.layerOf(track, kind);
  const range = { from: during.start, until: during.end };
  const [items = []] = await itemsIn(source, layer === undefined ? [] : [layer], range, 4096);
  const spans = items.map((item) => {
    const overlap = Math.min(item.peak.end, during.end) - Math.max(item.peak.start, during.start);
    const isRunning = kind === "states" && (item.peak.key & 7) === RUNNING;
    return { span: item.peak, overlap, isRunning };
  });
  const [best] = spans
    .filter(({ overlap }) => overlap > 0)
    .sort((a, b) => Number(b.isRunning) - Number(a.isRunning) || b.overlap - a.overlap);
  if (!best) return showTrackAt(app, track, during.start);
  const task = kind === "conditions" || (kind === "states" && !best.isRunning) ? track : undefined;
  select(app, { ...best.span, track, kind, task }, Math.max(best.span.start, during.start));
}
