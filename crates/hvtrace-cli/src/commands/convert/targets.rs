//! The formats that `convert` writes, an entry each.

use std::io::Write;

use anyhow::Result;
use hvtrace_analysis::Selection;
use hvtrace_formats::{hvt, virtualbox, xen};
use hvtrace_model::{Selector, Trace};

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
    /// It is not to be written to a terminal.
    pub binary: bool,
    /// The output has no buffer, and may be a pipe.
    pub write: fn(Job<'_>, &mut (dyn Write + Send)) -> Result<()>,
}

#[rustfmt::skip]
pub static TARGETS: &[Target] = &[
    Target { name: "hvt", description: "hvtrace's own file", binary: true, write: write_hvt },
    Target { name: "virtualbox", description: "device events, as a trace log of VirtualBox", binary: true, write: write_virtualbox },
    Target { name: "xentrace", description: "Xen's events, for xenalyze", binary: true, write: write_xentrace },
    Target { name: "xentrace-fixed", description: "the same in the fixed records of xentrace's man page", binary: true, write: write_xentrace_fixed },
];

fn write_hvt(Job { trace, selector, codec }: Job<'_>, out: &mut (dyn Write + Send)) -> Result<()> {
    if selector.is_all() {
        hvt::write_trace(trace, out, codec)?;
    } else {
        let (window, cpus) = (selector.window, selector.cpus.clone());
        let mut selection = Selection::new(trace, selector);
        let accepts =
            |origin: &_, entry: &hvtrace_model::Entry<'_>| selection.accepts(origin, entry);
        hvt::write_excerpt(trace, out, codec, (window, &cpus), accepts)?;
    }
    Ok(())
}

fn write_virtualbox(job: Job<'_>, out: &mut (dyn Write + Send)) -> Result<()> {
    let mut selection = Selection::new(job.trace, job.selector);
    Ok(virtualbox::write(job.trace, out, |origin, entry| selection.accepts(origin, entry))?)
}

fn write_xentrace(job: Job<'_>, out: &mut (dyn Write + Send)) -> Result<()> {
    let mut selection = Selection::new(job.trace, job.selector);
    Ok(xen::write(job.trace, out, |origin, entry| selection.accepts(origin, entry))?)
}

fn write_xentrace_fixed(job: Job<'_>, out: &mut (dyn Write + Send)) -> Result<()> {
    let mut selection = Selection::new(job.trace, job.selector);
    Ok(xen::write_fixed(job.trace, out, |origin, entry| selection.accepts(origin, entry))?)
}
