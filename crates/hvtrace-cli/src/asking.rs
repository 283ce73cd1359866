//! Runs a question on a session, and shows how far it has read.

use anyhow::Result;
use hvtrace_model::{Trace, count};
use hvtrace_session::{Session, Watch};

use crate::progress::Progress;

/// `verb` is what the line of progress starts with, such as `Reading`.
pub fn ask<T>(session: &Session, verb: &str, question: impl FnOnce(&Trace) -> T) -> Result<T> {
    let progress = Progress::start(verb);
    let verb = verb.to_owned();
    let watch = Watch::with_progress(move |events| {
        progress.set(|| format!("{verb}: {} events", count(events)))
    });
    Ok(session.ask(&watch, question)?)
}
