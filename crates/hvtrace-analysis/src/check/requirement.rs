//! What a rule demands: `p99(wake_latency) < 200us`, `share(runnable) < 5%`, `lost_events == 0`.

use std::str::FromStr;

use hvtrace_engine::{DelayKind, Usage};
use hvtrace_model::{ConditionKind, RunState, Span};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Relation {
    Below,
    AtMost,
    Equal,
    AtLeast,
    Above,
}

impl Relation {
    /// Longer signs first, so that `<=` is not read as `<`.
    const SIGNS: [(&str, Self); 5] = [
        ("<=", Self::AtMost),
        (">=", Self::AtLeast),
        ("==", Self::Equal),
        ("<", Self::Below),
        (">", Self::Above),
    ];

    pub fn holds<T: PartialOrd>(self, value: T, limit: T) -> bool {
        match self {
            Self::Below => value < limit,
            Self::AtMost => value <= limit,
            Self::Equal => value == limit,
            Self::AtLeast => value >= limit,
            Self::Above => value > limit,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Measure {
    /// A percentile in millionths; `max` is all of them.
    Percentile(DelayKind, u64, Span),
    Mean(DelayKind, Span),
    Count(DelayKind, f64),
    Rate(DelayKind, f64),
    /// Limits of shares are from 0 to 1.
    StateShare(RunState, f64),
    ConditionShare(ConditionKind, f64),
    CpuShare(Usage, f64),
    Lost(f64),
    /// A percentile of the time from a wake-up until the next sleep.
    ResponseTime(u64, Span),
    /// The most by which an interval between two cycles differs from the period.
    Jitter(Span),
}

impl Measure {
    pub fn is_of_no_task(self) -> bool {
        matches!(self, Self::Lost(_) | Self::CpuShare(Usage::Idle, _))
    }

    pub fn delay_kind(self) -> Option<DelayKind> {
        match self {
            Self::Percentile(kind, ..)
            | Self::Mean(kind, _)
            | Self::Count(kind, _)
            | Self::Rate(kind, _) => Some(kind),
            Self::StateShare(..)
            | Self::ConditionShare(..)
            | Self::CpuShare(..)
            | Self::Lost(_)
            | Self::ResponseTime(..)
            | Self::Jitter(_) => None,
        }
    }
}

/// One demand on a trace.
#[derive(Clone, Debug, PartialEq)]
pub struct Requirement {
    pub(super) text: String,
    pub(super) measure: Measure,
    pub(super) relation: Relation,
}

impl FromStr for Requirement {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let split = |&(sign, relation): &(&str, Relation)| Some((text.split_once(sign)?, relation));
        let ((left, limit), relation) = Relation::SIGNS.iter().find_map(split).ok_or(
            "expected a comparison, such as `p99(wake_latency) < 200us`, `share(runnable) < 5%` or `lost_events == 0`",
        )?;
        let mut words = left.split(['(', ')', ' ']).filter(|word| !word.is_empty());
        let function = words.next().unwrap_or("");
        let subject = words.next().unwrap_or("");
        let limit = limit.trim();
        if let Some(extra) = words.next() {
            return Err(format!(
                "`{extra}` is one word too many; a rule's `vm`, `vcpu` and `reason` narrow it"
            ));
        }
        let measure = match function {
            "lost_events" if subject.is_empty() => Measure::Lost(number(limit)?),
            "max" if subject == "jitter" => Measure::Jitter(limit.parse()?),
            _ if subject == "jitter" => {
                return Err("a limit on jitter is written `max(jitter)`".into());
            }
            "count" | "rate" | "mean" if subject == "response_time" => {
                return Err(
                    "a deadline is written `max(response_time)`, or with a percentile".into()
                );
            }
            _ if subject == "response_time" => {
                Measure::ResponseTime(percentile(function)?, limit.parse()?)
            }
            "share" => share(subject, limit)?,
            "count" => Measure::Count(kind(subject)?, number(limit)?),
            "rate" => Measure::Rate(kind(subject)?, number(limit.trim_end_matches("/s"))?),
            "mean" => Measure::Mean(kind(subject)?, limit.parse()?),
            _ => {
                let millionths = percentile(function)?;
                Measure::Percentile(kind(subject)?, millionths, limit.parse()?)
            }
        };
        let is_duration = matches!(
            measure,
            Measure::Percentile(..)
                | Measure::Mean(..)
                | Measure::ResponseTime(..)
                | Measure::Jitter(_)
        );
        if is_duration && !matches!(relation, Relation::Below | Relation::AtMost) {
            return Err("a budget for a delay is an upper limit: use < or <=".into());
        }
        Ok(Self { text: text.trim().into(), measure, relation })
    }
}

fn number(text: &str) -> Result<f64, String> {
    let value = text
        .trim()
        .replace('_', "")
        .parse::<f64>()
        .ok()
        .filter(|value| value.is_finite() && *value >= 0.0);
    value.ok_or_else(|| format!("`{text}` is no number; write it as 1000 or 2.5"))
}

fn percentile(function: &str) -> Result<u64, String> {
    let percent = if function == "max" {
        Some(100.0)
    } else {
        function.strip_prefix('p').and_then(|it| number(it).ok())
    };
    let percent = percent.filter(|&percent| percent > 0.0 && percent <= 100.0).ok_or_else(|| {
        format!("`{function}` is no measure; use max, mean, p50, p99, p99.9, count, rate, share or lost_events")
    })?;
    Ok(((percent * 10_000.0).round() as u64).max(1))
}

fn kind(name: &str) -> Result<DelayKind, String> {
    if name == "exit" { Ok(DelayKind::LongExit) } else { name.parse() }
}

fn share(subject: &str, limit: &str) -> Result<Measure, String> {
    let limit = number(limit.strip_suffix('%').ok_or("write a share in percent, as 5%")?)? / 100.0;
    Ok(match subject {
        "running" => Measure::StateShare(RunState::Running, limit),
        "runnable" => Measure::StateShare(RunState::Runnable, limit),
        "blocked" => Measure::StateShare(RunState::Blocked, limit),
        "offline" => Measure::StateShare(RunState::Offline, limit),
        "throttled" => Measure::ConditionShare(ConditionKind::Throttled, limit),
        "paused" => Measure::ConditionShare(ConditionKind::Paused, limit),
        "guest" => Measure::CpuShare(Usage::Guest, limit),
        "hypervisor" => Measure::CpuShare(Usage::Hypervisor, limit),
        "host" => Measure::CpuShare(Usage::Host, limit),
        "idle" => Measure::CpuShare(Usage::Idle, limit),
        _ => {
            return Err(format!(
                "`{subject}` is none of running, runnable, blocked, offline, throttled, paused, guest, hypervisor, host, idle"
            ));
        }
    })
}
