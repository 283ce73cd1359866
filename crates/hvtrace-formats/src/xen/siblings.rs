//! Finds the CPU that a vCPU starts to run on, under `sched-gran=core`.
//!
//! There, whichever thread of a core comes last switches both, and logs for both:
//!
//! ```text
//! CPU 3:  d1v0 leaves, d2v0 arrives,    d1v1 leaves, d2v1 arrives
//!         \______ on CPU 2 _______/     \______ on CPU 3 _______/
//! ```
//!
//! An idle vCPU has its CPU's number. A guest's even vCPUs take a core's first thread, and its odd
//! ones the second. No record says that core scheduling is on, so it is inferred.

use hvtrace_model::{Activities, Activity, TaskKey, Ticks};
use serde::{Deserialize, Serialize};

use super::source::IDLE_DOMAIN;

const THREADS_PER_CORE: u32 = 2;
/// The records of one switch are closer together than this, even under an emulator.
const ONE_SWITCH: Ticks = 1 << 18;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Siblings {
    schedules_cores: bool,
    /// The first CPU that this CPU's records named: itself, or else its sibling.
    named_cpu: Option<u32>,
    last_arrival: Option<(Ticks, TaskKey)>,
}

impl Siblings {
    pub fn reset(&mut self) {
        self.last_arrival = None;
    }

    /// A record speaks of the scheduling of `cpu`.
    #[inline(always)]
    pub fn see_cpu(&mut self, cpu: u32) {
        let first = *self.named_cpu.get_or_insert(cpu);
        self.schedules_cores |= first ^ cpu == 1;
    }

    /// Takes a vCPU that leaves a CPU.
    #[inline(always)]
    pub fn see_departure(&mut self, time: Ticks, task: TaskKey, out: &mut Activities) {
        let was_known = self.schedules_cores;
        self.see_task(task);
        if was_known {
            return;
        }
        let Some((arrived_at, arrived)) = self.last_arrival.take() else { return };
        // On one CPU, the vCPU that leaves is always the one that last arrived.
        if arrived != task && time.saturating_sub(arrived_at) < ONE_SWITCH {
            self.schedules_cores = true;
            // That one was taken to run on the CPU that logs.
            if let Some(cpu) = self.cpu_of(arrived) {
                out.push((time, Activity::RunsOn { task: arrived, cpu }));
            }
        }
    }

    /// Takes a vCPU that starts to run, and returns its CPU if that may not be the one that logs.
    #[inline(always)]
    pub fn see_arrival(&mut self, time: Ticks, task: TaskKey) -> Option<u32> {
        self.see_task(task);
        self.last_arrival = Some((time, task));
        if self.schedules_cores { self.cpu_of(task) } else { None }
    }

    #[inline(always)]
    fn see_task(&mut self, task: TaskKey) {
        if task.group() == Some(IDLE_DOMAIN) {
            self.see_cpu(task.id());
        }
    }

    fn cpu_of(&self, task: TaskKey) -> Option<u32> {
        let first_thread = self.named_cpu? / THREADS_PER_CORE * THREADS_PER_CORE;
        Some(first_thread + task.id() % THREADS_PER_CORE)
    }
}
