//! The `perf.data` of `perf record`, as a file or from a pipe.
//!
//! `linux-perf-data` decodes attributes and records. Finding them is done here, because its own
//! reader believes the sizes in a file, gives nothing of a file that is cut, and loses its place at
//! the tracing data in a pipe.
//!
//! The records are read twice. Each CPU's are written in turns, so a sample may come before the
//! record that names its thread, and in a pipe the formats are records too.

mod bytes;
mod description;
mod events;
mod header;
mod processes;
mod records;
mod sample_record;
pub(crate) mod samples;

use hvtrace_model::Trace;

use crate::linux::DIALECT;
use crate::{Confidence, Format, Input, OpenOptions, Refusal, Result};
use description::Description;
use events::Events;
use header::Header;
use processes::History;
pub(crate) use processes::KERNEL_PATH;

/// The files of `perf record`, `perf sched record` and `perf kvm record`.
pub const FORMAT: Format = Format {
    name: "perf.data",
    description: "perf record's file or pipe: tracepoints and samples (Linux and KVM)",
    probe,
    open,
};

fn probe(input: &Input) -> Confidence {
    match header::byte_order(input.head()) {
        Some(_) => Confidence::Certain,
        None => Confidence::No,
    }
}

fn open(input: &Input, _: &OpenOptions) -> Result<Trace> {
    let header = Header::read(input)?;
    let mut description = Description::of_header(&header, input)?;
    let mut history = History::default();
    records::for_each(input, &header, |record| match description.kernel_record(record) {
        Some((_, record)) => history.add(&record, input),
        None => description.add(record, input),
    })?;

    let mut source = description.source(input);
    let mut events = Events::new(&description, history.replay(), &source.schema, input);
    records::for_each(input, &header, |record| {
        events.add(record);
        Ok(())
    })?;
    if events.is_empty() {
        let first_problem = input.diagnostics().all().into_iter().next().map(|it| it.message);
        return Err(input.refuse(Refusal::NoSamples { first_problem }));
    }
    let tracks = events.finish(&mut source)?;

    let mut trace = input.new_trace(FORMAT.name);
    let interpreters = (DIALECT.interpreters)(&mut source, input.diagnostics());
    trace.add_source(source, interpreters);
    for track in tracks {
        trace.add_track(track);
    }
    Ok(trace)
}
