//! The results of a check. Field names are JSON keys; times are ticks.

use hvtrace_model::Ticks;
use serde::Serialize;

use crate::Who;

/// How a rule came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The trace shows that it holds.
    Passed,
    /// The trace shows that it does not.
    Failed,
    /// What was seen obeys it, but missing events or a delay that never ended might not.
    Undecided,
    /// The trace has nothing that it applies to.
    MatchesNothing,
}

/// What a rule's value counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Unit {
    Ticks,
    Count,
    PerSecond,
    /// From 0 to 1.
    Share,
}

/// One rule's result.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Outcome {
    pub name: String,
    pub require: String,
    pub verdict: Verdict,
    /// What was measured. A percentile is rounded, but the verdict is exact.
    pub value: Option<f64>,
    pub unit: Unit,
    /// How many delays were measured, and how many of them broke the limit.
    pub samples: u64,
    pub over: u64,
    /// Why it is undecided, what to enable, or which of its VMs are not in the trace.
    pub note: Option<String>,
    /// The worst delays over the limit, if the rule failed; or those that never ended and leave it open.
    pub moments: Vec<Moment>,
}

/// One delay over a limit.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Moment {
    #[serde(flatten)]
    pub who: Who,
    pub start: Ticks,
    pub duration: Ticks,
}

/// The results of all rules.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Report {
    pub hz: Option<u64>,
    /// The time of the trace's first event.
    pub first: Ticks,
    /// Whether every rule passed.
    pub passed: bool,
    pub rules: Vec<Outcome>,
}
