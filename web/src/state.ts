// All that the user has chosen. It lives in the address, so that a view can be shared.

import { NOUNS, type Trace } from "./trace";
import { FILTERS, type Filters, type LayerKind, type Range } from "./types";

export const PANES = ["overview", "timeline", "boot"] as const;
export const DOCKS = ["details", "events", "profile"] as const;
/** The fewest ticks that the timeline shows. */
export const NARROWEST = 10;

/** One thing on the timeline. */
export interface Pick {
  track: number;
  start: number;
  end: number;
  /** Without a kind, it is a moment that the overview or the table of events led to. */
  kind?: LayerKind;
  key?: number;
  /** The track of the task whose delay it may be. */
  task?: number;
}

export interface State {
  pane: (typeof PANES)[number];
  dock: (typeof DOCKS)[number];
  view: Range;
  range: Range | null;
  pick: Pick | null;
  filters: Filters;
  /** Only tracks with this in their name are shown. */
  find: string;
  /** The groups that are not as they start: folded, or unfolded. */
  toggled: number[];
  scroll: number;
  arrows: boolean;
}

type Listener = (changed: Partial<State>) => void;

export class Store {
  state: State;
  private readonly listeners: Listener[] = [];
  private timer = 0;

  constructor(private readonly trace: Trace) {
    this.state = this.read();
    window.addEventListener("popstate", () => {
      clearTimeout(this.timer);
      this.tell((this.state = this.read()));
    });
  }

  /** Calls `listener` now, and whenever one of `keys` is set. */
  watch(keys: (keyof State)[], listener: Listener): void {
    this.listeners.push((changed) => keys.some((key) => key in changed) && listener(changed));
    listener(this.state);
  }

  set(changed: Partial<State>): void {
    if (changed.view) changed = { ...changed, view: this.fit(changed.view) };
    this.state = { ...this.state, ...changed };
    // Browsers refuse to rewrite the address at every frame.
    clearTimeout(this.timer);
    this.timer = window.setTimeout(() => history.replaceState(null, "", this.address()), 120);
    this.tell(changed);
  }

  /** As `set`, but the browser's Back button undoes it. */
  go(changed: Partial<State>): void {
    history.replaceState(null, "", this.address());
    history.pushState(null, "", this.address());
    this.set(changed);
  }

  /** Shows a moment in the middle of the timeline. */
  reveal(pick: Pick): void {
    const whole = this.trace.bounds.until - this.trace.bounds.from;
    const margin = pick.end - pick.start || whole / 20_000;
    const view = { from: pick.start - margin, until: pick.end + margin };
    this.go({ pane: "timeline", dock: "details", find: "", range: null, view, pick });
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

  address(): string {
    const { pane, dock, view, range, pick, filters, find, toggled, scroll, arrows } = this.state;
    const span = ({ from, until }: Range): string => `${Math.round(from)}_${Math.round(until)}`;
    const parts = {
      pane,
      view: span(view) === span(this.trace.bounds) ? "" : span(view),
      range: range ? span(range) : "",
      pick: pick
        ? [pick.track, pick.start, pick.end, pick.kind, pick.key, pick.task].join("_")
        : "",
      dock: dock === "details" ? "" : dock,
      ...filters,
      find,
      toggled: toggled.join("_"),
      scroll: scroll ? String(Math.round(scroll)) : "",
      arrows: arrows ? "" : "off",
    };
    return `#${new URLSearchParams(Object.entries(parts).filter(([, value]) => value))}`;
  }

  /** Whatever makes no sense in the address is left out. */
  private read(): State {
    const parameters = new URLSearchParams(location.hash.slice(1));
    const text = (name: string): string => parameters.get(name) ?? "";
    const numbers = (name: string): (number | undefined)[] =>
      text(name)
        .split("_")
        .map((part) => (/^-?\d{1,19}$/.test(part) ? Number(part) : undefined));
    const span = (name: string): Range | null => {
      const [from = -1, until = -1] = numbers(name);
      return from >= 0 && from < until ? { from, until } : null;
    };
    const [track = -1, start = -1, end = -1, , key, task] = numbers("pick");
    const kind = Object.keys(NOUNS).find((kind) => kind === text("pick").split("_")[3]) as
      LayerKind | undefined;
    const isPick = track in this.trace.layout.tracks && start >= 0 && start <= end;
    return {
      pane: PANES.find((pane) => pane === text("pane")) ?? "overview",
      dock: DOCKS.find((dock) => dock === text("dock")) ?? "details",
      view: this.fit(span("view") ?? this.trace.bounds),
      range: span("range"),
      pick: isPick ? { track, start, end, kind, key, task } : null,
      filters: Object.fromEntries(FILTERS.map((name) => [name, text(name)])) as Filters,
      find: text("find"),
      toggled: numbers("toggled").filter((group) => group !== undefined),
      scroll: numbers("scroll")[0] ?? 0,
      arrows: text("arrows") !== "off",
    };
  }
}
