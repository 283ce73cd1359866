// The layout, and what the keys of its spans mean.

import { Clock, count } from "./format";
import { HOST_INKS, type Ink, tint, VM_INKS } from "./theme";
import type { Condition, LayerKind, Layout, Range } from "./types";

export const STATES = ["running", "runnable", "blocked", "offline", "unknown"] as const;
export const [RUNNING, RUNNABLE, BLOCKED, OFFLINE, UNKNOWN_STATE] = [0, 1, 2, 3, 4];
const [UNKNOWN_HOLDER, SWITCHING, FIRST_TASK] = [0, 1, 2];
const IDLE_TASK = -1;
/** Where an exit's time went: the low bits of its key. */
export const [IN_HYPERVISOR, IN_VMM] = [0, 1];

/** In the order of the low bits of their keys. */
export const CONDITIONS: Record<Condition, { name: string; ink: Ink }> = {
  throttled: { name: "throttled", ink: "throttled" },
  paused: { name: "paused", ink: "paused" },
  waiting_for_page: { name: "waiting for a page", ink: "memory" },
  reclaiming: { name: "reclaiming memory", ink: "memory" },
};
/** Set in the key of a condition that no event showed. */
export const INFERRED = 4;

export const NOUNS: Record<LayerKind, string> = {
  holders: "time slice",
  states: "state change",
  exits: "exit",
  links: "arrow",
  sent: "arrow",
  conditions: "hold-up",
  requests: "request",
  idle_states: "sleep",
  counter: "reading",
  interrupts: "interrupt",
  calls: "call",
  marks: "mark",
  accesses: "operation",
  signals: "interrupt",
  transfers: "transfer",
  gaps: "gap",
};

export class Trace {
  readonly clock: Clock;
  /** The part that can be shown. */
  readonly bounds: Range;
  readonly groupInks: Ink[];
  /** The group of each track. */
  readonly groupOf: number[] = [];

  constructor(
    readonly title: string,
    readonly layout: Layout,
    exported: Range | null,
  ) {
    this.clock = new Clock(layout.hz);
    const { from, until } = exported ?? { from: 0, until: layout.duration };
    this.bounds = { from, until: Math.max(until, from + 1) };
    // Beside VMs, the host's processes are muted.
    const hasVms = layout.groups.some((group) => group.kind === "vm");
    let [vivid, muted] = [0, 0];
    this.groupInks = layout.groups.map(({ kind, tracks }, index) => {
      tracks.forEach((track) => (this.groupOf[track] = index));
      if (kind === "vm" || (kind === "process" && !hasVms)) return `vm${vivid++ % VM_INKS}`;
      return kind === "process" || kind === "threads" ? `host${muted++ % HOST_INKS}` : "faint";
    });
    // A guest has its VM's colour.
    layout.groups.forEach(({ kind, tracks: [cpu] }, index) => {
      if (kind === "guest") this.groupInks[index] = this.inkOf(this.hostVcpuOf(cpu));
    });
  }

  has(kind: LayerKind): boolean {
    return this.layout.layers.some((layer) => layer.kind === kind);
  }

  /** The first layer of one kind on a track. */
  layerOf(track: number | undefined, kind: LayerKind): number | undefined {
    const layers = this.layout.tracks[track ?? -1]?.layers;
    return layers?.find((layer) => this.layout.layers[layer]?.kind === kind);
  }

  /** That layer of every track that has one. */
  layersOf(kind: LayerKind): { track: number; layer: number }[] {
    return this.layout.tracks.flatMap((_, track) => {
      const layer = this.layerOf(track, kind);
      return layer === undefined ? [] : [{ track, layer }];
    });
  }

  /** Whether the timeline has a row for it. */
  isDrawn(track: number | null | undefined): track is number {
    return this.groupOf[track ?? -1] !== undefined;
  }

