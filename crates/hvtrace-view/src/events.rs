//! Pages of the table of events.

use std::collections::VecDeque;
use std::fmt::Write;
use std::ops::Range;

use hvtrace_analysis::Selection;
use hvtrace_engine::InTimeOrder;
use hvtrace_model::{
    Entry, EventType, Filter, Mark, Origin, Selector, Ticks, Trace, TypeCache, Value, Window,
};
use serde::Serialize;

use crate::bookmarks::Bookmarks;
use crate::error::Result;
use crate::pass::{Pass, Wanted};
use crate::query::Query;

/// A page ends between two times, so that the next can start at a time, unless that makes it
/// longer by this many rows.
const MOST_TIES: usize = 5000;
/// Longer values are cut.
const LONGEST_VALUE: usize = 256;

#[derive(Debug, Serialize)]
pub struct EventRow {
    time: Ticks,
    cpu: u32,
    name: String,
    fields: Vec<(String, String)>,
    /// It is no event, but says that some are missing.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    gap: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct EventPage {
    rows: Vec<EventRow>,
    /// Whether more may follow, in the direction that was read.
    more: bool,
}

/// Which events to list. Times count from `first`.
pub struct EventSearch<'a> {
    pub trace: &'a Trace,
    pub bookmarks: &'a Bookmarks,
    pub first: Ticks,
    pub selector: Selector,
    /// In lower case.
    pub text: Option<String>,
    pub wanted: Wanted,
}

/// The filters of the command line, under the names of their flags.
pub fn selector(trace: &Trace, query: &Query) -> Result<Selector> {
    let filter = Filter {
        cpus: query.optional("cpu")?.unwrap_or_default(),
        vms: query.optional("vm")?.unwrap_or_default(),
        events: query.list("event")?,
        conditions: query.optional("where")?.into_iter().collect(),
        ..Filter::default()
    };
    Ok(filter.resolve(trace)?)
}

impl EventSearch<'_> {
    /// About `limit` events from the start of `range` on.
    pub fn first_of(&self, range: Range<Ticks>, limit: usize) -> EventPage {
        let mut page = EventPage::default();
        self.scan(range, |row| {
            let is_tie = page.rows.last().is_some_and(|last| last.time >= row.time);
            page.more = page.rows.len() >= if is_tie { limit + MOST_TIES } else { limit };
            page.rows.extend((!page.more).then_some(row));
            !page.more
        });
        page
    }

    /// About `limit` events up to the end of `range`. Tracks are read forwards only, so it tries
    /// ever longer stretches before that.
    pub fn last_of(&self, range: Range<Ticks>, limit: usize) -> EventPage {
        let (mut rows, mut end, mut more) = (VecDeque::new(), range.end, false);
        let whole = range.end.saturating_sub(range.start);
        let mut length = if self.selector.vms.is_all() { (whole >> 16).max(1) } else { whole };
        while rows.len() < limit && end > range.start && (self.wanted)() {
            let (start, room) = (end.saturating_sub(length).max(range.start), limit - rows.len());
            let mut earlier = VecDeque::<EventRow>::new();
            self.scan(start..end, |row| {
                earlier.push_back(row);
                let ties = earlier.partition_point(|row| row.time <= earlier[0].time).max(1);
                if earlier.len() - ties >= room || earlier.len() > room + MOST_TIES {
                    earlier.drain(..ties);
                    more = true;
                }
                true
            });
            earlier.append(&mut rows);
            (rows, end, length) = (earlier, start, length.saturating_mul(4));
        }
        EventPage { rows: rows.into(), more: more || end > range.start }
    }

    fn scan(&self, range: Range<Ticks>, mut take: impl FnMut(EventRow) -> bool) {
        let [from, until] = [range.start, range.end].map(|time| self.first.saturating_add(time));
        // Whose an event is depends on all that came before it.
        let resumed = self.selector.vms.is_all().then(|| self.bookmarks.from(from));
        let pass = Pass { until: Some(until), ..Pass::wanted(&self.wanted) };
        let mut entries = pass.over(resumed.as_ref().unwrap_or(self.trace)).entries();
        let window = Window { from: Some(from), until: Some(until) };
        let mut selection =
            Selection::new(self.trace, Selector { window, ..self.selector.clone() });
        let mut speller = Speller::default();
        while let Some((origin, entry)) = entries.next() {
            if selection.accepts(origin, &entry)
                && let Some(row) = speller.row(self, origin, &entry)
                && !take(row)
            {
                break;
            }
        }
    }
}

#[derive(Default)]
struct Speller {
    types: TypeCache<EventType>,
    line: String,
}

impl Speller {
    /// `None` if the entry is not shown, or lacks the text that is searched for.
    fn row(
        &mut self,
        search: &EventSearch<'_>,
        origin: &Origin,
        entry: &Entry<'_>,
    ) -> Option<EventRow> {
        let (time, cpu) = (entry.time().saturating_sub(search.first), origin.cpu);
        let event = match entry {
            Entry::Event(event) => event,
            Entry::Mark(_, mark) => {
                let name = match mark {
                    Mark::Lost(Some(count)) => format!("events lost: {count}"),
                    Mark::Lost(None) => "events lost".into(),
                    Mark::Masked(true) => "scheduling events switched off".into(),
                    Mark::Masked(false) => "scheduling events switched on".into(),
                    _ => return None,
                };
                return Some(EventRow { time, cpu, name, fields: Vec::new(), gap: true });
            }
        };
        let sources = search.trace.sources();
        let kind = &*self.types.get(sources, origin.source, event, |_, kind| kind.clone());
        let big_endian = sources[origin.source].schema.big_endian;
        let values = || {
            kind.fields
                .iter()
                .filter_map(|it| Some((&it.name, it.read(event.payload, big_endian)?)))
        };
        if let Some(text) = &search.text {
            self.line.clone_from(&kind.name);
            for (name, value) in values() {
                self.line.extend([" ", name, "="]);
                spell(value, &mut self.line);
            }
            self.line.make_ascii_lowercase();
            if !self.line.contains(text) {
                return None;
            }
        }
        let field = |(name, value): (&String, _)| {
            let mut text = String::new();
            spell(value, &mut text);
            if text.len() > LONGEST_VALUE {
                text.replace_range(text.floor_char_boundary(LONGEST_VALUE).., "…");
            }
            (name.clone(), text)
        };
        let fields = values().map(field).collect();
        Some(EventRow { time, cpu, name: kind.name.clone(), fields, gap: false })
    }
}

fn spell(value: Value<'_>, out: &mut String) {
    // Writing to a string cannot fail.
    let _ = match value {
        Value::Unsigned(n) | Value::Enum(n, None) => write!(out, "{n}"),
        Value::Signed(n) => write!(out, "{n}"),
        Value::Hex(n) => write!(out, "{n:#x}"),
        Value::Bool(on) => write!(out, "{on}"),
        Value::Float(x) => write!(out, "{x:?}"),
        Value::Enum(_, Some(label)) => out.write_str(label),
        Value::Text(text) => out.write_str(&String::from_utf8_lossy(text)),
        Value::Bytes(bytes) => {
            bytes.iter().take(LONGEST_VALUE).try_for_each(|it| write!(out, "{it:02x}"))
        }
        Value::Array(items) => {
            out.push('[');
            for (index, item) in items.take(LONGEST_VALUE).enumerate() {
                out.extend((index > 0).then_some(','));
                spell(item, out);
            }
            out.write_char(']')
        }
    };
}
