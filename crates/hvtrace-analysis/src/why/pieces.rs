//! Answers a question about a whole trace on all cores, from the checkpoints of an earlier pass.

use hvtrace_engine::{Replayed, replay_in_pieces};
use hvtrace_model::Trace;

use super::observer::Why;
use super::question::Question;

/// A big host's history takes about 100 MB in each.
pub(super) const MOST_THREADS: usize = 16;

/// `None` if it takes one pass in order.
pub(super) fn gather(trace: &Trace, question: &Question) -> Option<(Replayed, Why)> {
    // A guest's wait is traced back through the sleep before it, which no lead-in holds.
    let has_guests = trace.sources().iter().any(|source| source.system.host.is_some());
    if has_guests || !question.takes_all_time() || !question.selector.events.is_all() {
        return None;
    }
    let storms = hvtrace_engine::memo(trace)?.load()?;
    let (replayed, why) = replay_in_pieces(trace, || Why::new(trace, question))?;
    Some((replayed, why.with_storms(storms)))
}
