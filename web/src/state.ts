// All that the user has chosen. It lives in the address, so that a view can be shared.

import { asDelayKind } from "./looks";
import { NOUNS, type Trace } from "./trace";
import { type DelayKind, FILTERS, type Filters, type LayerKind, type Range } from "./types";

export const PANES = ["overview", "timeline", "boot"] as const;
export const DOCKS = ["details", "events", "profile"] as const;
/** The fewest ticks that the timeline shows. */
export const NARROWEST = 10;
/** Browsers refuse to rewrite the address at every frame, so it follows this much later. */
const ADDRESS_DELAY_MS = 120;

/** One thing on the timeline. */
export interface Pick {
  track: number;
  start: number;
  end: number;
  /** Without a kind, it is a delay or a moment that the overview or the table of events led to. */
  kind?: LayerKind;
  key?: number;
  /** The track of the task whose delay it may be. */
  task?: number;
  /** The ticks that count as its own, where that is not all: an exit may leave its CPU. */
  own?: number;
  /** For an arrow, the track that it leaves. */
  sender?: number;
  delay?: DelayKind;
}

export interface State {
  pane: (typeof PANES)[number];
  dock: (typeof DOCKS)[number];
  view: Range;
  range: Range | null;
  pick: Pick | null;
  /** The track that the keys work on. A new pick brings its own. */
  track: number | null;
  filters: Filters;
  /** Names with commas between. Only tracks that have one are shown. */
  find: string;
  /** The tracks that stay on top, in order. */
  pins: number[];
  /** If there are any, only these tracks are shown, in this order. */
  gathered: number[];
  /** The groups that are not as they start: folded, or unfolded. */
  toggled: number[];
  scroll: number;
  arrows: boolean;
}

type Listener = (changed: Partial<State>) => void;

/** Where a trace opens. With only checkpoints or only samples, its overview would be empty. */
export function home(trace: Trace): { pane: State["pane"]; dock: State["dock"] } {
  const { checkpoints, samples, layers, tasks } = trace.layout;
  const busy: LayerKind[] = ["exits", "links", "calls", "interrupts", "accesses"];
  if (samples && !busy.some((kind) => trace.has(kind)))
    return { pane: "timeline", dock: "profile" };
  // Without tasks, each CPU has a layer of holders that only says "unknown".
  const hasOnlyMarkers =
    tasks.length === 0 &&
    layers.every(
      ({ kind, peak }) => kind === "gaps" || kind === "holders" || (kind === "marks" && peak === 0),
    );
  return { pane: checkpoints && hasOnlyMarkers ? "boot" : "overview", dock: "details" };
}

function writeRange({ from, until }: Range): string {
  return `${Math.round(from)}_${Math.round(until)}`;
}

function writePick({ track, start, end, kind, key, task, own, sender, delay }: Pick): string {
  // Underscores separate the parts.
  const layer = kind?.replace("_", "-");
  return [track, start, end, layer, key, task, own, sender, delay].join("_").replace(/_+$/, "");
}

function readNumbers(text: string): (number | undefined)[] {
  return text.split("_").map((part) => (/^-?\d{1,19}$/.test(part) ? Number(part) : undefined));
}

function readRange(text: string): Range | null {
  const [from = -1, until = -1] = readNumbers(text);
  return from >= 0 && from < until ? { from, until } : null;
}

function readPick(text: string, trace: Trace): Pick | null {
  const [track = -1, start = -1, end = -1, , key, task, own, sender] = readNumbers(text);
  if (!(track in trace.layout.tracks) || start < 0 || start > end) return null;
  const parts = text.split("_");
  const kind = Object.keys(NOUNS).find((kind) => kind === parts[3]?.replace("-", "_")) as
    LayerKind | undefined;
  const delay = asDelayKind(parts.slice(8).join("_"));
  return { track, start, end, kind, key, task, own, sender, delay };
}

function readTracks(text: string, trace: Trace): number[] {
  return [...new Set(readNumbers(text))].filter((track) => trace.isDrawn(track));
}

export class Store {
  state: State;
  private readonly listeners: Listener[] = [];
  private timer = 0;

  constructor(private readonly trace: Trace) {
    this.state = this.read();
    window.addEventListener("popstate", () => {
      clearTimeout(this.timer);
      this.state = this.read();
      this.tell(this.state);
    });
  }

  /** Calls `listener` now, and whenever one of `keys` is set. */
  watch(keys: (keyof State)[], listener: Listener): void {
    this.listeners.push((changed) => keys.some((key) => key in changed) && listener(changed));
    listener(this.state);
  }

  set(changed: Partial<State>): void {
    if (changed.view) changed = { ...changed, view: this.fit(changed.view) };
    if (changed.pick) changed = { track: changed.pick.track, ...changed };
    this.state = { ...this.state, ...changed };
    clearTimeout(this.timer);
    this.timer = window.setTimeout(
      () => history.replaceState(null, "", this.address()),
      ADDRESS_DELAY_MS,
    );
    this.tell(changed);
  }

  /** As `set`, but the browser's Back button undoes it. */
  go(changed: Partial<State>): void {
    history.replaceState(null, "", this.address());
    history.pushState(null, "", this.address());
    this.set(changed);
  }

  private tell(changed: Partial<State>): void {
    this.listeners.forEach((listener) => listener(changed));
  }

  private fit({ from, until }: Range): Range {
    const bounds = this.trace.bounds;
    const width = Math.min(Math.max(until - from, NARROWEST), bounds.until - bounds.from);
    from = Math.max(bounds.from, Math.min((from + until - width) / 2, bounds.until - width));
    return { from, until: from + width };
  }

  private address(): string {
    const { state, trace } = this;
    const { view, range, pick, track } = state;
    const parts = {
      pane: state.pane,
      view: writeRange(view) === writeRange(trace.bounds) ? "" : writeRange(view),
      range: range ? writeRange(range) : "",
      pick: pick ? writePick(pick) : "",
      track: track === null || track === pick?.track ? "" : String(track),
      dock: state.dock === home(trace).dock ? "" : state.dock,
      ...state.filters,
      find: state.find,
      pins: state.pins.join("_"),
      gathered: state.gathered.join("_"),
      toggled: state.toggled.join("_"),
      scroll: state.scroll ? String(Math.round(state.scroll)) : "",
      arrows: state.arrows ? "" : "off",
    };
    return `#${new URLSearchParams(Object.entries(parts).filter(([, value]) => value))}`;
  }

  /** Whatever makes no sense in the address is left out. */
  private read(): State {
    const { trace } = this;
    const parameters = new URLSearchParams(location.hash.slice(1));
    const text = (name: string): string => parameters.get(name) ?? "";
    const pick = readPick(text("pick"), trace);
    return {
      pane: PANES.find((pane) => pane === text("pane")) ?? home(trace).pane,
      dock: DOCKS.find((dock) => dock === text("dock")) ?? home(trace).dock,
      view: this.fit(readRange(text("view")) ?? trace.bounds),
      range: readRange(text("range")),
      pick,
      track: readTracks(text("track"), trace)[0] ?? pick?.track ?? null,
      filters: Object.fromEntries(FILTERS.map((name) => [name, text(name)])) as Filters,
      find: text("find"),
      pins: readTracks(text("pins"), trace),
      gathered: readTracks(text("gathered"), trace),
      toggled: readNumbers(text("toggled")).filter((group) => group !== undefined),
      scroll: readNumbers(text("scroll"))[0] ?? 0,
      arrows: text("arrows") !== "off",
    };
  }
}
