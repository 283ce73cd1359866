//! Makes one trace of a host and the guests that have found their places.

use hvtrace_model::{ClockMap, Diagnostics, Hosting, Place, Source, SystemId, Trace, listed};

use super::alignment::Alignment;
use super::host::Host;
use super::placement::{Placement, is_one_counter};
use crate::timeline::{Coverage, move_to_system};

/// The key in [`Source::properties`] that tells people how a guest was aligned.
const ALIGNMENT: &str = "alignment";

/// A guest's file, and its place.
pub(super) struct PlacedGuest {
    pub name: String,
    pub trace: Trace,
    pub placement: Placement,
}

/// Each guest becomes a system of its own. Where one of the recordings does not reach, its CPUs'
/// time is unknown.
pub(super) fn join(host: &Host, guests: &[PlacedGuest]) -> Trace {
    // A guest may have started before the host's tick 0.
    let starts =
        guests.iter().map(|it| it.placement.maps.of(None).unclamped(it.placement.span.first));
    let shift = -starts.min().unwrap_or(0).min(0);
    let later = ClockMap::pinned(0, shift, (1, 1));

    let mut whole = host.trace.without_sources(host.trace.clock.shifted(shift));
    let logs = guests.iter().map(|guest| guest.trace.diagnostics.clone());
    whole.diagnostics = Diagnostics::join([host.trace.diagnostics.clone()].into_iter().chain(logs));
    whole.add_file(&host.trace, |_| &later);
    let mut coverage = Coverage::default();
    coverage.add_file(host.trace.tracks().len(), host.span.map(|span| span.through(&later)));

    for guest in guests {
        let maps = guest.placement.maps.then(&later);
        let mut trace = guest.trace.clone();
        if is_one_counter(&host.trace, &trace) {
            // Two calibrations of it differ, but its ticks need no converting.
            trace.clock.hz = host.trace.clock.hz;
        }
        let first_source = whole.sources().len();
        let system = SystemId(whole.system_count());
        whole.add_file(&trace, |track| match track.place {
            Place::Cpu(cpu) => maps.of(Some(cpu)),
            Place::Ring(_) => maps.of(None),
        });
        coverage.add_file(trace.tracks().len(), Some(guest.placement.span.through(maps.of(None))));

        let sentence = guest.placement.alignment.sentence(&whole.clock);
        for source in &mut whole.sources_mut()[first_source..] {
            put_under_vm(source, system, guest, &sentence);
        }
        let log = whole.diagnostics.for_file(&guest.name);
        log.note("guest_aligned", || sentence);
        note_unmatched_cpus(guest, &log);
    }
    coverage.mark_starts(&coverage.mark_ends(&whole))
}

pub(super) fn alignments(guests: Vec<PlacedGuest>) -> Vec<Alignment> {
    guests.into_iter().map(|guest| guest.placement.alignment).collect()
}

fn put_under_vm(source: &mut Source, system: SystemId, guest: &PlacedGuest, sentence: &str) {
    let is_guests_kernel = source.system.id == SystemId::default();
    move_to_system(source, system, &guest.name);
    if is_guests_kernel {
        let vm = &guest.placement.vm;
        let by_id = vm.hosting.vm.map(|id| format!("VM {id}"));
        source.system.name = vm.name.clone().or(by_id).or(source.system.name.take());
        source.system.host = Some(Hosting { is_aligned: true, ..vm.hosting.clone() });
        source.properties.insert(ALIGNMENT.into(), sentence.into());
    }
}

fn note_unmatched_cpus(guest: &PlacedGuest, log: &Diagnostics) {
    let vcpus = &guest.placement.vm.hosting.vcpus;
    let lanes = guest.trace.lanes().into_iter();
    let own_cpus = lanes.filter(|lane| lane.physical && lane.system == SystemId::default());
    let unmatched: Vec<_> = own_cpus
        .filter(|lane| !vcpus.contains_key(&lane.number))
        .map(|lane| format!("CPU {}", lane.number))
        .collect();
    if !unmatched.is_empty() {
        log.note("guest_cpus", || {
            format!("the host's trace does not show which vCPU is its {}", listed(&unmatched))
        });
    }
}
