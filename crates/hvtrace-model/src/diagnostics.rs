//! Damage and caveats found while reading: counted as they are met, told once at the end.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Serialize;

/// Places remembered for each kind of damage, so that a second pass does not count them again.
const PLACES: usize = 4096;

/// How much a [`Diagnostic`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// The file ends early.
    Truncated,
    /// Part of the file could not be read.
    Damage,
    /// Nothing is wrong, but a user should know: an inference, say.
    Note,
}

/// One kind of trouble in one file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Diagnostic {
    /// How much it matters.
    pub severity: Severity,
    /// The file; empty if it is about the whole trace.
    pub file: String,
    /// A stable name for scripts, such as `bad_checksum`.
    pub kind: &'static str,
    /// The first case in the file: its offset or line, the cause, and what to do.
    pub message: String,
    /// The number of places, up to 4,096.
    pub count: usize,
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.file.is_empty() {
            write!(f, "{}: ", self.file)?;
        }
        f.write_str(&self.message)?;
        match self.count {
            0 | 1 => Ok(()),
            PLACES.. => write!(f, " (and at least {} more like it)", PLACES - 1),
            count => write!(f, " (and {} more like it)", count - 1),
        }
    }
}

type Found = BTreeMap<(Severity, Arc<str>, &'static str), (String, BTreeSet<u64>)>;

/// A shared log. Cursors keep a clone, and go on reading after they report.
#[derive(Clone, Debug, Default)]
pub struct Diagnostics {
    file: Arc<str>,
    found: Arc<Mutex<Found>>,
    joined: Arc<[Diagnostics]>,
}

impl Diagnostics {
    /// The same log, for reports about `file`.
    pub fn for_file(&self, file: &str) -> Self {
        Self { file: file.into(), ..self.clone() }
    }

    /// A new log that also shows what is reported to these, now or later.
    pub fn join(logs: impl IntoIterator<Item = Self>) -> Self {
        Self { joined: logs.into_iter().collect(), ..Self::default() }
    }

    /// Reports bytes that could not be read, at offset or line `place`.
    pub fn damage(&self, kind: &'static str, place: u64, message: impl FnOnce() -> String) {
        self.report(Severity::Damage, kind, place, message);
    }

    /// Reports that the file ends early.
    pub fn truncated(&self, place: u64, message: impl FnOnce() -> String) {
        self.report(Severity::Truncated, "truncated", place, message);
    }

    /// Tells the user something, once for each `kind`.
    pub fn note(&self, kind: &'static str, message: impl FnOnce() -> String) {
        self.report(Severity::Note, kind, 0, message);
    }

    /// Takes back this file's note of `kind`, which no longer holds.
    pub fn withdraw_note(&self, kind: &'static str) {
        self.lock().remove(&(Severity::Note, Arc::clone(&self.file), kind));
    }

    /// All that was reported so far, worst first.
    pub fn all(&self) -> Vec<Diagnostic> {
        let found = self.lock();
        let entries = found.iter().map(|(&(severity, ref file, kind), (message, places))| {
            let (file, message) = (file.to_string(), message.clone());
            Diagnostic { severity, file, kind, message, count: places.len() }
        });
        let mut all: Vec<_> = entries.chain(self.joined.iter().flat_map(Self::all)).collect();
        all.sort_by_key(|diagnostic| diagnostic.severity);
        all
    }

    /// Whether a file ended early.
    pub fn is_truncated(&self) -> bool {
        self.lock().keys().any(|key| key.0 == Severity::Truncated)
            || self.joined.iter().any(Self::is_truncated)
    }

    /// Whether anything could not be read, by truncation too.
    pub fn is_damaged(&self) -> bool {
        self.lock().keys().any(|key| key.0 != Severity::Note)
            || self.joined.iter().any(Self::is_damaged)
    }

    fn report(
        &self,
        severity: Severity,
        kind: &'static str,
        place: u64,
        message: impl FnOnce() -> String,
    ) {
        let mut found = self.lock();
        let (text, places) = found.entry((severity, Arc::clone(&self.file), kind)).or_default();
        // Tracks are read in parallel: the lowest place is the one answer that always repeats.
        if places.first().is_none_or(|&first| place < first) {
            *text = message();
        }
        places.insert(place);
        if places.len() > PLACES {
            places.pop_last();
        }
    }

    fn lock(&self) -> MutexGuard<'_, Found> {
        self.found.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
