//! A name and a clause for each cause.

use hvtrace_engine::{CodeId, Evidence, Grounds, TaskId};
use hvtrace_model::{CodeClass, CpuQuota};

use super::phrases::Phrases;
use crate::figures::seconds;
use crate::why::cause::{Cause, MemoryWait};

impl Phrases<'_> {
    /// What scripts and tables call it.
    pub fn name(&self, cause: Cause) -> String {
        match cause {
            Cause::Task(task) | Cause::Worked(task) => self.machine.label(task),
            Cause::Exit(_, reason) => self.code_or(reason, "hypervisor work"),
            Cause::UserSpace(_, reason) => self.code_or(reason, "VMM work"),
            Cause::Device(_, device) => self.handlers.name(device).into(),
            Cause::Polling(_) => "halt polling".into(),
            Cause::Irq(code) | Cause::IdleExit(code) | Cause::Disk(code) => self.code(code),
            Cause::Switch => "context switches".into(),
            Cause::Idle => "idle CPU".into(),
            Cause::Asleep(_, on) => self.code_or(on, "asleep"),
            Cause::Offline(_) => "paused or not started".into(),
            Cause::AwaitedDevice(_, reason) => self.code_or(reason, "an exit"),
            Cause::HeldRequest(_) => "held by the VMM".into(),
            Cause::Throttled(_, hold) => self.limit_name(self.grounds(hold)),
            Cause::Paused(_, hold) => self.code_or(self.grounds(hold).detail, "paused"),
            Cause::Memory(_, MemoryWait::Fault, _) => "major fault".into(),
            Cause::Memory(_, MemoryWait::SwapIn, _) => "swap-in".into(),
            Cause::Memory(_, MemoryWait::Asynchronous, _) => "asynchronous fault".into(),
            Cause::Memory(_, MemoryWait::Reclaim, how) => self.code_or(how, "reclaim"),
            Cause::KernelWait { exit, function, .. } => {
                self.code_or(function.or(exit), "the kernel")
            }
            Cause::Unknown => "unknown".into(),
        }
    }

    /// What went on, as `victim` saw it. It can follow "while".
    pub fn clause(&self, cause: Cause, victim: TaskId, via: &[TaskId]) -> String {
        let name = self.name(cause);
        let is_own = cause.task() == Some(victim);
        let label = cause.task().map(|task| self.machine.label(task)).unwrap_or_default();
        let it = if is_own { "it" } else { &label };
        let its = if is_own { "its".into() } else { format!("{label}'s") };
        match cause {
            Cause::Task(_) if is_own => "it ran".into(),
            Cause::Task(task) if via.last() == Some(&task) => format!("{label} worked"),
            Cause::Task(task) => match self.real_time_rank(task) {
                Some(rank) => format!("{label} held the CPU ({rank})"),
                None => format!("{label} held the CPU"),
            },
            Cause::Exit(task, _) | Cause::UserSpace(task, _) if self.lacks_switches(task) => {
                format!("{it} was in {}, at work, asleep or waiting for a CPU", self.exits(cause))
            }
            Cause::Exit(_, None) => format!("the hypervisor worked for {it}"),
            Cause::Exit(..) if is_own => format!("its own {} were handled", self.exits(cause)),
            Cause::Exit(..) => format!("{its} {} were handled", self.exits(cause)),
            Cause::UserSpace(..) => format!("the VMM handled {its} {}", self.exits(cause)),
            Cause::Device(..) => format!("the device {name} handled {its} accesses"),
            Cause::Polling(_) => format!("{label} polled in a halt"),
            Cause::Irq(irq) if self.is_unnamed(irq) => format!("{name} was handled"),
            Cause::Irq(_) => format!("interrupt {name} was handled"),
            Cause::Switch => "the CPU switched tasks".into(),
            Cause::Idle => "the CPU was still idle".into(),
            Cause::IdleExit(_) => format!("the CPU woke from a deep sleep ({name})"),
            Cause::Asleep(_, None) => format!("{it} slept"),
            Cause::Asleep(..) => format!("{it} slept ({name})"),
            Cause::Offline(_) => format!("{it} was {name}"),
            Cause::AwaitedDevice(..) => {
                format!("{it} slept until its {} were answered", self.exits(cause))
            }
            Cause::Worked(_) => format!("{label} worked on its I/O"),
            Cause::HeldRequest(_) => format!("the VMM held the request back, and {label} slept"),
            Cause::Throttled(_, hold) => {
                format!("{it} was throttled by {}", self.limit(self.grounds(hold)))
            }
            Cause::Paused(_, hold) => format!("{it} was paused{}", self.pause(self.grounds(hold))),
            Cause::Disk(_) => format!("the host's disk {name} worked on its I/O"),
            Cause::Memory(_, wait, code) => {
                format!("{it} waited for memory ({})", self.memory(wait, code))
            }
            Cause::KernelWait { exit, function, .. } => {
                format!("{it} slept {}", self.in_kernel(exit, function))
            }
            Cause::Unknown => "the trace does not say what happened".into(),
        }
    }

    /// `io exits`, or `exits of reason 22`.
    fn exits(&self, cause: Cause) -> String {
        let (Cause::Exit(_, reason)
        | Cause::UserSpace(_, reason)
        | Cause::AwaitedDevice(_, reason)) = cause
        else {
            return "exits".into();
        };
        match reason {
            Some(reason) if self.is_unnamed(reason) => {
                format!("exits of reason {}", reason.code().value)
            }
            Some(reason) => format!("{} exits", self.code(reason)),
            None => "exits".into(),
        }
    }

    fn is_unnamed(&self, code: CodeId) -> bool {
        !self.machine.code_name(self.trace.sources(), code).is_label
    }

    fn limit_name(&self, grounds: Grounds) -> String {
        match grounds.control_group {
            Some(group) => self.machine.control_group(group).path.clone(),
            None if grounds.evidence == Evidence::RealTimeGaveWay => "real-time limit".into(),
            None => self.code_or(grounds.detail, "CPU quota"),
        }
    }

    /// `the CPU quota of cgroup /web (20.0 ms in every 100 ms)`.
    fn limit(&self, grounds: Grounds) -> String {
        let group = grounds.control_group.map(|group| self.machine.control_group(group));
        let mut limit = match (group, grounds.detail) {
            (Some(group), _) => {
                let amount = group.cpu_quota.as_ref().map(amount).unwrap_or_default();
                format!("the CPU quota of cgroup {}{amount}", group.path)
            }
            _ if grounds.evidence == Evidence::RealTimeGaveWay => {
                let quota =
                    self.trace.sources().iter().find_map(|source| source.real_time_quota.as_ref());
                format!("the limit on real-time tasks{}", quota.map(amount).unwrap_or_default())
            }
            (None, Some(detail)) => format!("its limit on CPU time ({})", self.code(detail)),
            (None, None) => "a CPU quota".into(),
        };
        if let Some(evidence) = evidence(grounds.evidence) {
            limit += &format!(" (inferred: {evidence})");
        }
        limit
    }

    /// ` by sh (thread 12), with SIGSTOP`.
    fn pause(&self, grounds: Grounds) -> String {
        if let Some(evidence) = evidence(grounds.evidence) {
            return format!(" by its VMM or a freezer (inferred: {evidence})");
        }
        let how = grounds.detail.map(|detail| self.code(detail));
        let group = grounds
            .control_group
            .map(|group| format!("on {}", self.machine.control_group(group).path));
        let how = [how, group].into_iter().flatten().collect::<Vec<_>>().join(" ");
        let by = grounds.by.map(|by| format!(" by {}", self.machine.label(by))).unwrap_or_default();
        match (how.is_empty(), by.is_empty()) {
            (true, _) => by,
            (false, true) => format!(" ({how})"),
            (false, false) => format!("{by}, with {how}"),
        }
    }

    fn memory(&self, wait: MemoryWait, code: Option<CodeId>) -> String {
        match (wait, code) {
            (MemoryWait::Fault, Some(function)) => {
                format!("a major fault, in {}", self.code(function))
            }
            (MemoryWait::Fault, None) => "a major fault, as from swap".into(),
            (MemoryWait::SwapIn, disk) => {
                format!("swap-in or a major fault, from disk {}", self.code_or(disk, "?"))
            }
            (MemoryWait::Asynchronous, _) => "an asynchronous fault, as from swap".into(),
            (MemoryWait::Reclaim, how) => self.code_or(how, "reclaim"),
        }
    }

    /// `in the kernel function mutex_owner, in its msr exits`.
    fn in_kernel(&self, exit: Option<CodeId>, function: Option<CodeId>) -> String {
        let place = match function {
            Some(penalty) if self.machine.class(Some(penalty)) == Some(CodeClass::SplitLock) => {
                "as the penalty for a split lock".into()
            }
            Some(function) => format!("in the kernel function {}", self.code(function)),
            None => "in the kernel".into(),
        };
        match exit {
            Some(exit) => format!("{place}, in an exit for {}", self.code(exit)),
            None => place,
        }
    }
}

/// ` (20.0 ms in every 100 ms)`.
fn amount(quota: &CpuQuota) -> String {
    let [quota, period] = [quota.quota_us, quota.period_us].map(|us| seconds(us as f64 / 1e6));
    format!(" ({quota} in every {period})")
}

/// What an inference rests on.
fn evidence(evidence: Evidence) -> Option<&'static str> {
    match evidence {
        Evidence::Measured => None,
        Evidence::GaveWayToIdle => Some("its CPU went idle while it was runnable"),
        Evidence::RealTimeGaveWay => Some("it gave way to a task that is not real-time"),
        Evidence::Rhythm | Evidence::Suspected(_) => Some("its waits end at a steady period"),
        Evidence::SleptAfterSignal => Some("a signal took it out of its guest, and it then slept"),
    }
}
