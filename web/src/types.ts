// What the server sends. Times are ticks, and moments count from the trace's first event.

export type LayerKind =
  | "holders"
  | "states"
  | "exits"
  | "links"
  | "counter"
  | "interrupts"
  | "calls"
  | "marks"
  | "accesses"
  | "signals"
  | "transfers"
  | "gaps";

export interface Layer {
  kind: LayerKind;
  count: number;
  peak: number;
}

export interface Track {
  name: string;
  label: string;
  layers: number[];
  cpu: number | null;
  task: {
    kind: string;
    vm: number | null;
    vcpu: number;
    tid: number | null;
    since: number;
    running: number;
  } | null;
}

export interface Group {
  kind: "cpus" | "vm" | "devices" | "counters" | "process" | "threads";
  label: string;
  vm: number | null;
  tracks: number[];
}

export interface Layout {
  format: string;
  hz: number | null;
  first: string;
  duration: number;
  events: number;
  lost: number;
  gaps: number;
  checkpoints: boolean;
  groups: Group[];
  tracks: Track[];
  layers: Layer[];
  tasks: number[];
  names: string[];
  warnings: string[];
}

export interface Slice {
  spans: number[];
  bins: number[];
  crowded?: boolean;
}
export interface Range {
  from: number;
  until: number;
}
export interface Progress {
  title: string;
  events: number;
  indexed: boolean;
}

export interface Distribution {
  count: number;
  total: number;
  p50: number;
  p99: number;
  max: number;
}
export interface Caveat {
  kind: string;
  text: string;
}

export type CpuUse = "guest" | "hypervisor" | "host" | "idle" | "unknown";
export type RunState = "running" | "runnable" | "blocked" | "offline" | "unknown";

export type CpuRow = Record<CpuUse | "cpu" | "switches" | "interrupts", number> & {
  physical: boolean;
};
export type TaskRow = Record<RunState, number> & {
  label: string;
  kind: string;
  wake_latency: Distribution;
};

export interface CallRow {
  name: string;
  count: number;
  total: number | null;
  p50: number | null;
  p99: number | null;
  max: number | null;
}

export interface Counts {
  events: number;
  lost: number;
  gaps: number;
}

export interface Summary extends Counts {
  duration: number;
  cpus: CpuRow[];
  vcpus: TaskRow[];
  exits: (Distribution & { reason: string })[];
  calls: CallRow[];
  interrupts: CallRow[];
  virtual_interrupts: { name: string; injected: number; taken: number; latency: Distribution }[];
  caveats: Caveat[];
}

export interface Cause {
  kind: string;
  label: string | null;
  ticks: number;
  text: string;
  via: { label: string | null }[];
}

export interface Delay {
  kind: string;
  label: string | null;
  start: number;
  end: number;
  duration: number;
  cpu: number | null;
  alarm: boolean;
  text: string;
  causes: Cause[];
}

export interface Pattern {
  alarm: boolean;
  label: string | null;
  cpu: number | null;
  start: number | null;
  span: number | null;
  text: string;
}

export interface Findings {
  duration: number;
  threshold: number | null;
  alarms: number;
  delays: Delay[];
  patterns: Pattern[];
  main_cause: { label: string | null; cause: Cause } | null;
  ranking: { label: string | null; cause: Cause }[];
  kinds: (Distribution & { kind: string; alarms: number })[];
  caveats: Caveat[];
}

export interface Moment {
  start: number;
  end: number;
  duration: number;
  lane: number | null;
  task: number | null;
  count: number;
}
export type Bar = Moment & { low: number; high: number };

export type Moments = Record<
  "exits" | "calls" | "interrupts" | "virtual_interrupts",
  Record<string, Moment>
> & {
  histograms: Record<string, Bar[]>;
  waits: Moment[];
};

export interface EventRow {
  time: number;
  cpu: number;
  name: string;
  fields: [string, string][];
  gap?: boolean;
}
export interface EventPage {
  rows: EventRow[];
  more: boolean;
}

export const FILTERS = ["search", "event", "where", "cpu", "vm"] as const;
export type Filters = Record<(typeof FILTERS)[number], string>;

export interface Frame {
  name: string;
  kind: string;
  depth: number;
  own: number;
  total: number;
}
export interface Profile {
  basis: "samples" | "exits";
  samples: number;
  idle: number;
  unknown: number;
  total: number;
  unnamed: number;
  frames: Frame[];
}

export interface Step {
  stage: string;
  cpu: number;
  name: string;
  time: number;
  elapsed: number;
  took: number;
}
export interface Boot {
  duration: number;
  dropped: number;
  beyond_limit: number;
  steps: Step[];
}

/** The reports on the whole trace. */
export interface Reports {
  summary: Summary;
  why: Findings;
  moments: Moments;
  boot: Boot;
}
