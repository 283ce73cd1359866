//! The keyword arguments that select part of a trace, or ask `why`.

use hvtrace_analysis::why::Question;
use hvtrace_model::{Filter, Moment, Selector, Span, Trace};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::errors::{bad, parse, parse_list};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Filters {
    since: Option<String>,
    until: Option<String>,
    cpu: Option<String>,
    vm: Option<String>,
    thread: Option<String>,
    event: Option<String>,
    #[pyo3(item("where"))]
    condition: Option<String>,
}

impl Filters {
    pub fn resolve(&self, trace: &Trace) -> PyResult<Selector> {
        let mut filter = Filter {
            from: parse("since", self.since.as_deref())?,
            until: parse("until", self.until.as_deref())?,
            cpus: parse("cpu", self.cpu.as_deref())?.unwrap_or_default(),
            vms: parse("vm", self.vm.as_deref())?.unwrap_or_default(),
            events: parse_list("event", self.event.as_deref())?,
            conditions: parse("where", self.condition.as_deref())?.into_iter().collect(),
        };
        if let Some(threads) = &self.thread {
            filter.vms = filter.vms.with_threads(threads).map_err(bad("thread"))?;
        }
        filter.resolve(trace).map_err(|cause| PyValueError::new_err(cause.to_string()))
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Why {
    vcpu: Option<u32>,
    at: Option<String>,
    kind: Option<String>,
    threshold: Option<String>,
    pattern_threshold: f64,
    top: usize,
}

impl Why {
    pub fn question(&self, trace: &Trace, selector: Selector) -> PyResult<Question> {
        let at: Option<Moment> = parse("at", self.at.as_deref())?;
        let threshold: Option<Span> = parse("threshold", self.threshold.as_deref())?;
        Ok(Question {
            selector,
            vcpu: self.vcpu,
            at: at.map(|at| at.resolve(trace)).transpose().map_err(bad("at"))?,
            kinds: parse_list("kind", self.kind.as_deref())?,
            worst: self.top,
            threshold: threshold
                .map(|it| it.ticks(&trace.clock))
                .transpose()
                .map_err(bad("threshold"))?,
            pattern_share: self.pattern_threshold / 100.0,
            ..Question::default()
        })
    }
}

/// The events that one of Spark's tasks reads: ranges of a file, each without its end.
#[derive(FromPyObject)]
pub struct Share {
    bytes: (u64, u64),
    ticks: (u64, u64),
}

impl From<Share> for hvtrace_session::Share {
    fn from(Share { bytes, ticks }: Share) -> Self {
        Self { bytes: bytes.0..bytes.1, ticks: ticks.0..ticks.1 }
    }
}
