//! What a rule is about, and whether the trace has it.

use std::collections::{BTreeMap, BTreeSet};

use hvtrace_model::{RunState, TaskKind, Ticks, VmSelector, glob_matches};

use super::Rule;
use super::evidence::Watch;
use super::judge::Judge;
use crate::DelayKind;
use hvtrace_engine::{TaskId, Usage};

/// Of one task's or CPU's time in the window.
#[derive(Clone, Copy, Default)]
pub(super) struct Portion {
    pub known: Ticks,
    pub measured: Ticks,
}

/// Both `RunState` and `Usage` have unknown time last.
fn known(row: &[Ticks; 5]) -> Ticks {
    row[..RunState::Unknown as usize].iter().sum()
}

impl Judge<'_> {
    fn selects(&self, rule: &Rule, id: TaskId) -> Option<TaskKind> {
        let task = self.machine.task(self.machine.resolve(id));
        let is_numbered = |number| task.is_numbered(number);
        let in_vm = self.machine.is_in(id, &rule.vm) && self.machine.is_in(id, &self.selector.vms);
        (task.kind != TaskKind::Idle && in_vm && rule.vcpu.is_none_or(is_numbered))
            .then_some(task.kind)
    }

    fn names_tasks(&self, rule: &Rule) -> bool {
        !rule.vm.is_all() || !self.selector.vms.is_all() || rule.vcpu.is_some()
    }

    /// Whether the trace has any of the CPUs, and any of the tasks, that a rule names.
    pub fn has_subject(&self, rule: &Rule, watch: &Watch) -> bool {
        let any_task = || self.machine.tasks().any(|(id, _)| self.selects(rule, id).is_some());
        watch.lanes.contains(&true) && (!self.names_tasks(rule) || any_task())
    }

    /// The items of the rule's `vm` and of `--vm` that fit nothing.
    pub fn absent_vms(&self, rule: &Rule) -> Vec<String> {
        let is_absent =
            |vm: VmSelector| !self.machine.tasks().any(|(id, _)| self.machine.is_in(id, &vm));
        let items = format!("{},{}", rule.vm, self.selector.vms);
        items.split(',').filter(|item| item.parse().is_ok_and(is_absent)).map(Into::into).collect()
    }

    /// Which tasks a rule is about: the vCPUs that it selects, or else the threads.
    pub fn task_test(&self, rule: &Rule) -> impl Fn(TaskId) -> bool {
        let selects = move |id| self.selects(rule, id);
        let of_threads =
            rule.require.measure.delay_kind().is_some_and(DelayKind::is_between_threads);
        let vcpus_only =
            !of_threads && self.machine.tasks().any(|(id, _)| selects(id) == Some(TaskKind::Vcpu));
        move |id| selects(id).is_some_and(|kind| !vcpus_only || kind == TaskKind::Vcpu)
    }

    /// For each task that was on the rule's CPUs, its time in `state` there.
    pub fn state_portions(&self, rule: &Rule, watch: &Watch, state: RunState) -> Vec<Portion> {
        let (wanted, all_lanes) = (self.task_test(rule), !watch.lanes.contains(&false));
        let mut tasks = BTreeMap::<TaskId, (bool, Portion)>::new();
        for (&(id, lane), states) in &self.evidence.states {
            if self.machine.task(id).key.is_some() && wanted(id) {
                let (was_there, portion) = tasks.entry(id).or_default();
                *was_there |=
                    all_lanes || (lane.is_some_and(|it| watch.lanes[it]) && known(states) > 0);
                if !self.unseen.contains(&id) {
                    portion.known += known(states);
                    if lane.is_none_or(|lane| watch.lanes[lane]) {
                        portion.measured += states[state as usize];
                    }
                }
            }
        }
        tasks.into_values().filter(|task| task.0).map(|task| task.1).collect()
    }

    /// For each of the rule's CPUs, the time that the rule's tasks spent there on `usage`.
    pub fn cpu_portions(&self, rule: &Rule, watch: &Watch, usage: Usage) -> Vec<Portion> {
        let any_task = usage == Usage::Idle || !self.names_tasks(rule);
        let mut portions = vec![Portion::default(); watch.lanes.len()];
        for (&(lane, task), row) in &self.evidence.usage {
            portions[lane].known += known(row);
            if any_task || task.is_some_and(|task| self.selects(rule, task).is_some()) {
                portions[lane].measured += row[usage as usize];
            }
        }
        let lanes = portions.into_iter().zip(&watch.lanes).zip(self.trace.lanes());
        let cpus = lanes
            .filter(|((portion, wanted), lane)| **wanted && (lane.physical || portion.known > 0));
        cpus.map(|cpu| cpu.0.0).collect()
    }

    /// Whether the trace would show a delay that fits the rule, had there been one. If not, the
    /// events may be switched off, or the rule may name the wrong VM or reason.
    pub fn would_show(&self, rule: &Rule, watch: &Watch, kind: DelayKind) -> bool {
        let wanted = self.task_test(rule);
        let is_ours = |task, lane: Option<usize>| {
            wanted(task)
                && lane.is_none_or(|lane| watch.lanes[lane])
                && !(kind.is_wait_for_cpu() && self.unseen.contains(&task))
        };
        let sorts = |kind| self.evidence.sorts.iter().filter(move |sort| sort.kind == kind);
        let have = |kind| sorts(kind).any(|sort| is_ours(sort.task, sort.lane));
        let mut states = self.evidence.states.iter();
        let are_scheduled = self.machine.saw_states
            && states.any(|(&(task, lane), row)| {
                lane.is_some() && known(row) > 0 && is_ours(task, lane)
            });
        let are_logged = match kind {
            DelayKind::Preempted => true,
            DelayKind::BlockedInHost => have(DelayKind::LongExit),
            DelayKind::LockWait => self.evidence.delays.knows_locks(),
            DelayKind::WakeLatency | DelayKind::MessageRoundTrip => sorts(kind).next().is_some(),
            // These may be logged for some VMs only.
            DelayKind::LongExit | DelayKind::InterruptLatency => false,
        };
        let is_a_reason = |glob: &String| {
            let like = if kind == DelayKind::BlockedInHost { DelayKind::LongExit } else { kind };
            let codes = sorts(kind).chain(sorts(like)).filter_map(|sort| sort.code);
            let nouns: BTreeSet<_> =
                codes.map(|code| self.machine.code_name(self.trace.sources(), code).kind).collect();
            let sets = self.trace.sources().iter().flat_map(|source| &source.code_sets);
            sets.filter(|set| nouns.contains(&set.name))
                .any(|set| set.labels.values().any(|label| glob_matches(glob, label)))
        };
        (have(kind) || (are_scheduled && are_logged))
            && rule.reason.as_ref().is_none_or(is_a_reason)
    }
}
