//! The physical interrupts that each CPU is handling.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::MOST_OPEN;
use crate::facts::Irq;
use crate::ids::{CodeId, TaskId};
use crate::time::Moment;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Irqs {
    /// For each lane, innermost last.
    open: Vec<Vec<Irq>>,
    /// Handlers that run in a thread which has lost its CPU, and since when.
    suspended: HashMap<TaskId, (Irq, Moment)>,
}

impl Irqs {
    pub fn set_lane_count(&mut self, lanes: usize) {
        self.open.resize_with(lanes, Vec::new);
    }

    #[inline]
    pub fn innermost(&self, lane: usize) -> Option<&Irq> {
        self.open[lane].last()
    }

    /// Returns the interrupt that had to make room.
    #[inline]
    pub fn begin(&mut self, irq: Irq) -> Option<Irq> {
        let open = &mut self.open[irq.lane];
        let oldest = (open.len() == MOST_OPEN).then(|| open.remove(0));
        open.push(irq);
        oldest
    }

    #[inline]
    pub fn is_open(&self, lane: usize, code: CodeId) -> bool {
        self.depth(lane, code).is_some()
    }

    /// Ends an interrupt, and gives it to `tell` after those inside it, whose ends are missing.
    #[inline]
    pub fn end(&mut self, lane: usize, code: CodeId, now: Moment, tell: impl FnMut(Irq)) {
        let Some(depth) = self.depth(lane, code) else { return };
        let open = &mut self.open[lane];
        open[depth].end = Some(now);
        let length = now - open[depth].start;
        open.drain(depth..).rev().for_each(tell);
        if let Some(outer) = open.last_mut() {
            outer.nested += length;
        }
    }

    /// Takes all of a lane's interrupts, innermost first.
    pub fn abandon(&mut self, lane: usize) -> impl Iterator<Item = Irq> {
        self.open[lane].drain(..).rev()
    }

    /// The lane's innermost handler leaves the CPU with `thread`.
    pub fn suspend(&mut self, lane: usize, thread: TaskId, now: Moment) {
        if let Some(irq) = self.open[lane].pop() {
            self.suspended.insert(thread, (irq, now));
        }
    }

    /// If a handler left with `thread`, it goes on.
    #[inline]
    pub fn resume(&mut self, lane: usize, thread: TaskId, now: Moment) {
        if let Some((irq, since)) = self.take_suspended(thread) {
            let nested = irq.nested + (now - since);
            self.open[lane].push(Irq { lane, nested, was_preempted: true, ..irq });
        }
    }

    #[inline]
    pub fn take_suspended(&mut self, thread: TaskId) -> Option<(Irq, Moment)> {
        if self.suspended.is_empty() { None } else { self.suspended.remove(&thread) }
    }

    #[inline]
    fn depth(&self, lane: usize, code: CodeId) -> Option<usize> {
        self.open[lane].iter().rposition(|open| open.code.has_value_of(code))
    }
}
