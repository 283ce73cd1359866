// The colours of causes, and the names of the kinds of delay.

import type { Ink } from "./theme";
import type { Trace } from "./trace";
import type { Cause, CauseKind, DelayKind, Party } from "./types";

/** `null` stands for the colour of the task that ran. */
const CAUSE_INKS: Record<CauseKind, Ink | null> = {
  vcpu: null,
  thread: null,
  hypervisor: null,
  exit: null,
  user_space: null,
  polling: null,
  irq: "interrupt",
  device: "vmm",
  switch: "hypervisor",
  idle: "idle",
  idle_exit: "waking",
  blocked: "blocked",
  offline: "offline",
  throttled: "throttled",
  paused: "paused",
  disk: "disk",
  memory: "memory",
  kernel_wait: "kernel",
  unknown: "unknown",
};

/** Work for the delayed task itself. */
const OWN_INKS: Partial<Record<CauseKind, Ink>> = {
  exit: "hypervisor",
  user_space: "vmm",
  polling: "blocked",
};

const DELAY_TITLES: Record<DelayKind, string> = {
  wake_latency: "Wake-up to running",
  preempted: "Preempted",
  blocked_in_host: "Blocked in the host",
  interrupt_latency: "Interrupt to guest",
  long_exit: "Exit",
  message_round_trip: "Message round trip",
  lock_wait: "Lock wait",
  io_latency: "I/O",
  page_wait: "Waiting for a page",
  paused: "Paused",
  timer_latency: "Timer to running",
};

/** Another task's time has that task's colour, whether it ran or was worked for. */
export function causeInk(trace: Trace, cause: Cause, victim: Party): Ink {
  const own = cause.task?.label === victim.label ? OWN_INKS[cause.kind] : undefined;
  return CAUSE_INKS[cause.kind] ?? own ?? trace.inkOf(cause.task?.track ?? undefined);
}

export function delayTitle(kind: DelayKind): string {
  return DELAY_TITLES[kind];
}

export function asDelayKind(name: string): DelayKind | undefined {
  return Object.hasOwn(DELAY_TITLES, name) ? (name as DelayKind) : undefined;
}
