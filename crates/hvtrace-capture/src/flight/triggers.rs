//! How triggers, which need events decoded, are plugged into a recorder that decodes none.

use std::io;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use crate::FeedReader;

/// Sources report their clock's rate and their first tracks within this time.
const SETTLING: Duration = Duration::from_secs(2);

/// Watches a recording for whatever is worth saving.
pub trait Triggers: Send {
    /// Reads the `.hvt` bytes of `recording` to their end, on a thread of its own. Moments are
    /// those of [`crate::FeedGauge::position`]: when the recorder wrote the bytes in question.
    fn watch(&mut self, recording: FeedReader, findings: &mut Findings) -> io::Result<()>;
}

/// What is passed from the triggers' thread to the window's.
pub(super) enum Finding {
    JudgedUntil(Instant),
    Fired { at: Instant, description: String },
    Problem(String),
}

/// Takes what [`Triggers`] find.
pub struct Findings {
    sender: mpsc::Sender<Finding>,
    /// How long the window goes on after a trigger.
    after: Duration,
    /// Firings before this are inside a window that will be saved anyway.
    quiet_until: Option<Instant>,
    started: Instant,
    known_problems: Vec<String>,
}

impl Findings {
    pub(super) fn new(sender: mpsc::Sender<Finding>, after: Duration) -> Self {
        let started = Instant::now();
        Self { sender, after, quiet_until: None, started, known_problems: Vec::new() }
    }

    /// A trigger came true in what was recorded `at` that moment.
    pub fn fired(&mut self, at: Instant, describe: impl FnOnce() -> String) {
        if self.quiet_until.is_none_or(|until| at > until) {
            self.quiet_until = Some(at + self.after);
            self.send(Finding::Fired { at, description: describe() });
        }
    }

    /// All that was recorded before `moment` has been judged, so the window may move on.
    pub fn judged_until(&mut self, moment: Instant) {
        self.send(Finding::JudgedUntil(moment));
    }

    /// Whether the sources have had time to describe themselves. Until then a trigger may only
    /// seem unable to fire.
    pub fn has_settled(&self) -> bool {
        self.started.elapsed() > SETTLING
    }

    /// Why a trigger cannot fire. Each reason is passed on once.
    pub fn problem(&mut self, problem: String) {
        if !self.known_problems.contains(&problem) {
            self.known_problems.push(problem.clone());
            self.send(Finding::Problem(problem));
        }
    }

    fn send(&self, finding: Finding) {
        // Once the window's side has gone, the recording ends and so does the watching.
        let _ = self.sender.send(finding);
    }
}
