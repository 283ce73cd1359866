//! Opening files, and the reports.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{panic, thread};

use hvtrace_analysis::{summary, why};
use hvtrace_export::arrow::{self, IntervalKind};
use hvtrace_formats::{Input, OpenOptions};
use hvtrace_model::{self as model, Diagnostic, Diagnostics, Offset, Stop, parse_hz};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use serde::Serialize;

use crate::errors::{TraceError, bad, parse_list, unopened};
use crate::filters::{Filters, Why};
use crate::share::Share;
use crate::table::{Query, Table};

/// How long a wait goes without a look for Ctrl-C.
pub const PATIENCE: Duration = Duration::from_millis(50);

#[pyclass(frozen, module = "hvtrace._native")]
pub struct Trace {
    whole: model::Trace,
    /// The file, if there is only one and it is a plain one.
    file: Option<Input>,
}

#[pymethods]
impl Trace {
    #[new]
    fn new(
        py: Python<'_>,
        paths: Vec<PathBuf>,
        format: Option<String>,
        hz: Option<&str>,
        vendor: Option<&str>,
        offset: Option<&str>,
    ) -> PyResult<Self> {
        let hz = hz.map(parse_hz).transpose().map_err(bad("hz"))?;
        let mut options = OpenOptions { format, hz, ..OpenOptions::default() };
        if let Some(vendor) = vendor {
            options = options.with("vendor", vendor);
        }
        let offsets = parse_list("offset", offset)?;
        py.detach(|| Self::open(&paths, &options, offsets))
    }

    #[getter]
    fn format(&self) -> &str {
        &self.whole.format
    }

    #[getter]
    fn hz(&self) -> Option<u64> {
        self.whole.clock.hz
    }

    fn diagnostics(&self) -> PyResult<String> {
        json(&self.whole.diagnostics.all())
    }

    fn summary(&self, py: Python<'_>, filters: Filters) -> PyResult<String> {
        self.report(py, |trace| Ok(summary::summarise(trace, &filters.resolve(trace)?)))
    }

    fn why(&self, py: Python<'_>, filters: Filters, asked: Why) -> PyResult<String> {
        self.report(py, |trace| {
            Ok(why::ask(trace, &asked.question(trace, filters.resolve(trace)?)?))
        })
    }

    fn table(
        &self,
        py: Python<'_>,
        name: &str,
        kind: Option<&str>,
        filters: Filters,
        share: Option<Share>,
        complain: Py<PyAny>,
    ) -> PyResult<Table> {
        let table = table_named(name, kind)?;
        let mut trace = self.for_one_call();
        let selector = py.detach(|| {
            let mut selector = filters.resolve(&trace)?;
            if let Some(share) = share {
                trace = share.of(&trace, self.file.as_ref(), &mut selector)?;
            }
            PyResult::Ok(selector)
        })?;
        let lasting = self.whole.diagnostics.clone();
        Ok(Table::new(Query { table, trace, selector, lasting, complain }))
    }

    /// The columns of a table, which need no file.
    #[staticmethod]
    fn empty_table(py: Python<'_>, name: &str, kind: Option<&str>) -> PyResult<Table> {
        let (table, trace) = (table_named(name, kind)?, model::Trace::new(""));
        let (selector, lasting) = Default::default();
        Ok(Table::new(Query { table, trace, selector, lasting, complain: py.None() }))
    }
}

impl Trace {
    fn open(paths: &[PathBuf], options: &OpenOptions, offsets: Vec<Offset>) -> PyResult<Self> {
        let [first, others @ ..] = paths else { return Err(PyValueError::new_err("name a trace")) };
        let offsets = match offsets[..] {
            [] => vec![Offset::Auto; others.len()],
            [Offset::Same] => vec![Offset::Same; others.len()],
            _ if offsets.len() == others.len() => offsets,
            _ => return Err(bad("offset")("it takes one value for each file after the first")),
        };
        if others.is_empty() && first.is_file() {
            let file = Input::open(first).map_err(unopened)?;
            let whole = hvtrace_formats::open_input(&file, options).map_err(unopened)?;
            return Ok(Self { whole, file: Some(file) });
        }
        let name = |path: &Path| path.display().to_string();
        let open = |path| hvtrace_formats::open(path, options).map_err(unopened);
        let (trace, mut opened) = (open(first)?, Vec::new());
        for (path, offset) in others.iter().zip(offsets) {
            opened.push((name(path), open(path)?, offset));
        }
        let whole = trace.combine(&name(first), opened);
        Ok(Self {
            whole: whole.map_err(|cause| TraceError::new_err(cause.to_string()))?,
            file: None,
        })
    }

    /// Damage stays with the file, but a note about one call's filters must not reach the next.
    fn for_one_call(&self) -> model::Trace {
        let mut trace = self.whole.clone();
        let name = self.file.as_ref().map_or("", Input::name);
        trace.diagnostics = Diagnostics::join([trace.diagnostics]).for_file(name);
        trace
    }

    /// Runs `analyse` on another thread, so that this one can heed Ctrl-C.
    fn report<R: Serialize>(
        &self,
        py: Python<'_>,
        analyse: impl FnOnce(&model::Trace) -> PyResult<R> + Send,
    ) -> PyResult<String> {
        #[derive(Serialize)]
        struct Document<R> {
            #[serde(flatten)]
            report: R,
            diagnostics: Vec<Diagnostic>,
        }
        let document = |trace: &model::Trace| {
            let (report, mut diagnostics) = (analyse(trace)?, trace.diagnostics.all());
            if self.file.is_some() {
                // As one log has them.
                diagnostics.sort_by_key(|it| (it.severity, it.kind));
            }
            json(&Document { report, diagnostics })
        };
        let (stop, (alive, ended)) = (&Stop::default(), mpsc::channel::<()>());
        let work = || {
            let _alive = alive;
            // Nobody looks at the result after a stop.
            stop.read(&self.for_one_call(), document).unwrap_or(Ok(String::new()))
        };
        py.detach(move || {
            thread::scope(|threads| {
                let worker = thread::Builder::new().spawn_scoped(threads, work)?;
                while ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                    let signals = Python::try_attach(|py| py.check_signals());
                    signals.transpose().inspect_err(|_| stop.now())?;
                }
                worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
            })
        })
    }
}

fn table_named(name: &str, kind: Option<&str>) -> PyResult<arrow::Table> {
    let kinds = if kind.is_some() { parse_list("kind", kind)? } else { IntervalKind::ALL.into() };
    match name {
        "events" => Ok(arrow::Table::Events),
        "intervals" => Ok(arrow::Table::Intervals(kinds)),
        "histograms" => Ok(arrow::Table::Histograms(kinds)),
        "samples" => Ok(arrow::Table::Samples),
        _ => Err(bad("table")(format!("there is no `{name}`"))),
    }
}

pub fn json(value: &impl Serialize) -> PyResult<String> {
    serde_json::to_string(value).map_err(|cause| TraceError::new_err(cause.to_string()))
}
