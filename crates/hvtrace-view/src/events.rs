//! Pages of the table of events.

use std::collections::VecDeque;
use std::fmt::Write;
use std::ops::Range;

use hvtrace_analysis::Selection;
use hvtrace_engine::InTimeOrder;
use hvtrace_model::{
    Entry, EventType, Mark, Origin, Selector, Ticks, Trace, TypeCache, Value, Window,
};
use hvtrace_session::{Cancelled, Watch};
use serde::Serialize;

use crate::bookmarks::{Bookmarks, ending_after};

/// A page ends between two times, so that the next can start at a time, unless that makes it
/// longer by this many rows.
const MOST_TIES: usize = 5000;
/// Longer values are cut.
const LONGEST_VALUE: usize = 256;

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct EventRow {
    pub time: Ticks,
    cpu: u32,
    name: String,
    fields: Vec<(String, String)>,
    /// It is no event, but says that some are missing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    gap: bool,
}

#[derive(Debug, Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct EventPage {
    pub rows: Vec<EventRow>,
    /// Whether more may follow, in the direction that was read.
    pub more: bool,
    /// Why a filter selects nothing, and what the trace has instead.
    pub hints: Vec<String>,
}

/// Which events to list. Times count from `first`.
pub struct EventSearch<'a> {
    pub trace: &'a Trace,
    pub bookmarks: &'a Bookmarks,
    pub first: Ticks,
    pub selector: Selector,
    /// In lower case.
    pub text: Option<String>,
    pub watch: &'a Watch,
}

impl EventSearch<'_> {
    /// About `limit` events from the start of `range` on.
    pub fn first_of(&self, range: Range<Ticks>, limit: usize) -> Result<EventPage, Cancelled> {
        let mut page = EventPage::default();
        self.scan(range, |row| {
            let is_tie = page.rows.last().is_some_and(|last| last.time >= row.time);
            page.more = page.rows.len() >= if is_tie { limit + MOST_TIES } else { limit };
            page.rows.extend((!page.more).then_some(row));
            !page.more
        })?;
        Ok(page)
    }

    /// About `limit` events up to the end of `range`. Tracks are read forwards only, so it tries
    /// ever longer stretches before that.
    pub fn last_of(&self, range: Range<Ticks>, limit: usize) -> Result<EventPage, Cancelled> {
        let mut rows = VecDeque::new();
        let mut end = range.end;
        let mut more = false;
        let whole = range.end.saturating_sub(range.start);
        let mut length = if self.selector.vms.is_all() { (whole >> 16).max(1) } else { whole };
        while rows.len() < limit && end > range.start {
            let start = end.saturating_sub(length).max(range.start);
            let room = limit - rows.len();
            let mut earlier = VecDeque::<EventRow>::new();
            self.scan(start..end, |row| {
                earlier.push_back(row);
                let ties = earlier.partition_point(|row| row.time <= earlier[0].time).max(1);
                if earlier.len() - ties >= room || earlier.len() > room + MOST_TIES {
                    earlier.drain(..ties);
                    more = true;
                }
                true
            })?;
            earlier.append(&mut rows);
            rows = earlier;
            end = start;
            length = length.saturating_mul(4);
        }
        Ok(EventPage { rows: rows.into(), more: more || end > range.start, hints: Vec::new() })
    }

    /// Gives `take` each row of `range`, until it returns `false`.
    fn scan(
        &self,
        range: Range<Ticks>,
        mut take: impl FnMut(EventRow) -> bool,
    ) -> Result<(), Cancelled> {
        let [from, until] = [range.start, range.end].map(|time| self.first.saturating_add(time));
        // Whose an event is depends on all that came before it.
        let resumed = self.selector.vms.is_all().then(|| self.bookmarks.from(from));
        let part = ending_after(resumed.as_ref().unwrap_or(self.trace), until);
        let window = Window { from: Some(from), until: Some(until) };
        let mut selection =
            Selection::new(self.trace, Selector { window, ..self.selector.clone() });
        let mut speller = Speller::default();
        self.watch.run(&part, |part| {
            let mut entries = part.entries();
            while let Some((origin, entry)) = entries.next() {
                if selection.accepts(origin, &entry)
                    && let Some(row) = speller.row(self, origin, &entry)
                    && !take(row)
                {
                    break;
                }
            }
        })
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
                if search.text.as_ref().is_some_and(|text| !name.contains(text)) {
                    return None;
                }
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
