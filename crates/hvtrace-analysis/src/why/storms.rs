//! Bursts of one interrupt, or of one exit from one place.
//!
//! Each stream is cut into blocks of a fixed count, so a short storm in a long trace shows, and no
//! clock rate is needed.

use std::collections::BTreeMap;

use foldhash::HashMap;
use hvtrace_model::{AddressSpace, RunState, Ticks};

use hvtrace_engine::{CodeId, Exit, Irq, StateSpan, TaskId};

const BLOCK: u64 = 128;
/// A block is a storm if handling it takes one part in this many of its time,
const BUSY_ONE_IN: u64 = 4;
/// or if it comes at this many a second.
const STORM_RATE: u64 = 50_000;

/// The stormy blocks of one stream, added up.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Storm {
    pub start: Ticks,
    pub count: u64,
    /// How long it lasted.
    pub span: Ticks,
    /// How long handling it took.
    pub busy: Ticks,
}

#[derive(Clone, Copy, Debug, Default)]
struct Block {
    start: Ticks,
    count: u64,
    busy: Ticks,
}

impl Block {
    /// Adds one, and returns the block if that fills it.
    #[inline]
    fn add(&mut self, start: Ticks, busy: Ticks) -> Option<Self> {
        if self.count == 0 {
            self.start = start;
        }
        (self.count, self.busy) = (self.count + 1, self.busy.saturating_add(busy));
        (self.count == BLOCK).then(|| std::mem::take(self))
    }

    fn is_stormy(&self, span: Ticks, hz: Option<u64>) -> bool {
        let fast =
            hz.is_some_and(|hz| span.saturating_mul(STORM_RATE) <= hz.saturating_mul(self.count));
        fast || (self.busy > 0 && self.busy.saturating_mul(BUSY_ONE_IN) >= span)
    }

    fn add_to(&self, storm: &mut Storm, span: Ticks) {
        if storm.count == 0 {
            storm.start = self.start;
        }
        storm.count += self.count;
        (storm.span, storm.busy) =
            (storm.span.saturating_add(span), storm.busy.saturating_add(self.busy));
    }
}

/// An exit's reason, and the address that it read or else the instruction that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Site {
    pub reason: Option<CodeId>,
    pub space: Option<AddressSpace>,
    pub address: u64,
}

/// A vCPU's latest run of exits from one site. Other exits, such as the timer's, may come between,
/// as long as they are no more than the site's own.
#[derive(Clone, Copy, Debug, Default)]
struct Run {
    site: Option<Site>,
    lead: u32,
    block: Block,
}

/// What wakes a task most, by a majority vote: `lead` is its wake-ups less all others.
#[derive(Clone, Copy, Debug, Default)]
struct Wakes {
    irq: Option<CodeId>,
    lead: u64,
    all: u64,
}

#[derive(Clone, Debug)]
pub(super) struct Storms {
    hz: Option<u64>,
    irq_blocks: HashMap<(usize, CodeId), Block>,
    runs: Vec<Run>,
    wakes: Vec<Wakes>,
    pub irqs: BTreeMap<(usize, CodeId), Storm>,
    pub exits: BTreeMap<(TaskId, Site), Storm>,
}

/// Polling sites remembered; a guest can make any number.
const SITES: usize = 4096;

impl Storms {
    pub fn new(hz: Option<u64>) -> Self {
        Self {
            hz,
            irq_blocks: HashMap::default(),
            runs: Vec::new(),
            wakes: Vec::new(),
            irqs: BTreeMap::new(),
            exits: BTreeMap::new(),
        }
    }

    pub fn irq(&mut self, irq: &Irq, busy: Ticks) {
        let key = (irq.lane, irq.code);
        if let Some(block) = self.irq_blocks.entry(key).or_default().add(irq.start, busy) {
            let span = irq.end.unwrap_or(irq.start).saturating_sub(block.start);
            if block.is_stormy(span, self.hz) {
                block.add_to(self.irqs.entry(key).or_default(), span);
            }
        }
    }

    #[inline]
    pub fn slept(&mut self, span: &StateSpan) {
        if span.state != RunState::Blocked {
            return;
        } else if span.task.index() >= self.wakes.len() {
            self.wakes.resize(span.task.index() + 1, Wakes::default());
        }
        let wakes = &mut self.wakes[span.task.index()];
        wakes.all += 1;
        if wakes.lead == 0 {
            wakes.irq = span.waking_irq;
        }
        wakes.lead = if wakes.irq == span.waking_irq { wakes.lead + 1 } else { wakes.lead - 1 };
    }

    /// The storm that a task serves: most of its interrupts wake the task, and little else does.
    pub fn served_by(&self, task: TaskId) -> Option<CodeId> {
        let Wakes { irq, lead, all } = *self.wakes.get(task.index())?;
        let is_it = |(&(_, code), storm): (&(usize, CodeId), &Storm)| {
            Some(code) == irq && lead >= storm.count / 2
        };
        irq.filter(|_| lead >= all / 2 && self.irqs.iter().any(is_it))
    }

    #[inline]
    pub fn exit(&mut self, task: TaskId, exit: &Exit) {
        let site = match exit.access {
            Some((_, _, Some(true)) | (AddressSpace::Memory, ..)) => None,
            Some((space, address, _)) => {
                Some(Site { reason: exit.reason, space: Some(space), address })
            }
            None => (exit.pc != 0).then_some(Site {
                reason: exit.reason,
                space: None,
                address: exit.pc,
            }),
        };
        if task.index() >= self.runs.len() {
            self.runs.resize(task.index() + 1, Run::default());
        }
        let run = &mut self.runs[task.index()];
        if run.site != site {
            if run.lead > 0 {
                run.lead -= 1;
                return;
            }
            *run = Run { site, ..Run::default() };
        }
        run.lead = (run.lead + 1).min(8);
        let Some(site) = site else { return };
        if let Some(block) = run.block.add(exit.start, exit.handling + exit.user_space) {
            let span = exit.end - block.start;
            let has_room = self.exits.len() < SITES || self.exits.contains_key(&(task, site));
            if has_room && block.is_stormy(span, self.hz) {
                block.add_to(self.exits.entry((task, site)).or_default(), span);
            }
        }
    }
}
