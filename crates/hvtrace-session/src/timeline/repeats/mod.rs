//! Counts an event once, however many tracks hold it.
//!
//! Files of one recording overlap: the flight recorder's do, and so may excerpts. And Linux logs an
//! event to every ftrace instance that has it switched on. So a track is read beside the earlier
//! tracks of its CPU, and leaves out each event that one of them has too.
//!
//! ```text
//! earlier   a b c d e
//! later         c d e f g      is read as  f g
//! ```
//!
//! Events are compared, rather than times alone, because either track may have been filtered.

mod fingerprint;
mod lookout;

use std::collections::BTreeMap;
use std::sync::Arc;

use hvtrace_formats::linux;
use hvtrace_model::{
    Batch, Cursor, Entry, Mark, Place, Source, SystemId, Ticks, Trace, TrackReader,
};

use super::USUAL_HZ;
use super::coverage::Coverage;
use fingerprint::Fingerprints;
use lookout::Lookout;

/// Each ftrace instance reads the clock for itself, so its copy of an event is a little later or
/// earlier. That is well under a microsecond, unless an interrupt comes between.
const INSTANCE_SKEW: std::time::Duration = std::time::Duration::from_micros(100);
/// A track is compared with this many before it. Each costs another reading.
const MOST_EARLIER_TRACKS: usize = 8;

/// Whether any two tracks of one file could hold the same event.
pub(crate) fn may_repeat(trace: &Trace) -> bool {
    earlier_tracks(trace, &Coverage::default()).iter().any(|earlier| !earlier.is_empty())
}

/// One file's trace, without the events that several ftrace instances repeat.
pub(crate) fn each_event_once(trace: Trace) -> Trace {
    across_files(trace, &Coverage::default())
}

/// As [`each_event_once`], and also without the events that several files repeat.
pub(super) fn across_files(trace: Trace, coverage: &Coverage) -> Trace {
    let earlier = earlier_tracks(&trace, coverage);
    if earlier.iter().all(Vec::is_empty) {
        return trace;
    }
    let sources: Arc<[Source]> = trace.sources().into();
    let mut result = trace.clone();
    for (index, earlier) in earlier.into_iter().enumerate().filter(|(_, it)| !it.is_empty()) {
        let track = trace.tracks()[index].clone();
        let skew = skew(&trace, &sources[track.source]);
        let others: Vec<_> = (earlier.into_iter())
            .map(|other| (trace.tracks()[other].clone(), coverage.of_track(other)))
            .collect();
        let is_one_source = others.iter().all(|(other, _)| other.source == track.source);
        let sources = Arc::clone(&sources);
        result.replace_cursor(index, move || WithoutRepeats {
            reader: track.reader(),
            source: track.source,
            read: Batch::default(),
            fingerprints: Fingerprints::new(Arc::clone(&sources), is_one_source),
            lookouts: others.iter().map(|(other, span)| Lookout::new(other, *span, skew)).collect(),
            has_own_gap: false,
        });
    }
    result
}

fn is_linux(source: &Source) -> bool {
    source.dialect == linux::DIALECT.name
}

/// How far apart the times of two copies of one event may be.
fn skew(trace: &Trace, source: &Source) -> Ticks {
    if !is_linux(source) {
        return 0;
    }
    let hz = trace.clock.hz.unwrap_or(USUAL_HZ);
    (INSTANCE_SKEW.as_secs_f64() * hz as f64) as Ticks
}

/// Tracks can repeat each other's events only if they have all of this in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Writer<'a> {
    system: SystemId,
    place: Place,
    dialect: &'a str,
    /// Every Linux format is the one kernel, whatever it calls its source.
    provider: Option<&'a str>,
    process: Option<&'a String>,
}

/// For each track, the tracks that may hold some of its events and are read in preference to it.
fn earlier_tracks(trace: &Trace, coverage: &Coverage) -> Vec<Vec<usize>> {
    let mut by_writer = BTreeMap::<Writer<'_>, Vec<usize>>::new();
    for (index, track) in trace.tracks().iter().enumerate() {
        let source = &trace.sources()[track.source];
        let writer = Writer {
            system: source.system.id,
            place: track.place,
            dialect: &source.dialect,
            provider: (!is_linux(source)).then_some(&source.name),
            process: source.properties.get("pid"),
        };
        by_writer.entry(writer).or_default().push(index);
    }

    let mut earlier = vec![Vec::new(); trace.tracks().len()];
    for mut tracks in by_writer.into_values() {
        tracks.sort_by_key(|&track| coverage.of_track(track).map(|span| span.first));
        for (position, &track) in tracks.iter().enumerate() {
            let has_instances = is_linux(&trace.sources()[trace.tracks()[track].source]);
            let nearest = tracks[..position].iter().rev().take(MOST_EARLIER_TRACKS);
            earlier[track] = (nearest.copied())
                .filter(|&other| match coverage.are_of_one_file(other, track) {
                    true => has_instances,
                    false => coverage.overlap(other, track),
                })
                .collect();
        }
    }
    earlier
}

struct WithoutRepeats {
    reader: TrackReader,
    source: usize,
    /// The track's own batch, repeats included.
    read: Batch,
    fingerprints: Fingerprints,
    lookouts: Vec<Lookout>,
    /// A gap was begun that no earlier track has, so this track must end it.
    has_own_gap: bool,
}

impl WithoutRepeats {
    /// What is left of an entry, once what earlier tracks tell is taken out.
    fn remainder<'a>(&mut self, entry: Entry<'a>) -> Option<Entry<'a>> {
        match entry {
            Entry::Event(_) => (!self.is_repeat(&entry)).then_some(entry),
            // What was overwritten before this file began is in the earlier file.
            Entry::Mark(time, Mark::LostBefore(_)) => {
                (!self.lookouts.iter().any(|other| other.file_covers(time))).then_some(entry)
            }
            Entry::Mark(_, Mark::Losing) => {
                self.has_own_gap = !self.is_repeat(&entry);
                self.has_own_gap.then_some(entry)
            }
            Entry::Mark(time, Mark::Lost(_)) => {
                let has_own_gap = std::mem::take(&mut self.has_own_gap);
                if !self.is_repeat(&entry) {
                    return Some(entry);
                }
                has_own_gap.then_some(Entry::Mark(time, Mark::Lost(Some(0))))
            }
            Entry::Mark(..) => Some(entry),
        }
    }

    fn is_repeat(&mut self, entry: &Entry<'_>) -> bool {
        let time = entry.time();
        self.lookouts.retain(|lookout| !lookout.has_ended_before(time));
        if self.lookouts.is_empty() {
            return false;
        }
        let fingerprint = self.fingerprints.of(self.source, entry);
        // Every lookout that has the entry gives up its copy, or that could match a later one.
        let mut is_repeat = false;
        for lookout in &mut self.lookouts {
            is_repeat |= lookout.take(time, fingerprint, &mut self.fingerprints);
        }
        is_repeat
    }
}

impl Cursor for WithoutRepeats {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        let mut read = std::mem::take(&mut self.read);
        let has_more = self.reader.read(&mut read);
        batch.bytes.clear();
        for entry in read.iter().filter_map(|entry| self.remainder(entry)) {
            batch.push_entry(&entry);
        }
        self.read = read;
        has_more
    }
}
