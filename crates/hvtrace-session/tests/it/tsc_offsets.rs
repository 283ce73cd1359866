//! A guest whose TSC offset changes while it is recorded.
//!
//! The events are those of a real pair, and their true times are those that a fit finds. The TSCs
//! and the changes are made up. A fit would hide a change that is not applied, so each test also
//! demands that the stored relation was used.

use hvtrace_formats::linux::{self, TscReading};
use hvtrace_model::{Clock, EventType, Field, Kind, Place, Trace, Track};
use hvtrace_session::Basis;

use crate::guests::{attach, error, guest_times};
use crate::support::{GHZ, events, irqs_at, sample};

const VCPU_THREAD: u32 = 123;
const OTHER_VMS_THREAD: u32 = 999;
const EVENT_ID: u32 = 60_000;
/// The host's TSC runs at 3 GHz, and its guest's at half of that.
const GUEST_TSC_HZ: u64 = 3 * GHZ / 2;
const FIRST_OFFSET: i64 = -1_000;
const SECOND: i64 = GUEST_TSC_HZ as i64;

/// A new offset for vCPU 0 of the VM that `thread` belongs to.
#[derive(Clone, Copy)]
struct Change {
    time: u64,
    thread: u32,
    offset: i64,
}

struct Pair {
    host: Trace,
    guest: Trace,
    /// The time of each of the guest's events on the host's clock.
    truth: Vec<u64>,
    changes: Vec<Change>,
}

impl Pair {
    fn new() -> Self {
        let host = sample("guests/monotonic.host.hvt.zst").trace().clone();
        let guest = sample("guests/monotonic.guest.hvt.zst").trace().clone();
        let truth = guest_times(attach(&host, guest.clone(), None).unwrap().trace());
        Self { host, guest, truth, changes: Vec::new() }
    }

    /// A moment between two of the guest's events, after about this percentage of them.
    fn moment(&self, percent: usize) -> u64 {
        let later = &self.truth[self.truth.len() * percent / 100..];
        let gap = later.windows(2).find(|pair| pair[1] - pair[0] > 10_000).unwrap();
        gap[0].midpoint(gap[1])
    }

    fn set_offset(&mut self, time: u64, offset: i64) {
        self.changes.push(Change { time, thread: VCPU_THREAD, offset });
    }

    fn offset_before(&self, time: u64) -> i64 {
        let mut own = self.changes.iter().filter(|change| change.thread == VCPU_THREAD);
        own.rfind(|change| change.time < time).map_or(FIRST_OFFSET, |change| change.offset)
    }

    fn guest_tsc(&self, time: u64) -> u64 {
        (3 * time / 2).checked_add_signed(self.offset_before(time)).unwrap()
    }

    /// The host, with what its recorder would have stored and KVM would have logged.
    fn recorded_host(&self) -> Trace {
        let mut host = self.host.clone();
        let source = &mut host.sources_mut()[0];
        let vcpu = linux::Vcpu {
            vm: source.groups[0].id,
            tid: Some(VCPU_THREAD),
            tsc_offset: Some(self.offset_before(u64::MAX)),
            tsc_ratio: Some(1 << 47),
            tsc_fraction_bits: Some(48),
            ..Default::default()
        };
        let times = [self.moment(0), self.moment(99)];
        let tsc = times.map(|time| TscReading { tsc: 3 * time, time }).into();
        linux::Host { vcpus: vec![vcpu], tsc, ..Default::default() }.store(source);

        let fields = vec![
            Field::at("vcpu_id", 8, 4, Kind::Unsigned),
            Field::at("previous_tsc_offset", 16, 8, Kind::Unsigned),
            Field::at("next_tsc_offset", 24, 8, Kind::Unsigned),
        ];
        source.schema.add(EventType::new(EVENT_ID, "kvm_write_tsc_offset", "kvm", fields));
        host.add_track(Track::in_memory(0, Place::Ring(0), |batch| {
            for change in &self.changes {
                let mut payload = [0; 32];
                payload[4..8].copy_from_slice(&change.thread.to_le_bytes());
                payload[16..24].copy_from_slice(&self.offset_before(change.time).to_le_bytes());
                payload[24..].copy_from_slice(&change.offset.to_le_bytes());
                batch.push_copy(change.time, EVENT_ID, &payload);
            }
        }));
        host
    }

