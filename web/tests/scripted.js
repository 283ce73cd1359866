// Writes small traces whose every answer is known, as the text of Linux's tracefs.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { scratch } from "./support.js";

/** The ticks of a millisecond. */
export const MS = 1e6;
export const IDLE = { name: "<idle>", tid: 0, pid: "-------" };

export class Script {
  #lines = [];
  #running = new Map();

  #log(cpu, ms, event) {
    const { name, tid, pid } = this.#running.get(cpu) ?? IDLE;
    const place = `[${String(cpu).padStart(3, "0")}] d..2.`;
    const text = `${name}-${tid} (${pid}) ${place} ${(1 + ms / 1000).toFixed(6)}: ${event}`;
    this.#lines.push({ ms, text });
    return this;
  }

  /** The task that leaves the CPU is then in `state`: R waits for a CPU, and S sleeps. */
  switch(cpu, ms, state, next) {
    const last = this.#running.get(cpu) ?? IDLE;
    const name = (task) => (task === IDLE ? `swapper/${cpu}` : task.name);
    const from = `prev_comm=${name(last)} prev_pid=${last.tid} prev_prio=120 prev_state=${state}`;
    const to = `next_comm=${name(next)} next_pid=${next.tid} next_prio=120`;
    this.#log(cpu, ms, `sched_switch: ${from} ==> ${to}`);
    this.#running.set(cpu, next);
    return this;
  }

  wake(cpu, ms, { name, tid }, target) {
    return this.#log(
      cpu,
      ms,
      `sched_waking: comm=${name} pid=${tid} prio=120 target_cpu=00${target}`,
    );
  }

  enter(cpu, ms) {
    return this.#log(cpu, ms, "kvm_entry: vcpu 0, rip 0x1000");
  }

  exit(cpu, ms, reason) {
    const details = "rip 0x1000 info1 0x0 info2 0x0 intr_info 0x0 error_code 0x0";
    return this.#log(cpu, ms, `kvm_exit: vcpu 0 reason ${reason} ${details}`);
  }

  /** The CPU's next event ends the gap. */
  lose(cpu, ms, count) {
    this.#lines.push({ ms, text: `CPU:${cpu} [LOST ${count} EVENTS]` });
    return this;
  }

  write(file) {
    const lines = this.#lines.sort((a, b) => a.ms - b.ms).map((line) => line.text);
    writeFileSync(join(scratch, file), `# tracer: nop\n${lines.join("\n")}\n`);
    return join(scratch, file);
  }
}

/**
 * A vCPU sleeps until a thread on another CPU wakes it, and then waits for a hog.
 *
 *   ms     0    10 11           40 45     60   70          100
 *   CPU 0  | web  |         hog            |  web            |
 *   CPU 1  |        timer          |  idle     | 40 workers  |
 */
export function writeStall(file) {
  const [web, hog, timer] = ["web", "hog", "timer"].map((name, index) => {
    return { name, tid: 100 * (index + 1), pid: 100 * (index + 1) };
  });
  const script = new Script();
  script.switch(0, 0, "R", web).enter(0, 1).exit(0, 10, "hlt").switch(0, 11, "S", hog);
  script.switch(1, 0, "R", timer).wake(1, 40, web, 0).switch(1, 45, "S", IDLE);
  script.switch(0, 60, "S", web).enter(0, 61).exit(0, 100, "hlt");
  for (let n = 0; n < 40; n++) {
    script.switch(1, 70 + n / 2, "S", { name: "worker", tid: 400 + n, pid: 400 });
  }
  return script.write(file);
}
