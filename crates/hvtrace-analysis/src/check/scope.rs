//! What a rule is about, and whether the trace has it.

use std::collections::{BTreeMap, BTreeSet};

use hvtrace_engine::{Audience, DelayKind, Duration, Machine, Proviso, TaskId, Usage};
use hvtrace_model::{
    CodeClass, ConditionKind, RunState, Selector, Topic, Trace, VmSelector, glob_matches,
};

use super::evidence::{Evidence, Seen, Sort, Times, Watch};
use super::rules::Rule;

/// Of one task's or CPU's time in the window.
#[derive(Clone, Copy, Default)]
pub(super) struct Portion {
    pub known: Duration,
    pub measured: Duration,
}

/// The delays that a rule is about.
#[derive(Default)]
pub(super) struct Delays {
    pub proven: Seen,
    /// Exits in which the guest may have slept, so that their durations are upper bounds.
    pub unproven: Seen,
    /// Halts that the trace cannot time. They count, but take no time.
    pub untimed: u64,
}

impl Delays {
    pub fn count(&self) -> u64 {
        self.proven.all.count() + self.unproven.all.count() + self.untimed
    }
}

fn known(times: &Times) -> Duration {
    times[..RunState::Unknown as usize].iter().copied().sum()
}

/// The evidence, as one rule sees it.
pub(super) struct Scope<'a> {
    trace: &'a Trace,
    selector: &'a Selector,
    machine: &'a Machine,
    evidence: &'a Evidence,
    rule: &'a Rule,
    watch: &'a Watch,
    audience: Audience,
}

impl<'a> Scope<'a> {
    pub fn new(
        trace: &'a Trace,
        selector: &'a Selector,
        machine: &'a Machine,
        evidence: &'a Evidence,
        rule: &'a Rule,
        watch: &'a Watch,
    ) -> Self {
        let scope =
            Self { trace, selector, machine, evidence, rule, watch, audience: Audience::default() };
        Self { audience: Audience::new(machine, |task| scope.chooses(task)), ..scope }
    }

    /// Whether the rule's keys and the filter take a task.
    fn chooses(&self, id: TaskId) -> bool {
        let task = self.machine.task(self.machine.resolve(id));
        !self.machine.is_idle(id)
            && self.machine.is_in(id, &self.rule.vm)
            && self.machine.is_in(id, &self.selector.vms)
            && self.rule.vcpu.is_none_or(|number| task.is_numbered(number))
    }

    fn counts_delays_of(&self, id: TaskId, kind: DelayKind) -> bool {
        self.chooses(id) && self.audience.counts(self.machine, id, kind)
    }

    /// A share is of the time of the vCPUs that a rule takes, or else of its threads. A pause counts
    /// for just those.
    pub fn counts_time_of(&self, id: TaskId) -> bool {
        self.machine.task(id).key.is_some() && self.counts_delays_of(id, DelayKind::Paused)
    }

    fn names_tasks(&self) -> bool {
        !self.rule.vm.is_all() || !self.selector.vms.is_all() || self.rule.vcpu.is_some()
    }

    pub fn takes_lane(&self, lane: Option<usize>) -> bool {
        lane.is_none_or(|lane| self.watch.lanes[lane])
    }

    /// Whether the trace has any of the CPUs, and any of the tasks, that the rule names.
    pub fn has_subject(&self) -> bool {
        self.watch.lanes.contains(&true)
            && (!self.names_tasks() || self.machine.tasks().any(|(id, _)| self.chooses(id)))
    }

    /// The items of the rule's `vm` and of the filter that fit nothing.
    pub fn absent_vms(&self) -> Vec<String> {
        let is_absent =
            |vm: VmSelector| !self.machine.tasks().any(|(id, _)| self.machine.is_in(id, &vm));
        let items = format!("{},{}", self.rule.vm, self.selector.vms);
        items.split(',').filter(|item| item.parse().is_ok_and(is_absent)).map(Into::into).collect()
    }

    pub fn delays(&self) -> Delays {
        let mut delays = Delays::default();
        let Some(kind) = self.watch.kind else { return delays };
        for (&(task, code, proviso), seen) in &self.watch.seen {
            let name = || Some(self.machine.code_name(self.trace.sources(), code?).name);
            let has_reason = |glob| name().is_some_and(|name| glob_matches(glob, name));
            if !self.counts_delays_of(task, kind)
                || !self.rule.reason.as_ref().is_none_or(|glob| has_reason(glob))
            {
                continue;
            }
            match proviso.filter(|_| !self.machine.upholds(task, proviso)) {
                None => delays.proven.merge(seen),
                Some(Proviso::HaltsShown) => delays.untimed += seen.all.count(),
                Some(Proviso::RequestShown) => {}
                Some(Proviso::CpusTraced) if kind != DelayKind::LongExit => {}
                Some(Proviso::SleepsShown | Proviso::CpusTraced) => delays.unproven.merge(seen),
            }
        }
        delays
    }

    /// For each task that was on the rule's CPUs, its time in `state` there.
    pub fn state_portions(&self, state: RunState) -> Vec<Portion> {
        self.task_portions(|times| times[state as usize]).into_values().collect()
    }

