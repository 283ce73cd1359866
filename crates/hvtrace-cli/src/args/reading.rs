//! The flags of a command that answers one question about a trace, and its course.

use anyhow::Result;
use hvtrace_model::{Selector, Trace};
use hvtrace_session::Copying;
use serde::Serialize;

use super::{Filters, Input, Report};
use crate::Status;
use crate::asking::ask;
use crate::render::Page;

/// A trace, filters, and the form of the answer.
#[derive(clap::Args, Clone, Debug)]
#[command(about = None, long_about = None)]
pub struct Reading {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    pub filters: Filters,
    #[command(flatten)]
    pub report: Report,
}

impl Reading {
    /// Opens the trace, has `analyse` read it, and prints the result as JSON or as its `page`.
    pub fn answer<R: Serialize>(
        &self,
        analyse: impl FnOnce(&Trace, Selector) -> Result<R>,
        page: impl FnOnce(&R, &Trace) -> Page,
    ) -> Result<Status> {
        self.answer_with(self.filters.copying(), analyse, page)
    }

    /// As [`Reading::answer`], where the filters do not decide whether the file is copied.
    pub fn answer_with<R: Serialize>(
        &self,
        copying: Copying,
        analyse: impl FnOnce(&Trace, Selector) -> Result<R>,
        page: impl FnOnce(&R, &Trace) -> Page,
    ) -> Result<Status> {
        let session = self.input.open_with(copying)?;
        let selector = self.filters.resolve(&session)?;
        let result = ask(&session, "Reading", |trace| analyse(trace, selector))??;
        let trace = session.trace();
        self.report.print(&result, [trace], || page(&result, trace))?;
        self.input.finish(trace)
    }
}
