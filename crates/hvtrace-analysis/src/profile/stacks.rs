//! Counts stacks as raw addresses: the part of a profile that sees every sample.

use foldhash::{HashMap, HashSet};
use hvtrace_model::{
    Activity, CpuSet, Origin, Sample, Selector, TaskKind, Ticks, Trace, VmSelector, Window,
};

use super::{Basis, Period};
use crate::machine::{CodeId, Exit, TaskId};
use crate::{Machine, Observer};

/// Outer frames beyond this many are dropped.
const DEEPEST: usize = 256;

/// A gap that is short of a whole number of periods by no more than a period over this is jitter.
const JITTER_DIVISOR: u64 = 20;

/// Whose stack it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Owner {
    pub vm: Option<u32>,
    pub sidekick: bool,
    /// The guest's process, in user mode.
    pub user: Option<u32>,
}

/// The samples of one owner. Most differ only in their program counter, so callers are kept once.
#[derive(Clone, Debug, Default)]
pub(super) struct Counts {
    /// Return addresses, innermost first, and a number for each such list.
    pub callers: HashMap<Box<[u64]>, u32>,
    /// By that number and the program counter.
    pub leaves: HashMap<(u32, u64), u64>,
}

#[derive(Clone, Debug, Default)]
struct Cpu {
    selected: bool,
    /// The time and number of its last sample.
    last: Option<(Ticks, Option<u64>)>,
    /// Events have been lost since.
    had_gap: bool,
    /// The owner of that sample, while more of its `frames` may come.
    open: Option<Owner>,
    frames: Vec<u64>,
}

/// An observer that counts the stacks in a window. Call [`Stacks::finish`] after the last activity,
/// then [`super::Profile::new`].
#[derive(Clone, Debug)]
pub struct Stacks {
    window: Window,
    pub(super) vms: VmSelector,
    wanted: Option<Basis>,
    pub(super) period: Option<Period>,
    idle_vms: HashSet<u32>,
    cpus: Vec<Cpu>,
    saw_sample: bool,
    pub(super) samples: HashMap<Owner, Counts>,
    pub(super) exits: HashMap<(TaskId, Option<CodeId>, u64), u64>,
    pub(super) idle: u64,
    pub(super) unknown: u64,
}

impl Stacks {
    /// Counts what `selector` takes. Without a `period`, only samples of the idle task are idle.
    pub fn new(
        trace: &Trace,
        selector: &Selector,
        basis: Option<Basis>,
        period: Option<Period>,
    ) -> Self {
        let groups = trace.sources().iter().flat_map(|source| &source.groups);
        let cpus: &CpuSet = &selector.cpus;
        let cpu = |number| Cpu { selected: cpus.contains(number), ..Cpu::default() };
        Self {
            window: selector.window,
            vms: selector.vms.clone(),
            wanted: basis,
            period,
            idle_vms: groups.filter(|it| it.kind == Some(TaskKind::Idle)).map(|it| it.id).collect(),
            cpus: trace.lanes().iter().map(|lane| cpu(lane.cpu)).collect(),
            saw_sample: false,
            samples: HashMap::default(),
            exits: HashMap::default(),
            idle: 0,
            unknown: 0,
        }
    }

    /// Counts each CPU's last sample, which was waiting for more frames.
    pub fn finish(&mut self) {
        (0..self.cpus.len()).for_each(|lane| self.close(lane));
    }

    pub(super) fn basis(&self) -> Basis {
        let only_exits = !self.saw_sample && !self.exits.is_empty();
        self.wanted.unwrap_or(if only_exits { Basis::Exits } else { Basis::Samples })
    }

    fn close(&mut self, lane: usize) {
        let cpu = &mut self.cpus[lane];
        let (Some(owner), Some((&pc, callers))) = (cpu.open.take(), cpu.frames.split_first())
        else {
            return;
        };
        let counts = self.samples.entry(owner).or_default();
        let known = counts.callers.get(callers).copied();
        let next = counts.callers.len() as u32;
        let number = known.unwrap_or_else(|| *counts.callers.entry(callers.into()).or_insert(next));
        *counts.leaves.entry((number, pc)).or_default() += 1;
    }

