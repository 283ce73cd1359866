//! Why a task was late: the worst delays split into causes, who delays whom, and known patterns.
//!
//! It takes one pass and bounded memory. A short history of every CPU and task is kept, and a
//! delay is explained from it at the moment that it ends.
//!
//! | Step | Where |
//! |---|---|
//! | The engine's facts go into the history | `observer`, `history` |
//! | A delay is painted from it, piece by piece | `painter` |
//! | The pieces add up by task and cause, and the worst delays are kept | `ledger`, `worst` |
//! | With checkpoints, each core does all that for a piece of the trace | `pieces` |
//! | At the end, ids become rows and sentences | `report`, `words` |

mod cause;
mod explanation;
mod handlers;
mod history;
mod inversions;
mod layer;
mod ledger;
mod observer;
mod painter;
mod pieces;
mod placement;
mod question;
mod report;
mod rows;
mod storms;
mod usual;
mod wakers;
pub mod words;
mod worst;

pub use cause::{CauseKind, Side};
pub use observer::Why;
pub use question::{DEFAULT_THRESHOLD, Question};
pub use rows::{
    BlameRow, BlindSpot, CauseRow, DelayRow, Finding, KindRow, Pattern, PatternKind, Report,
    Verdict, VmTotals, WorstCase,
};

pub use crate::who::Who;

use hvtrace_engine::{Replayed, replay_delays};
use hvtrace_model::Trace;

/// Reads as much of a trace as the question needs, and answers.
pub fn ask(trace: &Trace, question: &Question) -> Report {
    let (Replayed { machine, all, .. }, why) =
        pieces::gather(trace, question).unwrap_or_else(|| gather(trace, question));
    let report = why.report(trace, &machine, &all);
    if report.kinds.is_empty() {
        question.note_empty_choice(trace, &machine);
    }
    report
}

/// Leaves the checkpoints that serve every later question, unless the trace has them.
/// It runs `why`, because only that gives them the memo which `why` in pieces needs.
pub fn leave_checkpoints(trace: &Trace) {
    if trace.checkpoints.is_some() && hvtrace_engine::memo(trace).is_none() {
        gather(trace, &Question { worst: 0, ..Question::default() });
    }
}

fn gather(trace: &Trace, question: &Question) -> (Replayed, Why) {
    let mut why = Why::new(trace, question);
    (replay_delays(trace, &question.selector, question.period(), &mut why), why)
}
