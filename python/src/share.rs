//! The events that one of Spark's tasks reads.

use hvtrace_formats::{Input, hvt};
use hvtrace_model::{Batch, Cursor, Selector, Ticks, Trace};
use pyo3::prelude::*;

use crate::errors::unopened;

/// A range of a file's bytes and of its ticks, each without its end.
#[derive(FromPyObject)]
pub struct Share {
    bytes: (u64, u64),
    ticks: (Ticks, Ticks),
}

impl Share {
    /// Narrows `selector`, and returns a trace that leaves unread as much else as it can. A file
    /// that cannot be split belongs to the share that starts at 0.
    pub fn of(
        &self,
        whole: &Trace,
        file: Option<&Input>,
        selector: &mut Selector,
    ) -> PyResult<Trace> {
        let times = selector.window.clip(self.ticks.0..self.ticks.1);
        (selector.window.from, selector.window.until) = (Some(times.start), Some(times.end));
        // Which VM an event belongs to follows from all events before it.
        let is_stateless = selector.vms.is_all();
        let (mut trace, is_ours) = (whole.clone(), self.bytes.0 == 0);
        let file = file.filter(|_| is_stateless && whole.format == hvt::FORMAT.name);
        if let Some(file) = file {
            let part =
                hvt::Part { bytes: self.bytes.0..self.bytes.1, times: times.start..=times.end };
            trace = hvt::Reader::new(file).map_err(unopened)?.part(part);
            (trace.clock, trace.diagnostics) = (whole.clock.clone(), whole.diagnostics.clone());
        }
        let is_read =
            |cpu| (file.is_some() || is_ours) && (!is_stateless || selector.cpus.contains(cpu));
        let read: Vec<_> = trace.origins().iter().map(|origin| is_read(origin.cpu)).collect();
        Ok(trace.through(move |index, track| Optional(read[index].then(|| track.cursor()))))
    }
}

struct Optional(Option<Box<dyn Cursor>>);

impl Cursor for Optional {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        self.0.as_mut().is_some_and(|cursor| cursor.next_batch(batch))
    }
}
