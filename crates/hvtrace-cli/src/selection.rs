//! The entries that the filters select.

use anyhow::{Result, ensure};
use hvtrace_model::{Entry, Origin, Selector, Trace};

/// Gives `visit` each selected entry in time order, until it fails.
pub fn for_each(
    trace: &Trace,
    mut selector: Selector,
    mut visit: impl FnMut(&Origin, &Entry<'_>) -> Result<()>,
) -> Result<()> {
    ensure!(selector.vms.is_all(), "this command cannot select by --vm");
    let mut entries = trace.entries();
    while let Some((origin, entry)) = entries.next() {
        if selector.accepts(trace, origin, &entry) {
            visit(origin, &entry)?;
        }
    }
    Ok(())
}
