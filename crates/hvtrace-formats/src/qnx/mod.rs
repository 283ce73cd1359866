//! QNX's kernel event logs (`.kev`), and the text that its `traceprinter` makes of them.
//! `docs/reference/qnx.md` describes them.

mod clock;
mod cursor;
mod declarations;
mod events;
mod guest;
mod header;
mod id;
mod index;
mod interpret;
mod layout;
mod listing;
mod order;
mod slot;
mod source;

use std::sync::Arc;

use hvtrace_model::{Place, Trace, Track};

pub use listing::{Listing, Prefix};

use crate::{Confidence, Dialect, Format, Input, OpenOptions, Result};
use header::Header;

/// What tracelogger and qconn write.
pub const FORMAT: Format = Format {
    name: "kev",
    description: "a QNX kernel event log, from tracelogger or the IDE",
    probe: |input| match input.head().starts_with(header::BEGIN) {
        true => Confidence::Certain,
        false => Confidence::No,
    },
    open,
};

/// The meaning of QNX's events.
pub const DIALECT: Dialect =
    Dialect { name: "qnx", interpreters: |source, _| interpret::interpreters(source) };

fn open(input: &Input, _: &OpenOptions) -> Result<Trace> {
    let header = Header::read(input)?;
    let index = index::build(input, &header);
    let mut source = source::source(&header, &index);
    let mut trace = input.new_trace(FORMAT.name);
    let interpreters = interpret::interpreters(&mut source);
    let source = trace.add_source(source, interpreters);
    let framing = header.framing();
    for cpu in index.cpus() {
        let (input, extents) = (input.clone(), Arc::<[_]>::from(index.extents(cpu)));
        trace.add_track(Track::new(source, Place::Cpu(cpu), move || {
            cursor::CpuCursor::new(input.clone(), framing, cpu, Arc::clone(&extents))
        }));
    }
    Ok(trace)
}
