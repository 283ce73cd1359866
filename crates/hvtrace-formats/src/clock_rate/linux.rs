//! Linux's events that tell a duration in nanoseconds.

use std::collections::HashMap;

use hvtrace_model::{Event, Source, Ticks};

use super::{Probe, Stopwatch, Timed};

const THREAD: &str = "common_pid";

pub(super) fn stopwatches(source: &Source) -> Vec<Box<dyn Stopwatch>> {
    [timers(source), halts(source), run_times(source)].into_iter().flatten().collect()
}

/// An expiring timer logs the time on its own clock. Clocks differ, so each timer is taken alone.
struct Timers {
    timer: Probe,
    now: Probe,
    first_expiries: HashMap<u64, Timed>,
}

fn timers(source: &Source) -> Option<Box<dyn Stopwatch>> {
    Some(Box::new(Timers {
        timer: Probe::new(source, "hrtimer_expire_entry", "hrtimer")?,
        now: Probe::new(source, "hrtimer_expire_entry", "now")?,
        first_expiries: HashMap::new(),
    }))
}

impl Stopwatch for Timers {
    fn event(&self) -> &'static str {
        "hrtimer_expire_entry"
    }

    fn see(&mut self, _: usize, event: &Event<'_>) -> Option<Timed> {
        let now = Timed { ticks: event.time, ns: self.now.read(event)? };
        let first = self.first_expiries.entry(self.timer.read(event)?).or_insert(now);
        Some(Timed {
            ticks: now.ticks.checked_sub(first.ticks)?,
            ns: now.ns.checked_sub(first.ns)?,
        })
    }

    /// A timer's clock goes on whatever is lost.
    fn forget(&mut self) {}
}

/// A vCPU logs how long it halted, which began just after its last exit.
struct Halts {
    exiting: Probe,
    waking: Probe,
    halted_ns: Probe,
    last_exits: HashMap<u64, Ticks>,
}

fn halts(source: &Source) -> Option<Box<dyn Stopwatch>> {
    Some(Box::new(Halts {
        exiting: Probe::new(source, "kvm_exit", THREAD)?,
        waking: Probe::new(source, "kvm_vcpu_wakeup", THREAD)?,
        halted_ns: Probe::new(source, "kvm_vcpu_wakeup", "ns")?,
        last_exits: HashMap::new(),
    }))
}

impl Stopwatch for Halts {
    fn event(&self) -> &'static str {
        "kvm_vcpu_wakeup"
    }

    fn see(&mut self, _: usize, event: &Event<'_>) -> Option<Timed> {
        if let Some(thread) = self.exiting.read(event) {
            self.last_exits.insert(thread, event.time);
        }
        let exit = self.last_exits.remove(&self.waking.read(event)?)?;
        Some(Timed { ticks: event.time.checked_sub(exit)?, ns: self.halted_ns.read(event)? })
    }

    fn forget(&mut self) {
        self.last_exits.clear();
    }
}

/// The scheduler logs how long a thread has run since it last logged that.
struct RunTimes {
    charged: Probe,
    ran_ns: Probe,
    leaving: Probe,
    last_charges: HashMap<u64, Ticks>,
}

fn run_times(source: &Source) -> Option<Box<dyn Stopwatch>> {
    Some(Box::new(RunTimes {
        charged: Probe::new(source, "sched_stat_runtime", "pid")?,
        ran_ns: Probe::new(source, "sched_stat_runtime", "runtime")?,
        leaving: Probe::new(source, "sched_switch", "prev_pid")?,
        last_charges: HashMap::new(),
    }))
}

impl Stopwatch for RunTimes {
    fn event(&self) -> &'static str {
        "sched_stat_runtime"
    }

    fn see(&mut self, _: usize, event: &Event<'_>) -> Option<Timed> {
        if let Some(thread) = self.leaving.read(event) {
            self.last_charges.remove(&thread);
        }
        let last = self.last_charges.insert(self.charged.read(event)?, event.time)?;
        Some(Timed { ticks: event.time.checked_sub(last)?, ns: self.ran_ns.read(event)? })
    }

    fn forget(&mut self) {
        self.last_charges.clear();
    }
}