    /// The guest, whose monotonic clock runs on steadily, with five readings of its TSC.
    fn steady_guest(&self) -> Trace {
        let mut guest = self.guest.clone();
        let own_times = events(&guest);
        let indices = [0, 1, 2, 3, 4].map(|quarter| (self.truth.len() - 1) * quarter / 4);
        let readings = indices.map(|index| TscReading {
            tsc: self.guest_tsc(self.truth[index]),
            time: own_times[index].1,
        });
        let facts = linux::Host { tsc: readings.into(), ..Default::default() };
        facts.store(&mut guest.sources_mut()[0]);
        guest
    }

    /// A guest that stamps its events with the TSC itself.
    fn tsc_guest(&self) -> Trace {
        let times = self.truth.iter().map(|&time| self.guest_tsc(time));
        irqs_at(Clock::new("tsc", Some(GUEST_TSC_HZ)), times)
    }

    #[track_caller]
    fn assert_places(&self, guest: Trace) {
        let session = attach(&self.recorded_host(), guest, None).unwrap();
        assert_eq!(session.alignments()[0].basis, Basis::Stored);
        let error = error(&session, self.truth.clone());
        assert!(error <= 3, "an event is off by {error} ns");
    }
}

#[test]
fn a_steady_clock_is_followed_through_jumps_of_the_tsc_both_ways() {
    let mut pair = Pair::new();
    pair.set_offset(pair.moment(30), 5 * SECOND);
    pair.set_offset(pair.moment(60), 5 * SECOND - SECOND / 3);
    pair.assert_places(pair.steady_guest());
}

#[test]
fn a_clock_that_jumps_with_the_tsc_is_followed() {
    let mut pair = Pair::new();
    pair.set_offset(pair.moment(30), 5 * SECOND);
    pair.set_offset(pair.moment(60), 7 * SECOND);
    pair.assert_places(pair.tsc_guest());
}

#[test]
fn a_pause_that_the_vmm_hides_from_the_guest_is_put_back() {
    let mut pair = Pair::new();
    let pause = pair.moment(40)..pair.moment(60);
    pair.truth.retain(|time| !pause.contains(time));
    let hidden_ticks = 3 * (pause.end - pause.start) / 2;
    pair.set_offset(pause.end, FIRST_OFFSET - hidden_ticks as i64);
    pair.assert_places(pair.tsc_guest());
}

#[test]
fn a_guest_is_placed_before_or_after_a_reset_of_its_vm() {
    for is_before in [true, false] {
        let mut pair = Pair::new();
        let reset = pair.moment(50);
        pair.set_offset(reset, -((3 * reset / 2) as i64));
        pair.truth.retain(|&time| (time < reset) == is_before);
        pair.assert_places(pair.tsc_guest());
    }
}

#[test]
fn a_guest_is_placed_between_two_resets_of_its_vm() {
    let mut pair = Pair::new();
    let resets = [pair.moment(20), pair.moment(80)];
    for reset in resets {
        pair.set_offset(reset, -((3 * reset / 2) as i64));
    }
    pair.truth.retain(|time| (resets[0]..resets[1]).contains(time));
    pair.assert_places(pair.tsc_guest());
}

#[test]
fn a_change_in_another_vm_is_not_applied() {
    let mut pair = Pair::new();
    pair.set_offset(pair.moment(30), 5 * SECOND);
    let time = pair.moment(60);
    pair.changes.push(Change { time, thread: OTHER_VMS_THREAD, offset: 9 * SECOND });
    pair.assert_places(pair.steady_guest());
    pair.assert_places(pair.tsc_guest());
}
