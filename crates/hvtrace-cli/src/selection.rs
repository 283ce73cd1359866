//! The entries that the filters select.

use anyhow::Result;
use hvtrace_analysis::Selection;
use hvtrace_engine::{InTimeOrder, narrowed};
use hvtrace_model::{Entry, Origin, Selector, Trace};

/// Gives `visit` each selected entry in time order, until it fails or returns false.
pub fn for_each_while(
    trace: &Trace,
    selector: Selector,
    mut visit: impl FnMut(&Origin, &Entry<'_>) -> Result<bool>,
) -> Result<()> {
    let mut entries = narrowed(trace, &selector).entries();
    let mut selection = Selection::new(trace, selector);
    while let Some((origin, entry)) = entries.next() {
        if selection.accepts(origin, &entry) && !visit(origin, &entry)? {
            break;
        }
    }
    Ok(())
}