    fn sample(&mut self, machine: &Machine, lane: usize, time: Ticks, sample: &Sample) {
        if !sample.continues {
            self.close(lane);
            self.fill_since_last(lane, time, sample.number);
            self.cpus[lane].frames.clear();
            if !self.window.contains(time) || !machine.is_selected() {
                return;
            }
            let running = machine.current(lane).map(|task| machine.resolve(task));
            let vm = sample.group.or_else(|| Some(machine.group(running?)?.id));
            let is_idle = match sample.group {
                Some(vm) => self.idle_vms.contains(&vm),
                None => running.is_some_and(|task| machine.task(task).kind == TaskKind::Idle),
            };
            if is_idle && !sample.sidekick {
                self.idle = self.idle.saturating_add(1);
                return;
            }
            let user = (sample.user && !sample.sidekick).then_some(sample.process);
            self.cpus[lane].open = Some(Owner { vm, sidekick: sample.sidekick, user });
        }
        let cpu = &mut self.cpus[lane];
        let number = cpu.last.and_then(|(_, number)| number);
        if number.zip(sample.number).is_some_and(|(open, own)| open != own) {
            self.close(lane);
        } else if cpu.open.is_some() {
            cpu.frames.extend(sample.frames.iter().take(DEEPEST - cpu.frames.len()));
        }
    }

    /// A jump in the numbers is that many unknown samples. Other whole periods with none are idle.
    fn fill_since_last(&mut self, lane: usize, time: Ticks, number: Option<u64>) {
        let cpu = &mut self.cpus[lane];
        let had_gap = std::mem::take(&mut cpu.had_gap);
        let Some((before, previous)) = cpu.last.replace((time, number)) else { return };
        let elapsed = time.saturating_sub(before);
        let periods = |ticks: Ticks| elapsed.saturating_add(ticks / JITTER_DIVISOR) / ticks;
        let empty = self.period.map_or(0, |period| periods(period.ticks).saturating_sub(1));
        let missed = match previous.zip(number) {
            Some((previous, number)) if number > previous => number - previous - 1,
            // The profiler started again, or nothing tells what the lost events were.
            Some(_) => empty,
            None if had_gap => empty,
            None => 0,
        };
        if missed == 0 && empty == 0 {
            return;
        }
        // Spread evenly over the gap, and rounded so that adjacent windows add up.
        let inside = self.window.clip(before..time);
        let share = |count: u64| {
            let until =
                |at: Ticks| u128::from(count) * u128::from(at - before) / u128::from(elapsed);
            match inside.is_empty() {
                true if elapsed == 0 && self.window.contains(time) => count,
                true => 0,
                false => (until(inside.end) - until(inside.start)) as u64,
            }
        };
        self.unknown = self.unknown.saturating_add(share(missed));
        self.idle = self.idle.saturating_add(share(empty.saturating_sub(missed)));
    }
}

impl Observer for Stacks {
    fn needs_time_order(&self) -> bool {
        false
    }

    #[inline]
    fn exit(&mut self, task: TaskId, exit: &Exit) {
        let is_wanted = self.wanted.map_or(!self.saw_sample, |basis| basis == Basis::Exits);
        let is_selected = exit.selected && self.cpus[exit.lane].selected;
        if is_wanted && exit.pc != 0 && is_selected && self.window.contains(exit.start) {
            *self.exits.entry((task, exit.reason, exit.pc)).or_default() += 1;
        }
    }

    #[inline]
    fn activity(&mut self, machine: &Machine, origin: &Origin, time: Ticks, activity: &Activity) {
        match activity {
            Activity::Sample(sample) if self.wanted != Some(Basis::Exits) => {
                self.saw_sample = true;
                if self.cpus[origin.lane].selected {
                    self.sample(machine, origin.lane, time, sample);
                }
            }
            Activity::GapBegin => {
                // What follows a loss may be the end of some other stack.
                self.close(origin.lane);
                self.cpus[origin.lane].had_gap = true;
            }
            _ => {}
        }
    }
}
