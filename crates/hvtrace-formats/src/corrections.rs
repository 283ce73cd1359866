//! Applies a user's file of meanings to a trace that has just been opened.

use hvtrace_model::{Corrections, DECLARED, Trace};

use crate::{Input, OpenOptions, Result};

/// The option that holds the text of that file.
pub const MEANINGS: &str = "meanings";

pub(crate) fn apply(trace: &mut Trace, input: &Input, options: &OpenOptions) -> Result<()> {
    let Some(text) = options.get(MEANINGS) else { return Ok(()) };
    let invalid = |error: hvtrace_model::CorrectionError| input.invalid(error.to_string());
    let corrections: Corrections = text.parse().map_err(invalid)?;
    let log = input.diagnostics();
    // Those that are still wrong are noted again below.
    log.withdraw_note("bad_meaning");
    let mut corrected = Vec::new();
    for index in 0..trace.sources().len() {
        if trace.sources()[index].dialect != DECLARED {
            continue;
        }
        let mut source = trace.sources()[index].clone();
        // What the old meanings implied must not outlive them.
        source.topics.clear();
        corrections.apply(&mut source).map_err(invalid)?;
        let interpreters = crate::interpreters(&mut source, log);
        corrected.push(source.clone());
        trace.update_source(index, source, interpreters);
    }
    if corrected.is_empty() {
        log.note("meanings_ignored", || "the meanings are ignored: they are only for pools".into());
    } else if let Some(name) = corrections.unknown_events(&corrected).first() {
        log.note("meanings_ignored", || {
            format!("the meanings name `{name}`, which is no event here")
        });
    }
    Ok(())
}
