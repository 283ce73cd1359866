//! Losses that are waiting for their end. A text says that a CPU lost events, but only that CPU's
//! next event says until when.

use foldhash::HashMap;
use hvtrace_model::{Place, Ticks};

use crate::Spool;

#[derive(Default)]
pub(super) struct OpenLosses(HashMap<u32, Loss>);

#[derive(Default)]
struct Loss {
    counted: u64,
    /// Besides those, an unknown number were lost.
    has_uncounted: bool,
}

impl OpenLosses {
    pub fn add(&mut self, cpu: u32, count: Option<u64>) {
        let loss = self.0.entry(cpu).or_default();
        match count {
            Some(count) => loss.counted = loss.counted.saturating_add(count),
            None => loss.has_uncounted = true,
        }
    }

    /// Ends the loss of this CPU, if it has one.
    pub fn end(&mut self, cpu: u32, time: Ticks, spool: &mut Spool) {
        if let Some(loss) = self.0.remove(&cpu) {
            loss.push(cpu, time, spool);
        }
    }

    pub fn end_all(self, time: Ticks, spool: &mut Spool) {
        for (cpu, loss) in self.0 {
            loss.push(cpu, time, spool);
        }
    }
}

impl Loss {
    fn push(self, cpu: u32, until: Ticks, spool: &mut Spool) {
        if self.counted > 0 {
            spool.push_loss(0, Place::Cpu(cpu), until, Some(self.counted));
        }
        if self.has_uncounted {
            spool.push_loss(0, Place::Cpu(cpu), until, None);
        }
    }
}
