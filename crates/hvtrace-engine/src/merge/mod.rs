//! Puts a trace's tracks in time order.
//!
//! A [`Job`] reads one track into buffers, on other threads. A [`Merge`] keeps a place in each
//! track's buffer, and a [`Tournament`] says whose item is next. What an item is depends on the job:
//! an entry for [`InTimeOrder::entries`], an activity for [`InTimeOrder::activities`].

mod activities;
mod entries;
mod heads;
mod prefetch;
mod runs;
mod tournament;

use hvtrace_model::{Activity, DeviceReader, Devices, Operation, Origin, Ticks, Totals, Trace};

pub(crate) use activities::{ActivityBookmark, Deferrable, Interpreting, may_be_kick};
pub use entries::Entries;
pub(crate) use heads::{Buffer, Merge};
pub(crate) use prefetch::{Job, items_per_buffer};
pub(crate) use runs::{Outlook, Reach, Run, RunMerge, Turn};
pub use tournament::Tournament;

/// Reads all tracks of a [`Trace`] together. At equal times the earlier track goes first, and each
/// track keeps its own order, even where its time steps back.
pub trait InTimeOrder {
    /// Starts reading every event and mark.
    fn entries(&self) -> Entries;

    /// Calls `each` with every activity, and returns the trace's counts.
    fn activities(&self, each: impl FnMut(&Origin, Ticks, &Activity)) -> Totals;

    /// Calls `each` with every operation of every device, with its data.
    fn device_operations(&self, each: impl FnMut(&Devices, Operation));
}

impl InTimeOrder for Trace {
    fn entries(&self) -> Entries {
        Entries::new(self)
    }

    fn activities(&self, each: impl FnMut(&Origin, Ticks, &Activity)) -> Totals {
        activities::for_each(self, each)
    }

    fn device_operations(&self, mut each: impl FnMut(&Devices, Operation)) {
        let mut reader = DeviceReader::new(self, true);
        let mut entries = self.entries();
        let mut is_at_end = false;
        while !is_at_end {
            match entries.next() {
                Some((origin, entry)) => _ = reader.take(origin, &entry, true),
                None => {
                    reader.finish();
                    is_at_end = true;
                }
            }
            while let Some(operation) = reader.pop() {
                each(reader.devices(), operation);
            }
        }
    }
}
