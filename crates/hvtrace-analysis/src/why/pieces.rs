//! Answers a question about a whole trace on all cores, from the checkpoints of an earlier pass.

use hvtrace_engine::{Replayed, replay_in_pieces};
use hvtrace_model::Trace;
use serde::{Deserialize, Serialize};

use super::observer::Why;
use super::question::Question;
use super::storms::Storms;

/// Each thread keeps a history of its own, which takes about 100 MB for a big host.
pub(super) const MOST_THREADS: usize = 16;

/// What the pieces must know from a whole pass.
#[derive(Serialize, Deserialize)]
pub(super) struct Memo {
    /// A storm is found in blocks of events that are counted from the start of the trace, so a piece
    /// cannot tell where its blocks begin.
    pub storms: Storms,
    /// The pass came near a limit, so the pieces would be read in vain.
    pub is_crowded: bool,
}

/// `None` if the question has to be answered by one pass over the whole trace.
pub(super) fn gather(trace: &Trace, question: &Question) -> Option<(Replayed, Why)> {
    // A guest's wait is traced back through the sleep before it, which no lead-in holds.
    let has_guests = trace.sources().iter().any(|source| source.system.host.is_some());
    if has_guests || !question.takes_all_time() || !question.selector.events.is_all() {
        return None;
    }
    let Memo { storms, is_crowded: false } = hvtrace_engine::memo(trace)?.load()? else {
        return None;
    };
    let (replayed, why) = replay_in_pieces(trace, || Why::new(trace, question))?;
    Some((replayed, why.with_storms(storms)))
}
