//! The page's questions: their parameters, and how each is answered. Every moment counts ticks from
//! the trace's first event.

use std::fmt::Display;
use std::str::FromStr;

use hvtrace_analysis::DelayKind;
use hvtrace_model::{Filter, Ticks, Window};
use hvtrace_session::Watch;
use serde::Deserialize;

use crate::Viewer;
use crate::answers::Asker;
use crate::error::{Error, Result};
use crate::events::{EventPage, EventSearch};
use crate::findings::Findings;
use crate::flames::Flames;
use crate::gaps::Gaps;
use crate::index::{Heat, Layout, Slice};
use crate::statistics::Statistics;
use crate::waterfall::Waterfall;

/// The most columns of all layers together, and the most events, in one answer.
const MOST_CELLS: u64 = 1 << 21;
const MOST_EVENTS: usize = 1000;
const USUAL_EVENTS: usize = 100;

/// A part of the trace. Without its bounds, all of it.
#[derive(Deserialize)]
pub struct RangeQuery {
    from: Option<Ticks>,
    until: Option<Ticks>,
}

impl RangeQuery {
    fn window(&self, layout: &Layout) -> Window {
        Window {
            from: self.from.map(|offset| layout.time(offset)),
            until: self.until.map(|offset| layout.time(offset)),
        }
    }
}

#[derive(Deserialize)]
pub struct SlicesQuery {
    /// With commas between.
    layers: String,
    from: Ticks,
    until: Ticks,
    /// A column is 2 to this power ticks wide.
    shift: u32,
}

/// The filters are those of the command line, under the names of their flags.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct EventsQuery {
    from: Ticks,
    until: Option<Ticks>,
    limit: Option<usize>,
    backwards: bool,
    search: String,
    cpu: String,
    vm: String,
    event: String,
    r#where: String,
}

impl EventsQuery {
    fn filter(&self) -> Result<Filter> {
        Ok(Filter {
            cpus: parse("cpu", &self.cpu)?.unwrap_or_default(),
            vms: parse("vm", &self.vm)?.unwrap_or_default(),
            events: parse_list("event", &self.event)?,
            conditions: parse("where", &self.r#where)?.into_iter().collect(),
            ..Filter::default()
        })
    }
}

/// Some time of one task.
#[derive(Deserialize)]
pub struct ExplainQuery {
    track: usize,
    start: Ticks,
    end: Ticks,
    /// Only delays of this kind.
    kind: Option<DelayKind>,
}

/// `None` if the parameter is blank.
fn parse<T: FromStr<Err: Display>>(name: &str, text: &str) -> Result<Option<T>> {
    match text.trim() {
        "" => Ok(None),
        text => text.parse().map(Some).map_err(|cause| Error::Invalid(format!("{name}: {cause}"))),
    }
}

fn parse_list<T: FromStr<Err: Display>>(name: &str, text: &str) -> Result<Vec<T>> {
    text.split(',').filter_map(|item| parse(name, item).transpose()).collect()
}

impl Viewer {
    pub(crate) fn slices(&self, query: SlicesQuery, _: &Watch) -> Result<Vec<Slice>> {
        let index = self.index()?;
        let layers: Vec<usize> = parse_list("layers", &query.layers)?;
        let columns = query.until.saturating_sub(query.from).checked_shr(query.shift).unwrap_or(0);
        if columns.saturating_mul(layers.len() as u64) > MOST_CELLS {
            return Err(Error::Invalid("too many layers or columns".into()));
        }
        let range = query.from..query.until;
        layers.into_iter().map(|layer| index.slice(layer, &range, query.shift)).collect()
    }

    pub(crate) fn heat(&self, query: RangeQuery, _: &Watch) -> Result<Heat> {
        let index = self.index()?;
        index.heat(&index.layout.range(query.window(&index.layout)))
    }

    pub(crate) fn gaps(&self, query: RangeQuery, _: &Watch) -> Result<Gaps> {
        let index = self.index()?;
        let (_, bookmarks) = self.opened()?;
        let range = index.layout.range(query.window(&index.layout));
        self.files.while_unchanged(|| Gaps::find(index, bookmarks, &range))?
    }

    pub(crate) fn events(&self, query: EventsQuery, watch: &Watch) -> Result<EventPage> {
        let layout = &self.index()?.layout;
        let (session, bookmarks) = self.opened()?;
        // A filter that selects nothing says why in the diagnostics. No other search may see that.
        let session = session.with_own_notes();
        let diagnostics = &session.trace().diagnostics;
        let of_the_files = diagnostics.all();

        let search = EventSearch {
            trace: session.trace(),
            bookmarks,
            first: layout.first,
            selector: session.select(&query.filter()?)?,
            text: parse("search", &query.search.to_ascii_lowercase())?,
            watch,
        };
        let range = query.from..query.until.unwrap_or(layout.duration.saturating_add(1));
        let limit = query.limit.unwrap_or(USUAL_EVENTS).clamp(1, MOST_EVENTS);
        let mut page = self.files.while_unchanged(|| {
            if query.backwards {
                search.last_of(range, limit)
            } else {
                search.first_of(range, limit)
            }
        })??;
        let notes = diagnostics.all().into_iter().filter(|note| !of_the_files.contains(note));
        page.hints = notes.map(|note| note.message).collect();
        Ok(page)
    }

    pub(crate) fn statistics(&self, query: RangeQuery, watch: &Watch) -> Result<Statistics> {
        self.ask(&query, watch, |asker| asker.statistics())
    }

    pub(crate) fn profile(&self, query: RangeQuery, watch: &Watch) -> Result<Flames> {
        self.ask(&query, watch, |asker| self.flames(asker))
    }

    pub(crate) fn boot(&self, query: RangeQuery, watch: &Watch) -> Result<Waterfall> {
        self.ask(&query, watch, |asker| asker.waterfall())
    }

    /// The task's worst delays that overlap the time.
    pub(crate) fn explain(&self, query: ExplainQuery, watch: &Watch) -> Result<Findings> {
        let until = query.end.max(query.start.saturating_add(1));
        let range = RangeQuery { from: Some(query.start), until: Some(until) };
        self.ask(&range, watch, |asker| asker.findings_about(query.track, query.kind))?
    }

    /// Runs an analysis on a part of the trace.
    ///
    /// It reads all of the trace even so: only the whole shows what a task is called, that it is a
    /// vCPU, and whether its waits can be trusted.
    fn ask<T>(
        &self,
        range: &RangeQuery,
        watch: &Watch,
        analysis: impl FnOnce(&Asker<'_>) -> T,
    ) -> Result<T> {
        let asker = self.asker(range.window(&self.index()?.layout))?;
        let (session, _) = self.opened()?;
        let ask = || session.ask(watch, |trace| analysis(&Asker { trace, ..asker }));
        Ok(self.files.while_unchanged(ask)??)
    }
}
