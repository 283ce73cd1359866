//! Reads the text of `eventlib_format`, in any order.

mod line;
mod reader;
mod sequence;
mod shapes;

use hvtrace_model::{Trace, Track};

use super::meaning::interpreters;
use crate::text::read_with_cuts;
use crate::{Confidence, Input, Lines, OpenOptions, Result};
use sequence::Sequenced;

pub(super) fn probe(input: &Input) -> Confidence {
    let mut lines = Lines::of_head(input);
    while let Some(line) = lines.next() {
        // A memory dump may hold such a line too.
        if line.text.contains(&0) {
            break;
        } else if line::find_head(line.text).is_some() {
            return Confidence::Certain;
        }
    }
    Confidence::No
}

pub(super) fn open(input: &Input, _: &OpenOptions) -> Result<Trace> {
    let events = read_with_cuts(input, |cuts| reader::read(input, cuts))?;
    let log = input.diagnostics();
    let mut trace = input.new_trace(super::TEXT.name);
    let mut source = events.shapes.source();
    let interpreters = interpreters(&mut source, log);
    let source = trace.add_source(source, interpreters);
    for sorted in events.spool.finish(input)? {
        let log = log.clone();
        trace.add_track(Track::new(source, sorted.place, move || {
            Sequenced::new(sorted.reader(), &log)
        }));
    }
    Ok(trace)
}
