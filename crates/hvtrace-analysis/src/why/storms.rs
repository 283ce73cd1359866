//! Bursts of one interrupt, or of one exit from one place.
//!
//! Each stream is cut into blocks of a fixed count, so a short storm in a long trace shows, and no
//! clock rate is needed.

use std::collections::BTreeMap;

use foldhash::HashMap;
use hvtrace_engine::warming::{Upcoming, WarmingStep};
use hvtrace_engine::{CodeId, Duration, Exit, Irq, Machine, Moment, PerTask, TaskId};
use hvtrace_model::AddressSpace;
use serde::{Deserialize, Serialize};

const BLOCK: u64 = 128;
/// A block is a storm if handling it takes one part in this many of its time,
const BUSY_ONE_IN: u64 = 4;
/// or if it comes at this many a second.
const STORM_RATE: u64 = 50_000;
/// Polling sites remembered for each vCPU; a guest can make any number.
const MOST_SITES: usize = 4096;
/// How many exits from elsewhere, such as the timer's, a run can outlast.
const LONGEST_LEAD: u32 = 8;

/// The stormy blocks of one stream, added up.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Storm {
    pub start: Moment,
    pub count: u64,
    /// How long it lasted.
    pub span: Duration,
    /// How long handling it took.
    pub busy: Duration,
}

impl Storm {
    /// Whether its rate alone makes it one.
    pub fn is_fast(&self, hz: Option<u64>) -> bool {
        hz.is_some_and(|hz| (self.span * STORM_RATE).ticks() <= hz.saturating_mul(self.count))
    }

    fn is_stormy(&self, hz: Option<u64>) -> bool {
        self.is_fast(hz) || (!self.busy.is_zero() && self.busy * BUSY_ONE_IN >= self.span)
    }

    /// Adds one event to a block, and returns the block if that fills it.
    #[inline]
    fn add_event(&mut self, start: Moment, end: Moment, busy: Duration) -> Option<Self> {
        if self.count == 0 {
            self.start = start;
        }
        self.count += 1;
        self.busy += busy;
        self.span = end - self.start;
        (self.count == BLOCK).then(|| std::mem::take(self))
    }

    fn add_block(&mut self, block: Self) {
        if self.count == 0 {
            self.start = block.start;
        }
        self.count += block.count;
        self.span += block.span;
        self.busy += block.busy;
    }
}

/// An exit's reason, and the address that it read or else the instruction that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Site {
    pub reason: Option<CodeId>,
    pub space: Option<AddressSpace>,
    pub address: u64,
    /// For a fault, the instruction too. Otherwise 0.
    pub pc: u64,
}

impl Site {
    /// A write is work, however often it comes, so it has no site.
    #[inline]
    fn of(exit: &Exit) -> Option<Self> {
        let reason = exit.reason;
        match exit.access {
            Some((space @ AddressSpace::Memory, address, _)) => {
                Some(Self { reason, space: Some(space), address, pc: exit.pc })
            }
            Some((_, _, Some(true))) => None,
            Some((space, address, _)) => Some(Self { reason, space: Some(space), address, pc: 0 }),
            None => (exit.pc != 0).then_some(Self { reason, space: None, address: exit.pc, pc: 0 }),
        }
    }
}

/// A vCPU's latest run of exits from one site. Others may come between, as long as they are no more
/// than the site's own.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Run {
    site: Option<Site>,
    lead: u32,
    block: Storm,
    /// Its latest full block was a storm.
    is_stormy: bool,
}

impl Run {
    /// The exits that followed a storm at the same pace, and were too few to fill a block.
    fn tail(&self, hz: Option<u64>) -> Option<(Site, Storm)> {
        let has_tail = self.is_stormy && self.block.count > 0 && self.block.is_stormy(hz);
        Some((self.site.filter(|_| has_tail)?, self.block))
    }
}

