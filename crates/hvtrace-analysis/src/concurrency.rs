//! The states of a VM as a whole: whether its vCPUs ran together, or some waited while others ran.
//!
//! ```text
//! vCPU 0  |  running    |  running  |  blocked   |
//! vCPU 1  |  blocked    |  runnable |  runnable  |
//! VM      | partial run |  hazard   |  partial contention
//! ```

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::ops::Range;

use hvtrace_engine::{Fact, Machine, Observer, StateSpan, TaskId};
use hvtrace_model::{RunState, Selector, SystemId, TaskKind, Ticks, Trace};
use serde::Serialize;

use crate::{Distribution, Histogram};

/// Spans that one vCPU may be ahead of the others. Beyond that, the others' open spans are believed,
/// so that one long sleep cannot hold a whole trace in memory.
const BACKLOG: usize = 4096;

/// What a VM's vCPUs do together. Offline ones are not counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum VmState {
    /// All run.
    FullRun,
    /// Some run, and the rest are blocked.
    PartialRun,
    /// Some run while others wait for a CPU, perhaps holding a lock that the first spin on.
    ConcurrencyHazard,
    /// Some wait for a CPU, and the rest are blocked.
    PartialContention,
    /// All wait for a CPU.
    FullContention,
    /// None wants a CPU.
    Blocked,
    /// The state of some vCPU is unknown.
    Unknown,
}

/// One VM. The totals of its states add up to the duration.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct VmRow {
    pub vm: u32,
    pub name: Option<String>,
    pub vcpus: usize,
    /// The lengths of its stays in each state. Time before its first record adds to the total of
    /// `unknown`, as one stay.
    pub states: BTreeMap<VmState, Distribution>,
}

/// See the [module](self).
#[derive(Clone, Debug, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Report {
    pub hz: Option<u64>,
    pub duration: Ticks,
    pub vms: Vec<VmRow>,
}

/// A VM's state before the number of its vCPUs is known: one that has no record yet is blocked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Provisional {
    state: VmState,
    /// The vCPUs seen so far, where one more would change the state.
    seen: usize,
}

#[derive(Default)]
struct Vm {
    /// For each vCPU, the ends and states of its spans that lie after `swept`.
    queues: BTreeMap<TaskId, VecDeque<(Ticks, RunState)>>,
    /// The first span of each queue that has one: its end, and how many are in each state.
    ends: BinaryHeap<Reverse<(Ticks, TaskId)>>,
    counts: [usize; RunState::ALL.len()],
    swept: Ticks,
    stay: Option<(Provisional, Ticks)>,
    stays: BTreeMap<Provisional, Histogram>,
}

impl Vm {
    /// Returns the length of the task's queue.
    fn push(&mut self, task: TaskId, end: Ticks, state: RunState) -> usize {
        let queue = self.queues.entry(task).or_default();
        if queue.is_empty() {
            self.ends.push(Reverse((end, task)));
            self.counts[state as usize] += 1;
        }
        queue.push_back((end, state));
        queue.len()
    }

    /// Drops the spans that have been swept, and returns the first end among the others.
    fn next_end(&mut self) -> Option<Ticks> {
        loop {
            let &Reverse((end, task)) = self.ends.peek()?;
            if end > self.swept {
                return Some(end);
            }
            self.ends.pop();
            let queue = self.queues.get_mut(&task)?;
            self.counts[queue.pop_front()?.1 as usize] -= 1;
            if let Some(&(end, state)) = queue.front() {
                self.ends.push(Reverse((end, task)));
                self.counts[state as usize] += 1;
            }
        }
    }

    /// Goes on for as long as every vCPU's state is told.
    fn sweep(&mut self, window: &Range<Ticks>) {
        while let Some(end) = self.next_end().filter(|_| self.ends.len() == self.queues.len()) {
            let ticks = end.min(window.end).saturating_sub(self.swept.max(window.start));
            self.swept = end;
            let now = classify(self.counts);
            match &mut self.stay {
                Some((state, length)) if *state == now => *length += ticks,
                _ => self.leave(Some((now, ticks))),
            }
        }
    }

