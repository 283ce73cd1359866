//! What to ask, and which tasks and moments that takes.

use std::collections::BTreeSet;

use hvtrace_engine::{Delay, DelayKind, Machine, Period, TaskId};
use hvtrace_model::{Selector, TaskKind, Ticks, Trace};

/// The least delay that is an alarm, unless the caller sets another.
pub const DEFAULT_THRESHOLD: std::time::Duration = std::time::Duration::from_millis(5);

/// What to ask.
#[derive(Clone, Debug)]
pub struct Question {
    /// Which tasks, CPUs and times to report on.
    pub selector: Selector,
    /// Only this vCPU or thread number.
    pub vcpu: Option<u32>,
    /// Only delays that span this moment.
    pub at: Option<Ticks>,
    /// Only these kinds; all, if it is empty.
    pub kinds: Vec<DelayKind>,
    /// How many delays to explain.
    pub worst: usize,
    /// The least delay that is an alarm. `None` is [`DEFAULT_THRESHOLD`], if the trace has a rate.
    pub threshold: Option<Ticks>,
    /// The least share of the time, from 0 to 1, that a pattern must cost to be an alarm.
    pub pattern_share: f64,
    /// Whether to find the worst case of each row of the ranking, which takes time and memory.
    pub worst_cases: bool,
    /// Whether to fill [`super::Report::vms`].
    pub vm_totals: bool,
}

impl Default for Question {
    fn default() -> Self {
        Self {
            selector: Selector::default(),
            vcpu: None,
            at: None,
            kinds: Vec::new(),
            worst: 10,
            threshold: None,
            pattern_share: 0.05,
            worst_cases: false,
            vm_totals: false,
        }
    }
}

impl Question {
    /// Whether it is about this task, by what is known of that so far.
    #[inline]
    pub(super) fn chooses(&self, machine: &Machine, id: TaskId) -> bool {
        let task = machine.task(machine.resolve(id));
        task.kind != TaskKind::Idle
            && self.vcpu.is_none_or(|number| task.is_numbered(number))
            && machine.is_in(id, &self.selector.vms)
    }

    /// Whether later events could still show that it is about this task. A thread may turn out to
    /// be a vCPU, or to belong to a VM.
    pub(super) fn may_come_to_choose(&self, machine: &Machine, id: TaskId) -> bool {
        let is_placed = machine.owner(id).is_some();
        !machine.is_idle(id)
            && !machine.is_vcpu(id)
            && (!is_placed || machine.is_in(id, &self.selector.vms))
    }

    #[inline]
    pub(super) fn asks_about(&self, delay: &Delay) -> bool {
        self.kinds.is_empty() || self.kinds.iter().any(|kind| kind.includes(delay))
    }

    /// Whether it takes every exit in its window, and needs no more of a short one than its time.
    #[inline]
    pub(super) fn only_counts_short_exits(&self) -> bool {
        self.at.is_none() && self.kinds.is_empty() && !self.worst_cases && !self.vm_totals
    }

    /// Every delay that it is about has time in this period, or ends at its start.
    pub(super) fn period(&self) -> Period {
        match self.at {
            Some(at) => (at..at.saturating_add(1)).into(),
            None => self.selector.window.into(),
        }
    }

    /// Whether it is about every moment on every lane.
    pub(super) fn takes_all_time(&self) -> bool {
        self.period() == Period::ALWAYS && self.selector.cpus.is_all()
    }

    pub(super) fn is_narrowed(&self) -> bool {
        self.at.is_some()
            || !self.kinds.is_empty()
            || self.vcpu.is_some()
            || !self.selector.is_all()
    }

    /// Says why the choice of a vCPU or a moment left no delay.
    pub(super) fn note_empty_choice(&self, trace: &Trace, machine: &Machine) {
        let in_vms = machine.tasks().filter(|&(id, _)| machine.is_in(id, &self.selector.vms));
        let tasks: Vec<_> =
            in_vms.map(|(_, task)| task).filter(|it| it.kind != TaskKind::Idle).collect();
        if let Some(number) = self.vcpu
            && !tasks.iter().any(|task| task.is_numbered(number))
        {
            let vcpus = tasks.iter().filter(|task| task.kind == TaskKind::Vcpu);
            let numbers: BTreeSet<_> = vcpus.filter_map(|task| task.number()).collect();
            let known = match (numbers.first(), numbers.last()) {
                (Some(first), Some(last)) if first < last => {
                    format!("vCPUs go from {first} to {last}")
                }
                (Some(only), _) => format!("there is only vCPU {only}"),
                _ => "`hvtrace summary` lists the threads".into(),
            };
            let note = || format!("--vcpu {number} selects nothing; {known}");
            trace.diagnostics.note("no_such_vcpu", note);
        } else if let Some(at) = self.at {
            let reason = if (machine.start().ticks()..=machine.now().ticks()).contains(&at) {
                "no delay spans that moment; look around it with --from and --until"
            } else {
                "it is outside the trace; write 1.5s to count from the first event"
            };
            trace.diagnostics.note("nothing_at", || format!("--at selects nothing: {reason}"));
        }
    }
}
