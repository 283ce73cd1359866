//! Opening files, and the reports.

use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::{panic, thread};

use hvtrace_analysis::{summary, why};
use hvtrace_export::arrow::{self, IntervalKind};
use hvtrace_model::{self as model, Diagnostic, Selector, parse_hz};
use hvtrace_session::{Files, GuestFile, OpenOptions, Session, Watch};
use pyo3::prelude::*;
use serde::Serialize;

use crate::errors::{TraceError, bad, json, parse_list, unopened, unreadable};
use crate::filters::{Filters, Share, Why};
use crate::table::{PATIENCE, Query, Table};

#[pyclass(frozen, module = "hvtrace._native")]
pub struct Trace {
    session: Session,
    is_one_file: bool,
}

/// A report as the command line's `--json` has it.
#[derive(Serialize)]
struct Document<R> {
    #[serde(flatten)]
    report: R,
    diagnostics: Vec<Diagnostic>,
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
        guests: Vec<(Option<String>, PathBuf)>,
    ) -> PyResult<Self> {
        let hz = hz.map(parse_hz).transpose().map_err(bad("hz"))?;
        let mut options = OpenOptions { format, hz, ..OpenOptions::default() };
        if let Some(vendor) = vendor {
            options = options.with("vendor", vendor);
        }
        let mut files =
            Files { paths, offsets: parse_list("offset", offset)?, guests: Vec::new(), options };
        for (vm, path) in guests {
            let vm = vm.map(|vm| vm.parse()).transpose().map_err(bad("guests"))?;
            files.guests.push(GuestFile { vm, path });
        }
        let session = py.detach(|| Session::open(&files)).map_err(unopened)?.keeping_checkpoints();
        Ok(Self { session, is_one_file: files.paths.len() + files.guests.len() == 1 })
    }

    #[getter]
    fn format(&self) -> &str {
        &self.session.trace().format
    }

    #[getter]
    fn hz(&self) -> Option<u64> {
        self.session.trace().clock.hz
    }

    fn diagnostics(&self) -> PyResult<String> {
        json(&self.session.trace().diagnostics.all())
    }

    fn summary(&self, py: Python<'_>, filters: Filters) -> PyResult<String> {
        self.report(py, &filters, |trace, selector| Ok(summary::summarise(trace, &selector)))
    }

    fn why(&self, py: Python<'_>, filters: Filters, asked: Why) -> PyResult<String> {
        self.report(py, &filters, |trace, selector| {
            Ok(why::ask(trace, &asked.question(trace, selector)?))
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
        let mut session = self.session.with_own_notes();
        let selector = py.detach(|| {
            let mut selector = filters.resolve(session.trace())?;
            if let Some(share) = share.map(hvtrace_session::Share::from) {
                session = share.of(&session, &mut selector).map_err(unreadable)?;
            }
            PyResult::Ok(selector)
        })?;
        let lasting = self.session.trace().diagnostics.clone();
        Ok(Table::new(Query { table, session, selector, lasting, complain }))
    }

    /// The columns of a table, which need no file.
    #[staticmethod]
    fn empty_table(py: Python<'_>, name: &str, kind: Option<&str>) -> PyResult<Table> {
        Ok(Table::new(Query {
            table: table_named(name, kind)?,
            session: Session::from(model::Trace::new("")),
            selector: Selector::default(),
            lasting: model::Diagnostics::default(),
            complain: py.None(),
        }))
    }
}

impl Trace {
    /// Runs `analyse` on another thread, so that this one can heed Ctrl-C.
    fn report<R: Serialize>(
        &self,
        py: Python<'_>,
        filters: &Filters,
        analyse: impl FnOnce(&model::Trace, Selector) -> PyResult<R> + Send,
    ) -> PyResult<String> {
        py.detach(|| {
            thread::scope(|threads| {
                let watch = Watch::default();
                // An early return must end the worker, which the scope waits for.
                let _waiting = watch.cancel_on_drop();
                let (alive, ended) = mpsc::channel::<()>();
                let worker = thread::Builder::new().spawn_scoped(threads, move || {
                    let _alive = alive;
                    self.document(&watch, filters, analyse)
                })?;
                while ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                    Python::try_attach(|py| py.check_signals()).transpose()?;
                }
                worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
            })
        })
    }

    fn document<R: Serialize>(
        &self,
        watch: &Watch,
        filters: &Filters,
        analyse: impl FnOnce(&model::Trace, Selector) -> PyResult<R>,
    ) -> PyResult<String> {
        let session = self.session.with_own_notes();
        // Filters are resolved under the watch too: a time from the end takes a whole pass.
        let outcome = session.ask(watch, |trace| analyse(trace, filters.resolve(trace)?));
        let report = outcome.map_err(|cancelled| TraceError::new_err(cancelled.to_string()))??;
        let mut diagnostics = session.trace().diagnostics.all();
        if self.is_one_file {
            // The command line keeps these in one log, which has them in this order.
            diagnostics.sort_by_key(|it| (it.severity, it.kind));
        }
        json(&Document { report, diagnostics })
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
