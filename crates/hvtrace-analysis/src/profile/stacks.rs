//! Counts stacks as raw addresses: the part of a profile that sees every sample.

use foldhash::HashMap;
use hvtrace_model::{Activity, Selector, Trace, VmSelector, Window};

use super::{Basis, Owner, Period, Sampled, Sampler};
use crate::{Fact, Observer};
use hvtrace_engine::{CodeId, Exit, Machine, TaskId};

/// The samples of one owner. Most differ only in their program counter, so callers are kept once.
#[derive(Clone, Debug, Default)]
pub(super) struct Counts {
    /// Return addresses, innermost first, and a number for each such list.
    pub callers: HashMap<Box<[u64]>, u32>,
    /// By that number and the program counter.
    pub leaves: HashMap<(u32, u64), u64>,
}

/// All that a [`Sampler`] has told.
#[derive(Clone, Debug, Default)]
pub(super) struct Found {
    pub samples: HashMap<Owner, Counts>,
    pub idle: u64,
    pub unknown: u64,
}

impl Found {
    fn add(&mut self, sampled: Sampled<'_>) {
        match sampled {
            Sampled::Stack(owner, pc, callers) => {
                let counts = self.samples.entry(owner).or_default();
                let known = counts.callers.get(callers).copied();
                let next = counts.callers.len() as u32;
                let number =
                    known.unwrap_or_else(|| *counts.callers.entry(callers.into()).or_insert(next));
                *counts.leaves.entry((number, pc)).or_default() += 1;
            }
            Sampled::Idle(count) => self.idle = self.idle.saturating_add(count),
            Sampled::Unknown(count) => self.unknown = self.unknown.saturating_add(count),
        }
    }
}

/// An observer that counts the stacks in a window. Call [`Stacks::finish`] after the last activity,
/// then [`super::Profile::new`].
#[derive(Clone, Debug)]
pub struct Stacks {
    window: Window,
    pub(super) vms: VmSelector,
    wanted: Option<Basis>,
    pub(super) period: Option<Period>,
    wanted_lanes: Vec<bool>,
    sampler: Sampler,
    saw_sample: bool,
    pub(super) found: Found,
    pub(super) exits: HashMap<(TaskId, Option<CodeId>, u64), u64>,
}

impl Stacks {
    /// Counts what `selector` takes. Without a `period`, only samples of the idle task are idle.
    pub fn new(
        trace: &Trace,
        selector: &Selector,
        basis: Option<Basis>,
        period: Option<Period>,
    ) -> Self {
        Self {
            window: selector.window,
            vms: selector.vms.clone(),
            wanted: basis,
            period,
            wanted_lanes: trace.lanes().iter().map(|it| selector.cpus.contains(it.cpu)).collect(),
            sampler: Sampler::new(trace, selector, period),
            saw_sample: false,
            found: Found::default(),
            exits: HashMap::default(),
        }
    }

    /// Counts each CPU's last sample, which was waiting for more frames.
    pub fn finish(&mut self) {
        self.sampler.finish(&mut |_, _, sampled| self.found.add(sampled));
    }

    #[inline]
    fn add_exit(&mut self, task: TaskId, exit: &Exit) {
        let is_wanted = self.wanted.map_or(!self.saw_sample, |basis| basis == Basis::Exits);
        let is_selected = exit.selected && self.wanted_lanes[exit.lane];
        if is_wanted
            && exit.pc != 0
            && is_selected
            && self.window.contains(exit.period.start.ticks())
        {
            *self.exits.entry((task, exit.reason, exit.pc)).or_default() += 1;
        }
    }

    pub(super) fn basis(&self, machine: &Machine) -> Basis {
        let only_exits = !machine.has_samples() && !self.exits.is_empty();
        self.wanted.unwrap_or(if only_exits { Basis::Exits } else { Basis::Samples })
    }
}

impl Observer for Stacks {
    #[inline(always)]
    fn observe(&mut self, fact: Fact<'_>) {
        match fact {
            Fact::Exit(task, exit) => self.add_exit(task, exit),
            Fact::Activity(machine, origin, activity) if self.wanted != Some(Basis::Exits) => {
                self.saw_sample |= matches!(activity, Activity::Sample(_));
                let add = &mut |_, _, sampled: Sampled<'_>| self.found.add(sampled);
                self.sampler.activity(machine, origin, machine.now().ticks(), activity, add);
            }
            _ => {}
        }
    }

    fn needs_time_order(&self) -> bool {
        false
    }
}
