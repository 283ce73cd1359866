//! Guests that were recorded into their host's file.
//!
//! A guest is not trusted. One that cannot be aligned becomes another machine, and none can make
//! the trace much longer than the host's own recording.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use hvtrace_model::{
    Batch, ClockMap, Cursor, Diagnostics, Entry, Mark, Source, SystemId, Ticks, Trace, TrackReader,
    VmSelector,
};

use super::host::Host;
use super::joining::{self, PlacedGuest};
use super::placement::{Claim, place};
use super::{Aligned, Alignment};
use crate::timeline::{Span, USUAL_HZ};

/// Sources of one recording start and stop within this time of each other.
const MARGIN: Duration = Duration::from_secs(2);

/// Places the guests whose clocks the recorder could not relate, and cuts all to the host's time.
pub(crate) fn align_recorded(trace: Trace) -> Aligned {
    if !trace.sources().iter().any(is_new_guest) {
        return Aligned { trace, alignments: Vec::new() };
    }
    let (mut trace, alignments) = fit_the_unrelated(trace);
    let own = trace.only_sources(|source| source.system.id == SystemId::default());
    let span = Span::of(&own.totals());
    if let Some(span) = span {
        cut_guests(&mut trace, span);
    }
    for hosting in trace.sources_mut().iter_mut().filter_map(|source| source.system.host.as_mut()) {
        hosting.is_aligned = true;
    }
    Aligned { trace, alignments }
}

fn is_new_guest(source: &Source) -> bool {
    source.system.host.as_ref().is_some_and(|hosting| !hosting.is_aligned)
}

fn fit_the_unrelated(trace: Trace) -> (Trace, Vec<Alignment>) {
    let unrelated =
        trace.sources().iter().filter(|it| is_new_guest(it) && it.clock.readings.is_empty());
    let unrelated: BTreeMap<SystemId, &Source> = unrelated.map(|it| (it.system.id, it)).collect();
    if unrelated.is_empty() {
        return (trace, Vec::new());
    }
    let host = Host::read(&trace.only_sources(|it| !unrelated.contains_key(&it.system.id)));

    let mut placed = Vec::new();
    let mut strangers = Vec::new();
    for (&system, source) in &unrelated {
        let name = source.system.name.clone().unwrap_or_else(|| source.name.clone());
        let mut guest = trace.only_sources(|source| source.system.id == system);
        // What is wrong with the file reaches the host's log.
        guest.diagnostics = Diagnostics::default();
        guest.sources_mut().iter_mut().for_each(|source| source.system.id = SystemId::default());
        let vm = source.system.host.as_ref().and_then(|hosting| hosting.vm).map(VmSelector::id);
        match place(&host, &guest, vm.as_ref().map_or(Claim::SomeVm, Claim::Vm)) {
            Ok(placement) => placed.push(PlacedGuest { name, trace: guest, placement }),
            Err(why) => {
                trace.diagnostics.for_file(&name).note("guest_unaligned", || {
                    format!("it is shown as another machine that starts with the host: {why}")
                });
                strangers.push(guest);
            }
        }
    }

    let mut whole = joining::join(&host, &placed);
    for mut stranger in strangers {
        let system = SystemId(whole.system_count());
        for source in stranger.sources_mut() {
            source.system.id = system;
            source.system.host = None;
        }
        let start = stranger.openings().first().unwrap_or(0);
        let with_host = ClockMap::pinned(start, host.origin().into(), (1, 1));
        whole.add_file(&stranger, |_| &with_host);
    }
    (whole, joining::alignments(placed))
}

/// Leaves out what any system but the first logged well outside `span`.
fn cut_guests(trace: &mut Trace, span: Span) {
    let margin = trace.clock.ticks(MARGIN).unwrap_or(MARGIN.as_secs() * USUAL_HZ);
    let kept = span.first.saturating_sub(margin)..=span.last.saturating_add(margin);
    for (index, track) in trace.tracks().to_vec().into_iter().enumerate() {
        let system = &trace.sources()[track.source].system;
        if system.id == SystemId::default() {
            continue;
        }
        let log = trace.diagnostics.for_file(system.name.as_deref().unwrap_or("a guest"));
        let kept = kept.clone();
        trace.replace_cursor(index, move || Cut {
            reader: track.reader(),
            whole: Batch::default(),
            kept: kept.clone(),
            log: log.clone(),
        });
    }
}

struct Cut {
    reader: TrackReader,
    whole: Batch,
    kept: RangeInclusive<Ticks>,
    log: Diagnostics,
}

impl Cursor for Cut {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        let has_more = self.reader.read(&mut self.whole);
        batch.bytes.clear();
        let mut has_cut = false;
        for entry in self.whole.iter() {
            let nearest = entry.time().clamp(*self.kept.start(), *self.kept.end());
            match entry {
                Entry::Mark(_, Mark::Complete) => {}
                // Gaps must still begin and end in pairs.
                Entry::Mark(_, mark) => batch.push_mark(nearest, mark),
                Entry::Event(event) if event.time == nearest => batch.push_entry(&entry),
                Entry::Event(_) => has_cut = true,
            }
        }
        if has_cut {
            self.log.note("guest_cut", || {
                "its events from well outside the host's recording are left out".into()
            });
        }
        has_more
    }
}
