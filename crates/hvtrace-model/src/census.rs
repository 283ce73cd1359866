//! What a trace holds: counts for each CPU and each event type.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;

use crate::{CpuSet, Entry, EventType, Origin, Ticks, Totals, Trace, TypeCache};

/// Counts the entries that it is given.
pub struct Census<'a> {
    trace: &'a Trace,
    totals: Totals,
    /// Indices in `rows`.
    row_of_type: TypeCache<usize>,
    row_of_name: HashMap<(usize, u32, String), usize>,
    rows: Vec<EventCount>,
}

/// The result of a [`Census`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Inventory {
    /// The file format.
    pub format: String,
    /// Ticks a second, if known.
    pub hz: Option<u64>,
    /// Records that the producers logged.
    pub events: u64,
    /// Events known to be lost.
    pub lost: u64,
    /// The part of `lost` that came before its track's first event.
    pub lost_before: u64,
    /// Losses whose size the source does not give.
    pub unsized_losses: u64,
    /// Events stamped earlier than the one before them.
    pub backward_steps: u64,
    /// When the trace starts; `None` if it has no event.
    pub first: Option<Ticks>,
    /// When it ends.
    pub last: Option<Ticks>,
    /// From `first` to `last`.
    pub duration: Ticks,
    /// `first` in nanoseconds since the Unix epoch, if the trace tells.
    pub first_wall_ns: Option<u64>,
    /// Whether a file ended early.
    pub truncated: bool,
    /// Whether any part of a file could not be read.
    pub damaged: bool,
    /// By number.
    pub cpus: Vec<CpuCount>,
    /// A row for each id of each source, most frequent first.
    pub by_event: Vec<EventCount>,
}

/// The counts of one CPU or ring.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CpuCount {
    /// See [`crate::Lane::cpu`].
    pub cpu: u32,
    /// See [`crate::Lane::physical`].
    pub physical: bool,
    /// Records logged there.
    pub events: u64,
    /// Events known to be lost there.
    pub lost: u64,
    /// Places after the first event where some were lost.
    pub gaps: u64,
}

/// The count of one event type.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct EventCount {
    /// The type's name, which other ids may share.
    pub name: String,
    /// The source's number for it.
    pub id: u32,
    /// How many there are.
    pub count: u64,
    /// The group that switches it on.
    pub group: String,
    /// Index in [`Trace::sources`].
    #[serde(rename = "source_index")]
    pub source: usize,
}

impl<'a> Census<'a> {
    /// A census of `trace` that has counted nothing.
    pub fn new(trace: &'a Trace) -> Self {
        Self {
            trace,
            totals: Totals::zero(trace),
            row_of_type: TypeCache::default(),
            row_of_name: HashMap::default(),
            rows: Vec::new(),
        }
    }

    /// Counts one entry.
    #[inline]
    pub fn add(&mut self, origin: &Origin, entry: &Entry<'_>) {
        self.totals.count(origin, entry);
        let (Entry::Event(event), source) = (entry, origin.source) else { return };
        let row = *self.row_of_type.get(self.trace.sources(), source, event, |_, known| {
            let EventType { id, name, group, .. } = known.clone();
            *self.row_of_name.entry((source, id, name.clone())).or_insert_with(|| {
                self.rows.push(EventCount { name, id, count: 0, group, source });
                self.rows.len() - 1
            })
        });
        self.rows[row].count += 1;
    }

    /// The counts, with a row for each of the trace's CPUs that is in `listed`.
    pub fn finish(self, listed: &CpuSet) -> Inventory {
        let Self { trace, totals, rows: mut by_event, .. } = self;
        by_event.sort_by_key(|row| (std::cmp::Reverse(row.count), row.source, row.id));
        let (lanes, mut cpus) = (trace.lanes(), BTreeMap::new());
        for (origin, tally) in trace.origins().iter().zip(&totals.tracks) {
            let (cpu, physical) = (origin.cpu, lanes[origin.lane].physical);
            let empty = CpuCount { cpu, physical, events: 0, lost: 0, gaps: 0 };
            let row = cpus.entry(origin.lane).or_insert(empty);
            row.events += tally.events;
            row.lost = row.lost.saturating_add(tally.lost);
            row.gaps += tally.gaps;
        }
        let (first, last) = (totals.first(), totals.last());
        Inventory {
            format: trace.format.clone(),
            hz: trace.clock.hz,
            events: totals.events(),
            lost: totals.lost(),
            lost_before: totals.sum(|tally| tally.lost_before),
            unsized_losses: totals.sum(|tally| tally.unsized_losses),
            backward_steps: totals.sum(|tally| tally.backward_steps),
            first,
            last,
            duration: last.unwrap_or(0).saturating_sub(first.unwrap_or(0)),
            first_wall_ns: first.and_then(|first| trace.clock.wall_ns(first)),
            truncated: trace.diagnostics.is_truncated(),
            damaged: trace.diagnostics.is_damaged(),
            cpus: cpus.into_values().filter(|row| listed.contains(row.cpu)).collect(),
            by_event,
        }
    }
}
