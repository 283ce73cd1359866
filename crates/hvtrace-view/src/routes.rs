//! What the page can ask. Every time counts ticks from the trace's first event.

use std::borrow::Cow;

use hvtrace_analysis::why::Question;
use hvtrace_model::{Selector, Ticks, Window};
use serde::Serialize;

use crate::Viewer;
use crate::answers::{Asker, FINDINGS};
use crate::error::{Error, Result};
use crate::events::{self, EventSearch};
use crate::pass::{Pass, Wanted};
use crate::query::Query;

pub const PAGE: &str = include_str!("../assets/index.html");
pub const SCRIPT: &str = include_str!("../assets/viewer.js");
pub const STYLE: &str = include_str!("../assets/viewer.css");

/// The most columns of all layers together, and the most events, in one answer.
const MOST_CELLS: u64 = 1 << 21;
const MOST_EVENTS: usize = 1000;
const JSON: &str = "application/json";

/// A media type and a body.
pub type Reply<'a> = (&'static str, Cow<'a, [u8]>);

fn json(value: &impl Serialize) -> Result<Reply<'static>> {
    let body = serde_json::to_vec(value).map_err(|cause| Error::Unavailable(cause.to_string()))?;
    Ok((JSON, body.into()))
}

impl Viewer {
    /// `None` if there is no such route.
    pub(crate) fn route(
        &self,
        name: &str,
        query: &Query,
        wanted: &Wanted,
    ) -> Option<Result<Reply<'_>>> {
        let file = |kind, text: &'static str| Ok((kind, text.as_bytes().into()));
        Some(match name {
            "" => file("text/html; charset=utf-8", PAGE),
            "viewer.js" => file("text/javascript; charset=utf-8", SCRIPT),
            "viewer.css" => file("text/css; charset=utf-8", STYLE),
            "progress" => json(&self.progress()),
            "layout" => self.index().and_then(|index| json(&index.layout)),
            "slices" => self.slices(query),
            "events" => self.events(query, wanted),
            "statistics" => self.ask(query, Pass::wanted(wanted), |asker| asker.summary()),
            "profile" => self.ask(query, Pass::wanted(wanted), |asker| self.profile(asker)),
            "boot" => self.ask(query, Pass::wanted(wanted), |asker| asker.boot()),
            "explain" => self.explain(query, wanted),
            _ => self.overview(name)?.map(|report| (JSON, report.into())),
        })
    }

    fn slices(&self, query: &Query) -> Result<Reply<'_>> {
        let (index, layers) = (self.index()?, query.list::<usize>("layers")?);
        let (range, shift) =
            (query.required("from")?..query.required::<Ticks>("until")?, query.required("shift")?);
        let columns = range.end.saturating_sub(range.start).checked_shr(shift).unwrap_or(0);
        if columns.saturating_mul(layers.len() as u64) > MOST_CELLS {
            return Err(Error::Invalid("too many layers or columns".into()));
        }
        let slices = layers.into_iter().map(|layer| index.slice(layer, &range, shift));
        json(&slices.collect::<Result<Vec<_>>>()?)
    }

    fn events(&self, query: &Query, wanted: &Wanted) -> Result<Reply<'_>> {
        let ((trace, bookmarks), index) = (self.trace()?, self.index()?);
        let search = EventSearch {
            trace,
            bookmarks,
            first: index.first(),
            selector: events::selector(trace, query)?,
            text: query.text("search").map(str::to_ascii_lowercase),
            wanted: wanted.clone(),
        };
        let until = query.optional("until")?.unwrap_or(index.layout.duration.saturating_add(1));
        let range = query.optional("from")?.unwrap_or(0)..until;
        let limit = query.optional("limit")?.unwrap_or(100).clamp(1, MOST_EVENTS);
        json(&match query.optional("backwards")? {
            Some(true) => search.last_of(range, limit),
            _ => search.first_of(range, limit),
        })
    }

    /// Runs an analysis for the range from `from` to `until`.
    fn ask(
        &self,
        query: &Query,
        pass: Pass,
        analysis: impl FnOnce(&Asker<'_>) -> serde_json::Value,
    ) -> Result<Reply<'_>> {
        let time = |name| query.optional(name)?.map(|time| self.absolute(time)).transpose();
        let asker = self.asker(Window { from: time("from")?, until: time("until")? })?;
        json(&analysis(&Asker { trace: &pass.over(asker.trace), ..asker }))
    }

    /// The delays of the task of `track` that span the middle of `start` to `end`.
    fn explain(&self, query: &Query, wanted: &Wanted) -> Result<Reply<'_>> {
        let track = self.index()?.layout.tracks.get(query.required::<usize>("track")?);
        let task = track.and_then(|track| track.task.as_ref());
        let task = task.ok_or_else(|| Error::Invalid("that track is no task's".into()))?;
        let (start, end) =
            (self.absolute(query.required("start")?)?, self.absolute(query.required("end")?)?);
        // A thread's process may become known only later.
        let vms = task.vm.filter(|_| task.tid.is_none()).map(|vm| vm.to_string().parse());
        let question = Question {
            selector: Selector { vms: vms.transpose()?.unwrap_or_default(), ..Selector::default() },
            vcpu: task.tid.or(Some(task.vcpu)),
            at: Some(start.midpoint(end)),
            worst: FINDINGS,
            ..Question::default()
        };
        // Reading on for a tenth lets the delays end that hold this one, and tasks get their names.
        let until = end.saturating_add(self.index()?.layout.duration / 10);
        let pass = Pass { until: Some(until), ..Pass::wanted(wanted) };
        self.ask(query, pass, |asker| asker.why(&question))
    }
}
