//! What metadata frames hold: JSON, of one source or of the whole recording.

use hvtrace_model::{Clock, Diagnostics, Severity, Source, Trace};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::frame::Header;

/// The source number of the frames that hold a [`Recording`].
pub const RECORDING: u16 = u16::MAX;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Recording {
    /// The clock of every track, where that is not each source's own.
    pub timeline: Option<Clock>,
    /// How the files that this one was made from were cut.
    pub truncated: Vec<String>,
    /// What else was wrong with them.
    pub damage: Vec<String>,
}

impl Recording {
    pub fn of(trace: &Trace) -> Self {
        let all = trace.diagnostics.all();
        let told = |severity| {
            all.iter().filter(|it| it.severity == severity).map(ToString::to_string).collect()
        };
        let timeline = Some(trace.clock.clone());
        Self { timeline, truncated: told(Severity::Truncated), damage: told(Severity::Damage) }
    }

    /// Repeats the old damage, so that converting a file does not make it look whole.
    pub fn report(&self, log: &Diagnostics) {
        // Placed last, so that this file's own damage is the case shown.
        let told = |text: &String| format!("it was made from a damaged file: {}", printable(text));
        for (text, place) in self.truncated.iter().zip(1 << 63..) {
            log.truncated(place, || told(text));
        }
        for (text, place) in self.damage.iter().zip(1 << 63..) {
            log.damage("inherited", place, || told(text));
        }
    }
}

fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

pub fn parse<T: DeserializeOwned>(
    header: &Header,
    offset: u64,
    stored: &[u8],
    log: &Diagnostics,
) -> Option<T> {
    let mut json = Vec::new();
    header.unpack(offset, stored, &mut json, log).then_some(())?;
    let report = |cause: serde_json::Error| {
        header.report(offset, "bad_metadata", &printable(&cause.to_string()), log);
    };
    serde_json::from_slice(&json).map_err(report).ok()
}

/// Stands in for a source of which no copy could be read.
pub fn missing_source(number: u16, log: &Diagnostics) -> Source {
    log.damage("no_metadata", number.into(), || {
        format!("no metadata of source {number} could be read; its events are shown as raw words")
    });
    Source::new(&format!("source {number}"), hvtrace_model::DECLARED)
}
