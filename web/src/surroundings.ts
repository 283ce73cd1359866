// What the index tells about a selection at once: its task, its CPU, its arrows and its waker.

import type { App } from "./app";
import { type Arrow, arrowOf, arrowOfPick, WAKE } from "./arrows";
import { type Item, itemsIn, type Span, spansAt } from "./spans";
import type { Pick } from "./state";
import { RUNNABLE, RUNNING } from "./trace";
import type { Range } from "./types";

/** A selection is searched in this many columns, which is finer than any screen. */
const COLUMNS = 4096;

export interface Surroundings {
  /** The track of the task whose time it is. */
  task?: number;
  /** The track of the CPU that the task ran on, or got after its wait. */
  cpu?: number;
  /** The arrows that leave or reach the selection. */
  arrows: Arrow[];
  /** The wake-up that ended this sleep, or began this wait or this run. */
  wake?: Arrow;
  /** The interrupt that was being handled where no task woke it. */
  wakingInterrupt?: Span;
}

/** The keys in an item of holders, each with its ticks inside `range`. */
function holdersOf(item: Item, range: Range): [key: number, ticks: number][] {
  const overlap = Math.min(item.end, range.until) - Math.max(item.start, range.from);
  if (overlap <= 0) return [];
  if (item.count === 1) return [[item.peak.key, overlap]];
  return item.shares.map(([key, ticks]) => [key, (ticks * overlap) / (item.end - item.start)]);
}

/** The tracks of the CPUs that any of `tasks` held in `range`. */
export async function cpusOf(
  { trace, source }: App,
  tasks: number[],
  range: Range,
): Promise<number[]> {
  const cpus = trace.layersOf("holders");
  const items = await itemsIn(
    source,
    cpus.map((cpu) => cpu.layer),
    range,
    8,
  );
  const held = cpus.filter((_, index) =>
    items[index]
      ?.flatMap((item) => holdersOf(item, range))
      .some(([key]) => tasks.includes(trace.trackOfHolder(key) ?? -1)),
  );
  return held.map((cpu) => cpu.track);
}

/** Who held a CPU in `range`, by their keys, and for how long. The longest comes first. */
export async function holdersIn(
  { trace, source }: App,
  cpu: number,
  range: Range,
): Promise<[key: number, ticks: number][]> {
  const layer = trace.layerOf(cpu, "holders");
  const [items = []] = await itemsIn(source, layer === undefined ? [] : [layer], range, COLUMNS);
  const sums = new Map<number, number>();
  for (const [key, ticks] of items.flatMap((item) => holdersOf(item, range))) {
    sums.set(key, (sums.get(key) ?? 0) + ticks);
  }
  return [...sums].sort((a, b) => b[1] - a[1]);
}

/** A task's states within a selection. Of those too short to tell apart, only the longest wait. */
export async function statesIn(
  { trace, source }: App,
  task: number,
  { start, end }: { start: number; end: number },
): Promise<Span[]> {
  const layer = trace.layerOf(task, "states");
  const range = { from: start, until: end };
  const [items = []] = await itemsIn(source, layer === undefined ? [] : [layer], range, COLUMNS);
  return items.map((item) => item.peak).filter((span) => span.end > start && span.start < end);
}

async function arrowsOn({ trace, source }: App, track: number, range: Range): Promise<Arrow[]> {
  const found = (["links", "sent"] as const).map(async (kind) => {
    const layer = trace.layerOf(track, kind);
    const [items = []] = await itemsIn(source, layer === undefined ? [] : [layer], range);
    return items.map((item) => arrowOf(trace, kind, track, item.peak));
  });
  return (await Promise.all(found)).flat();
}

async function findArrows(app: App, pick: Pick): Promise<Arrow[]> {
  const picked = arrowOfPick(pick);
  if (picked) return [picked];
  const { track, start, end } = pick;
  let arrows = await arrowsOn(app, track, { from: start, until: end + 1 });
  if (arrows.length === 0) {
    // The server sends none if there are hundreds. Those at the two ends matter most.
    const ends = [start, end].map((from) => arrowsOn(app, track, { from, until: from + 1 }));
    arrows = (await Promise.all(ends)).flat();
  }
  // An arrow that left earlier, and only arrives meanwhile, is not the selection's.
  return arrows.filter((arrow) => arrow.target === track || arrow.start >= start);
}

async function findTask({ trace, source }: App, pick: Pick): Promise<number | undefined> {
  if (pick.task !== undefined) return pick.task;
  if (pick.kind === "holders") return trace.trackOfHolder(pick.key ?? 0);
  if (pick.kind !== "exits") return trace.layout.tracks[pick.track]?.task ? pick.track : undefined;
  const holders = await spansAt(source, trace.layerOf(pick.track, "holders"), pick.start);
  const holder = holders.find((span) => span.end >= pick.end);
  return holder && trace.trackOfHolder(holder.key);
}

async function findCpu(app: App, pick: Pick): Promise<number | undefined> {
  if (pick.kind !== "states" && pick.kind !== undefined) return undefined;
  const spans = await spansAt(app.source, app.trace.layerOf(pick.track, "states"), pick.end);
  const own = spans.find(({ start, end }) => start === pick.start && end === pick.end);
  const state = own && own.key & 7;
  const run = state === RUNNABLE ? spans.find(({ start }) => start === pick.end) : own;
  if (!run || (run.key & 7) !== RUNNING) return undefined;
  const [cpu] = await cpusOf(app, [pick.track], { from: run.start, until: run.end });
  return cpu;
}

/** A wake-up's arrow starts where the sleep ends and the wait starts, and ends where the run starts. */
function findWake({ track, start, end, kind, key = 0 }: Pick, arrows: Arrow[]): Arrow | undefined {
  const wakes = arrows.filter((arrow) => arrow.kind === WAKE && arrow.target === track);
  const ofWait = wakes.find((arrow) => arrow.start === start && arrow.end === end);
  if (kind !== "states" || (key & 7) === RUNNABLE) return ofWait;
  if ((key & 7) === RUNNING) return wakes.find((arrow) => arrow.end === start);
  return wakes.find((arrow) => arrow.start === end);
}

export async function surroundingsOf(app: App, pick: Pick): Promise<Surroundings> {
  const [task, cpu, arrows] = await Promise.all([
    findTask(app, pick),
    findCpu(app, pick),
    findArrows(app, pick),
  ]);
  const wake = findWake(pick, arrows);
  const handlers = app.trace.layerOf(wake?.sender, "interrupts");
  const interrupts = wake ? await spansAt(app.source, handlers, wake.start) : [];
  // Handlers nest, and the innermost began last.
  return { task, cpu, arrows, wake, wakingInterrupt: interrupts.at(-1) };
}
