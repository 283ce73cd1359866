//! The formats that `convert` writes, an entry each.

use std::io::Write;

use anyhow::{Result, anyhow};
use hvtrace_analysis::Selection;
use hvtrace_formats::{hvt, virtualbox, xen};
use hvtrace_model::{NoRate, Selector, Trace};

/// What to write.
pub struct Job<'a> {
    pub trace: &'a Trace,
    pub selector: Selector,
    pub codec: hvt::Codec,
}

pub struct Target {
    /// As `--to` names it.
    pub name: &'static str,
    pub description: &'static str,
    pub write: Writer,
}

/// A stream has no buffer, and may be a pipe.
pub enum Writer {
    /// What hvtrace can read again.
    Trace(fn(Job<'_>, &mut (dyn Write + Send)) -> Result<()>),
    /// It is not to be written to a terminal.
    Binary(fn(Job<'_>, &mut (dyn Write + Send)) -> Result<()>),
    Text(fn(Job<'_>, &mut (dyn Write + Send)) -> Result<()>),
    Folder(fn(Job<'_>, &std::path::Path) -> Result<()>),
}

#[rustfmt::skip]
pub static TARGETS: &[Target] = &[
    Target { name: "virtualbox", description: "device events, as a trace log of VirtualBox", write: Writer::Trace(write_virtualbox) },
    Target { name: "hvt", description: "hvtrace's own file", write: Writer::Trace(write_hvt) },
    Target { name: "xentrace", description: "Xen's events, for xenalyze", write: Writer::Trace(write_xentrace) },
    Target { name: "xentrace-fixed", description: "the same in the fixed records of xentrace's man page", write: Writer::Trace(write_xentrace_fixed) },
    Target { name: "perfetto", description: "Perfetto's protobuf: tracks, slices, arrows and counters", write: Writer::Binary(|job, out| Ok(hvtrace_export::perfetto(job.trace, &job.selector, out)?)) },
    Target { name: "chrome", description: "the same as Chrome's trace-event JSON", write: Writer::Text(|job, out| Ok(hvtrace_export::chrome(job.trace, &job.selector, out)?)) },
    Target { name: "ctf", description: "a folder in the Common Trace Format, for babeltrace2 and Trace Compass", write: Writer::Folder(|job, out| Ok(hvtrace_export::ctf(job.trace, &job.selector, out)?)) },
    #[cfg(feature = "parquet")]
    Target { name: "parquet", description: "a folder of tables for DuckDB, pandas or Spark: events, intervals and samples", write: Writer::Folder(|job, out| Ok(hvtrace_export::parquet(job.trace, &job.selector, out)?)) },
    Target { name: "csv", description: "a row for each event", write: Writer::Text(|job, out| Ok(hvtrace_export::csv(job.trace, &job.selector, out)?)) },
    Target { name: "jsonl", description: "a line of JSON for each event", write: Writer::Text(|job, out| Ok(hvtrace_export::jsonl(job.trace, &job.selector, out)?)) },
];

fn write_hvt(Job { trace, selector, codec }: Job<'_>, out: &mut (dyn Write + Send)) -> Result<()> {
    if selector.is_all() {
        hvt::write_trace(trace, out, codec)?;
    } else {
        let (window, cpus) = (selector.window, selector.cpus.clone());
        // Which VM an entry belongs to follows from all before it.
        let mut trace = trace.clone();
        trace.checkpoints.take_if(|_| !selector.vms.is_all());
        let trace = &trace;
        let mut selection = Selection::new(trace, selector);
        let accepts =
            |origin: &_, entry: &hvtrace_model::Entry<'_>| selection.accepts(origin, entry);
        hvt::write_excerpt(trace, out, codec, (window, &cpus), accepts)?;
    }
    Ok(())
}

fn write_virtualbox(job: Job<'_>, out: &mut (dyn Write + Send)) -> Result<()> {
    let mut selection = Selection::new(job.trace, job.selector);
    let written =
        virtualbox::write(job.trace, out, |origin, entry| selection.accepts(origin, entry));
    written.map_err(|error| match error.get_ref() {
        Some(cause) if cause.is::<NoRate>() => {
            anyhow!("a VirtualBox log counts nanoseconds, and the trace gives no clock rate; give it with --hz")
        }
        _ => error.into(),
    })
}

fn write_xentrace(job: Job<'_>, out: &mut (dyn Write + Send)) -> Result<()> {
    let mut selection = Selection::new(job.trace, job.selector);
    Ok(xen::write(job.trace, out, |origin, entry| selection.accepts(origin, entry))?)
}

fn write_xentrace_fixed(job: Job<'_>, out: &mut (dyn Write + Send)) -> Result<()> {
    let mut selection = Selection::new(job.trace, job.selector);
    Ok(xen::write_fixed(job.trace, out, |origin, entry| selection.accepts(origin, entry))?)
}