    fn leave(&mut self, next: Option<(Provisional, Ticks)>) {
        if let Some((state, length @ 1..)) = std::mem::replace(&mut self.stay, next) {
            self.stays.entry(state).or_default().record(length);
        }
    }
}

fn classify(counts: [usize; 5]) -> Provisional {
    let state = match counts {
        [.., unknown] if unknown > 0 => VmState::Unknown,
        [0, 0, ..] => VmState::Blocked,
        [_, 0, 0, ..] => VmState::FullRun,
        [_, 0, ..] => VmState::PartialRun,
        [0, _, 0, ..] => VmState::FullContention,
        [0, ..] => VmState::PartialContention,
        _ => VmState::ConcurrencyHazard,
    };
    let is_full = matches!(state, VmState::FullRun | VmState::FullContention);
    Provisional { state, seen: if is_full { counts.iter().sum() } else { 0 } }
}

struct Sweeper {
    window: Range<Ticks>,
    ended: Vec<StateSpan>,
    /// By system, id and generation.
    vms: BTreeMap<(SystemId, u32, u32), Vm>,
}

impl Sweeper {
    fn settle(&mut self, machine: &Machine) {
        for span in
            self.ended.drain(..).filter(|span| machine.task(span.task).kind == TaskKind::Vcpu)
        {
            let Some(group) = machine.group(span.task) else { continue };
            let Range { start, end } = span.period.ticks();
            let vm = self
                .vms
                .entry((group.system, group.id, group.generation))
                .or_insert_with(|| Vm { swept: start, ..Vm::default() });
            if !vm.queues.contains_key(&span.task) {
                vm.push(span.task, start, RunState::Blocked);
            }
            if vm.push(span.task, end, span.state) > BACKLOG {
                for task in Vec::from_iter(vm.queues.keys().copied()) {
                    vm.push(task, machine.now().ticks(), machine.open_span(task).state);
                }
            }
            vm.sweep(&self.window);
        }
    }
}

impl Observer for Sweeper {
    #[inline(always)]
    fn observe(&mut self, fact: Fact<'_>) {
        match fact {
            Fact::State(span) => self.ended.push(*span),
            Fact::Activity(machine, ..) if !self.ended.is_empty() => self.settle(machine),
            _ => {}
        }
    }
}

/// Reads a whole trace. Of the filters, the window and `--vm` apply.
pub fn concurrency(trace: &Trace, selector: &Selector) -> Report {
    let mut sweeper = Sweeper {
        window: selector.window.clip(0..Ticks::MAX),
        ended: Vec::new(),
        vms: BTreeMap::new(),
    };
    let (machine, _) = crate::replay(trace, selector, &mut sweeper);
    sweeper.settle(&machine);
    hvtrace_engine::note_unmatched_vms(trace, &selector.vms, &machine);
    let duration = machine.period_in(selector.window).length().ticks();

    let row = |mut vm: Vm| {
        let member =
            *vm.queues.keys().next().filter(|&&task| machine.is_in(task, &selector.vms))?;
        vm.leave(None);
        let mut states = BTreeMap::<VmState, Histogram>::new();
        for (Provisional { state, seen }, stays) in &vm.stays {
            let state = match state {
                VmState::FullRun if *seen < vm.queues.len() => VmState::PartialRun,
                VmState::FullContention if *seen < vm.queues.len() => VmState::PartialContention,
                _ => *state,
            };
            states.entry(state).or_default().merge(stays);
        }
        if let before @ 1.. = duration.saturating_sub(states.values().map(Histogram::total).sum()) {
            states.entry(VmState::Unknown).or_default().record(before);
        }
        let states =
            states.into_iter().map(|(state, stays)| (state, stays.distribution())).collect();
        let group = machine.group(member)?;
        Some(VmRow { vm: group.id, name: group.name.clone(), vcpus: vm.queues.len(), states })
    };
    Report {
        hz: trace.clock.hz,
        duration,
        vms: sweeper.vms.into_values().filter_map(row).collect(),
    }
}