  /** An emulated device, or a disk of the host. */
  trackOfDevice(name: string): number | undefined {
    const groups = this.layout.groups.filter(({ kind }) => kind === "devices" || kind === "disks");
    return groups.flatMap((group) => group.tracks).find((track) => this.labelOf(track) === name);
  }

  /** For the track of a guest's CPU, that of the host's task which it is. */
  hostVcpuOf(cpu: number | undefined): number | undefined {
    return this.layout.tracks[cpu ?? -1]?.host_vcpu ?? undefined;
  }

  isInGuest(track: number | undefined): boolean {
    return this.layout.groups[this.groupOf[track ?? -1] ?? -1]?.kind === "guest";
  }

  /** The key that spans have for a name. */
  keyOfName(name: string): number {
    return Math.max(0, this.layout.names.indexOf(name));
  }

  trackOfCpu(cpu: number | null): number | undefined {
    const track = this.layout.tracks.findIndex((track) => cpu !== null && track.cpu === cpu);
    return track < 0 ? undefined : track;
  }

  trackOfTask(task: number | null): number | undefined {
    const track = this.layout.tasks[task ?? -1] ?? -1;
    return track < 0 ? undefined : track;
  }

  trackOfHolder(key: number): number | undefined {
    return this.trackOfTask(key - FIRST_TASK);
  }

  labelOf(track: number | undefined): string {
    return this.layout.tracks[track ?? -1]?.label ?? "";
  }

  /** A guest's threads have lighter tints of their VM's colour, so that neighbours differ. */
  inkOf(track: number | undefined): Ink {
    const ink = this.groupInks[this.groupOf[track ?? -1] ?? -1] ?? "host0";
    return track !== undefined && this.isInGuest(track) ? tint(ink, track) : ink;
  }

  /** The colour of a span on `track`. */
  ink(kind: LayerKind, key: number, track: number): Ink {
    switch (kind) {
      case "holders":
        if (key === UNKNOWN_HOLDER) return "unknown";
        if (key === SWITCHING || this.layout.tasks[key - FIRST_TASK] === IDLE_TASK)
          return "hypervisor";
        return this.inkOf(this.trackOfHolder(key));
      case "states":
        return (key & 7) === RUNNING ? this.inkOf(track) : (STATES[key & 7] ?? "unknown");
      case "exits":
        return ["hypervisor", "vmm", "blocked"][key & 3] ?? "hypervisor";
      case "interrupts":
      case "signals":
        return "interrupt";
      case "conditions":
        return Object.values(CONDITIONS)[key & 3]?.ink ?? "unknown";
      case "requests":
        return "disk";
      case "idle_states":
        return "waking";
      case "accesses":
        return "vmm";
      case "gaps":
        return "lost";
      case "marks":
        return `host${key % HOST_INKS}`;
      default:
        return "call";
    }
  }

  /** What to call a span. */
  name(kind: LayerKind, key: number): string {
    const named = (index: number): string => this.layout.names[index] ?? "";
    switch (kind) {
      case "holders":
        if (key < FIRST_TASK) return key === SWITCHING ? "context switch" : "unknown";
        if (this.layout.tasks[key - FIRST_TASK] === IDLE_TASK) return "hypervisor, while idle";
        return this.labelOf(this.trackOfHolder(key)) || "an unidentified task";
      case "states": {
        const [state, why] = [STATES[key & 7] ?? "unknown", named(key >> 3)];
        return why && why.toLowerCase() !== state ? `${state}: ${why}` : state;
      }
      case "exits":
        return (
          (named(key >> 2) || "hypervisor work") + (["", " (VMM)", " (polling)"][key & 3] ?? "")
        );
      case "conditions": {
        const parts = [Object.values(CONDITIONS)[key & 3]?.name, named(key >> 3)];
        return parts.filter(Boolean).join(": ") + (key & INFERRED ? " (inferred)" : "");
      }
      case "requests":
        return `request to ${named(key)}`;
      case "counter":
        return count(key);
      case "gaps":
        return "events missing";
      default:
        return named(key);
    }
  }
}
