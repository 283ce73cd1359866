//! Budgets for a trace, such as "p99 wake latency under 200 µs", to guard against regressions.
//!
//! A rule passes only if the trace shows that it holds. One that matches nothing, or that lost
//! events leave open, does not.

mod evidence;
mod judge;
mod requirement;
mod scope;

pub use requirement::Requirement;

use std::fmt::Display;
use std::str::FromStr;

use hvtrace_model::{CpuSet, NoRate, Selector, Ticks, Trace, VmSelector};
use serde::{Deserialize, Deserializer, Serialize};

use crate::why::Who;
use crate::{DelayKind, Delays};
use evidence::{Evidence, Watch};
use requirement::Measure;

/// The contents of a rules file.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rules {
    /// One for each `[[rule]]`.
    #[serde(rename = "rule", default, deserialize_with = "applicable")]
    pub rules: Vec<Rule>,
}

/// One budget, and what it applies to.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// What to call it; by default, its requirement.
    pub name: Option<String>,
    /// What must hold.
    #[serde(deserialize_with = "parsed")]
    pub require: Requirement,
    /// Only these VMs or processes, by id or name.
    #[serde(default, deserialize_with = "parsed")]
    pub vm: VmSelector,
    /// Only this vCPU or thread.
    pub vcpu: Option<u32>,
    /// Only these CPUs.
    #[serde(default, deserialize_with = "parsed")]
    pub cpu: CpuSet,
    /// Only exits, interrupts or lock states whose name fits this glob.
    pub reason: Option<String>,
}

/// Refuses a rule with a key that cannot narrow it.
fn applicable<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Rule>, D::Error> {
    let rules = Vec::<Rule>::deserialize(input)?;
    for (number, rule) in (1..).zip(&rules) {
        let (measure, text) = (rule.require.measure, &rule.require.text);
        let fault = if rule.reason.is_some()
            && !measure.delay_kind().is_some_and(DelayKind::has_reason)
        {
            "`reason`, which only long_exit, blocked_in_host, interrupt_latency and lock_wait have"
        } else if measure.is_of_no_task() && (!rule.vm.is_all() || rule.vcpu.is_some()) {
            "`vm` or `vcpu`, since it belongs to no task; use `cpu`"
        } else {
            continue;
        };
        return Err(serde::de::Error::custom(format!(
            "rule {number}: `{text}` cannot be narrowed by {fault}"
        )));
    }
    Ok(rules)
}

/// Reads a string, or a bare number, as the command line would.
fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(input: D) -> Result<T, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a string or a number")]
    enum Written {
        Text(String),
        Number(u32),
    }
    let text = match Written::deserialize(input)? {
        Written::Text(text) => text,
        Written::Number(number) => number.to_string(),
    };
    text.parse().map_err(serde::de::Error::custom)
}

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

/// Reads a whole trace and judges each rule, within `selector`.
pub fn check(trace: &Trace, selector: &Selector, rules: &Rules) -> Result<Report, NoRate> {
    let watch = |rule: &Rule| {
        let limit = match rule.require.measure {
            Measure::Percentile(.., limit) | Measure::Mean(_, limit) => {
                Some(limit.ticks(&trace.clock)?)
            }
            Measure::Rate(..) if trace.clock.hz.is_none() => return Err(NoRate),
            _ => None,
        };
        let lanes = trace
            .lanes()
            .into_iter()
            .map(|lane| selector.cpus.contains(lane.cpu) && rule.cpu.contains(lane.cpu));
        Ok(Watch {
            kind: rule.require.measure.delay_kind(),
            limit: limit.map(|limit| (rule.require.relation, limit)),
            lanes: lanes.collect(),
            seen: Default::default(),
        })
    };
    let watches: Vec<_> = rules.rules.iter().map(watch).collect::<Result<_, _>>()?;
    // The judge knows the unseen tasks, and calls their rules undecided.
    let start = || Evidence::new(trace, selector, watches.clone());
    let (mut evidence, machine, totals) = Delays::replay(trace, selector, start, |_, _, _| false);
    evidence.finish(&machine);
    let counts_losses =
        rules.rules.iter().any(|rule| matches!(rule.require.measure, Measure::Lost(_)));
    let in_window = (counts_losses && !selector.window.is_all()).then(|| {
        hvtrace_engine::count_selected(
            trace,
            &Selector { window: selector.window, ..Selector::default() },
        )
    });

    let judge = judge::Judge {
        trace,
        selector,
        machine: &machine,
        totals: &totals,
        totals_in_window: in_window.as_ref().unwrap_or(&totals),
        evidence: &evidence,
        unseen: machine.unseen_tasks(),
    };
    let rules: Vec<_> = rules
        .rules
        .iter()
        .zip(&evidence.watches)
        .map(|(rule, watch)| judge.rule(rule, watch))
        .collect();
    let passed = !rules.is_empty() && rules.iter().all(|rule| rule.verdict == Verdict::Passed);
    Ok(Report { hz: trace.clock.hz, first: machine.start(), passed, rules })
}