/// Whether all of a vCPU's exits have found its guest at one instruction.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) enum Whereabouts {
    #[default]
    Unseen,
    OneAddress {
        pc: u64,
        reason: Option<CodeId>,
        exits: Storm,
    },
    Moves,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Storms {
    hz: Option<u64>,
    irq_blocks: HashMap<(usize, CodeId), Storm>,
    runs: PerTask<(Run, Whereabouts)>,
    irqs: BTreeMap<(usize, CodeId), Storm>,
    exits: BTreeMap<TaskId, BTreeMap<Site, Storm>>,
}

impl Storms {
    pub fn new(hz: Option<u64>) -> Self {
        Self { hz, ..Self::default() }
    }

    /// By lane and interrupt.
    pub fn of_irqs(&self) -> &BTreeMap<(usize, CodeId), Storm> {
        &self.irqs
    }

    pub fn of_exits(&self) -> BTreeMap<(TaskId, Site), Storm> {
        let mut storms = BTreeMap::new();
        for (&task, sites) in &self.exits {
            storms.extend(sites.iter().map(|(&site, &storm)| ((task, site), storm)));
        }
        for (task, (run, _)) in self.runs.iter() {
            if let Some((site, tail)) = run.tail(self.hz) {
                storms.entry((task, site)).and_modify(|storm| storm.add_block(tail));
            }
        }
        storms
    }

    pub fn whereabouts(&self) -> impl Iterator<Item = (TaskId, Whereabouts)> {
        self.runs.iter().map(|(task, &(_, whereabouts))| (task, whereabouts))
    }

    /// The storm that a task serves: most of its interrupts wake the task, and little else does.
    pub fn served_by(&self, machine: &Machine, task: TaskId) -> Option<CodeId> {
        let (irq, wakes) = machine.habits(task).usual_waking_irq()?;
        let mut storms = self.irqs.iter().filter(|((_, code), _)| *code == irq);
        storms.any(|(_, storm)| wakes >= storm.count / 2).then_some(irq)
    }

    pub fn add_irq(&mut self, irq: &Irq, busy: Duration) {
        let key = (irq.lane, irq.code);
        let open = self.irq_blocks.entry(key).or_default();
        if let Some(block) = open.add_event(irq.start, irq.period().end, busy)
            && block.is_stormy(self.hz)
        {
            self.irqs.entry(key).or_default().add_block(block);
        }
    }

    #[inline]
    pub fn warm(&self, upcoming: Upcoming) {
        if upcoming.step == WarmingStep::Entries {
            self.runs.warm(upcoming.task);
        }
    }

    #[inline]
    pub fn add_exit(&mut self, task: TaskId, exit: &Exit) {
        let (run, whereabouts) = self.runs.entry(task);
        whereabouts.add_exit(exit);
        let site = Site::of(exit);
        if run.site != site {
            if run.lead > 0 {
                run.lead -= 1;
                return;
            }
            if let Some((site, tail)) = run.tail(self.hz)
                && let Some(sites) = self.exits.get_mut(&task)
            {
                sites.entry(site).and_modify(|storm| storm.add_block(tail));
            }
            *run = Run { site, ..Run::default() };
        }
        run.lead = (run.lead + 1).min(LONGEST_LEAD);
        let Some(site) = site else { return };
        let busy = exit.handling + exit.user_space;
        let Some(block) = run.block.add_event(exit.period.start, exit.period.end, busy) else {
            return;
        };
        run.is_stormy = block.is_stormy(self.hz);
        if run.is_stormy {
            let sites = self.exits.entry(task).or_default();
            if sites.len() < MOST_SITES || sites.contains_key(&site) {
                sites.entry(site).or_default().add_block(block);
            }
        }
    }
}

impl Whereabouts {
    #[inline]
    fn add_exit(&mut self, exit: &Exit) {
        match self {
            Self::Moves => {}
            Self::Unseen => {
                let exits = Storm { start: exit.period.start, count: 1, ..Storm::default() };
                *self = Self::OneAddress { pc: exit.pc, reason: exit.reason, exits };
            }
            Self::OneAddress { pc, exits, .. } if *pc == exit.pc => {
                exits.count += 1;
                exits.span = exit.period.start - exits.start;
            }
            Self::OneAddress { .. } => *self = Self::Moves,
        }
    }
}