    /// As [`Scope::state_portions`], for the time in a condition, on whichever CPU.
    pub fn condition_portions(&self, wanted: ConditionKind) -> Vec<Portion> {
        let mut portions = self.task_portions(|_| Duration::ZERO);
        for (&(task, kind, grounds), &time) in &self.evidence.conditions {
            if let Some(portion) = portions.get_mut(&task).filter(|it| !it.known.is_zero())
                && kind == wanted
                && self.machine.confirm(task, grounds).is_some()
            {
                portion.measured += time;
            }
        }
        portions.into_values().collect()
    }

    fn task_portions(&self, measure: impl Fn(&Times) -> Duration) -> BTreeMap<TaskId, Portion> {
        let takes_all_lanes = !self.watch.lanes.contains(&false);
        let mut portions = BTreeMap::<TaskId, Portion>::new();
        let mut were_there = BTreeSet::new();
        for (&(id, lane), times) in
            self.evidence.states.iter().filter(|((id, _), _)| self.counts_time_of(*id))
        {
            if takes_all_lanes
                || (lane.is_some() && self.takes_lane(lane) && !known(times).is_zero())
            {
                were_there.insert(id);
            }
            let portion = portions.entry(id).or_default();
            if !self.machine.is_partly_seen(id) {
                portion.known += known(times);
                if self.takes_lane(lane) {
                    portion.measured += measure(times);
                }
            }
        }
        portions.retain(|id, _| were_there.contains(id));
        portions
    }

    /// For each of the rule's CPUs, the time that the rule's tasks spent there on `usage`.
    pub fn cpu_portions(&self, usage: Usage) -> Vec<Portion> {
        let takes_any_task = usage == Usage::Idle || !self.names_tasks();
        let mut portions = vec![Portion::default(); self.watch.lanes.len()];
        for (&(lane, task), times) in &self.evidence.usage {
            portions[lane].known += known(times);
            if takes_any_task || task.is_some_and(|task| self.chooses(task)) {
                portions[lane].measured += times[usage as usize];
            }
        }
        let mut of_cpus = Vec::new();
        for (index, lane) in self.trace.lanes().into_iter().enumerate() {
            // A guest's CPUs are time of the host's, which must not count twice.
            let is_hosts = self.machine.system_of_lane(index).host().is_none();
            if self.watch.lanes[index]
                && is_hosts
                && (lane.physical || !portions[index].known.is_zero())
            {
                of_cpus.push(portions[index]);
            }
        }
        of_cpus
    }

    /// Whether the trace would show a delay that fits the rule, had there been one. If not, the
    /// events may be switched off, or the rule may name the wrong VM or reason.
    pub fn would_show(&self, kind: DelayKind) -> bool {
        let are_logged = match kind {
            DelayKind::Preempted | DelayKind::Paused => true,
            DelayKind::BlockedInHost | DelayKind::PageWait => {
                self.has_own(DelayKind::LongExit, kind)
            }
            DelayKind::LockWait => {
                let mut classes =
                    self.trace.sources().iter().flat_map(|source| source.classes.values());
                classes.any(|&class| class == CodeClass::LockWait)
            }
            DelayKind::WakeLatency | DelayKind::MessageRoundTrip => {
                self.sorts(kind).next().is_some()
            }
            DelayKind::IoLatency | DelayKind::TimerLatency => self.machine.records(kind.topic()),
            // These may be logged for some VMs only.
            DelayKind::LongExit | DelayKind::InterruptLatency => false,
        };
        (self.has_own(kind, kind) || (are_logged && self.are_scheduled(kind)))
            && self.rule.reason.as_ref().is_none_or(|glob| self.is_a_reason(glob, kind))
    }

    fn sorts(&self, kind: DelayKind) -> impl Iterator<Item = &Sort> {
        self.evidence.sorts.iter().filter(move |sort| sort.kind == kind)
    }

    /// Whether the tasks that count for `kind` have had a delay of the kind `had`.
    fn has_own(&self, had: DelayKind, kind: DelayKind) -> bool {
        self.sorts(had).any(|sort| self.is_own(sort.task, sort.lane, kind))
    }

    fn is_own(&self, task: TaskId, lane: Option<usize>, kind: DelayKind) -> bool {
        self.counts_delays_of(task, kind)
            && self.takes_lane(lane)
            && !(kind.is_wait_for_cpu() && self.machine.is_partly_seen(task))
    }

    fn are_scheduled(&self, kind: DelayKind) -> bool {
        self.machine.records(Topic::Scheduling)
            && self.evidence.states.iter().any(|(&(task, lane), times)| {
                lane.is_some() && !known(times).is_zero() && self.is_own(task, lane, kind)
            })
    }

    /// Whether a pattern fits any label of the numberings that delays of this kind use.
    fn is_a_reason(&self, glob: &str, kind: DelayKind) -> bool {
        let is_in_exit = matches!(kind, DelayKind::BlockedInHost | DelayKind::PageWait);
        let exits = self.sorts(DelayKind::LongExit).filter(|_| is_in_exit);
        let codes = self.sorts(kind).chain(exits).filter_map(|sort| sort.code);
        let nouns: BTreeSet<_> =
            codes.map(|code| self.machine.code_name(self.trace.sources(), code).kind).collect();
        let sets = self.trace.sources().iter().flat_map(|source| &source.code_sets);
        let mut labels =
            sets.filter(|set| nouns.contains(&set.name)).flat_map(|set| set.labels.values());
        labels.any(|label| glob_matches(glob, label))
    }
}
