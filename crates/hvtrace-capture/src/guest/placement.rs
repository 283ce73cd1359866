//! Places a guest under its VM, and its clock on the host's.
//!
//! Both recorders pair the TSC with their own clock, and the host knows how a guest's TSC follows
//! from its own. So each of the host's readings is a known moment on the guest's clock too.

use hvtrace_formats::linux::{Host, TscReading, Vcpu};
use hvtrace_model::{Clock, ClockReading, Hosting, Source, TaskKey, Ticks};

use crate::monotonic;

const NANOSECOND_HZ: u64 = 1_000_000_000;
/// Two clocks that count nanoseconds differ by far less than one part in this many.
const RATE_TOLERANCE: u64 = 100;

/// Says where `guest` runs. `hosts` are the host's sources as they are now. The guest's clock comes
/// as the guest described it, and leaves with readings of the host's clocks, or with none. A reader
/// then fits it to the events.
pub(super) fn place(guest: &mut Source, vm: &str, hosts: &[&Source]) {
    // They are of the guest's own monotonic and wall clocks, which say nothing of the host's.
    guest.clock.readings.clear();
    guest.system.host = Some(Hosting::default());
    let Some((host, id)) = hosts.iter().find_map(|&host| Some((host, vm_id(host, vm)?))) else {
        return;
    };
    let mut facts = Host::of(host).unwrap_or_default();
    facts.vcpus.retain(|vcpu| vcpu.vm == id);

    let threads =
        facts.vcpus.iter().filter_map(|vcpu| Some((vcpu.index, TaskKey::thread(vcpu.tid?))));
    guest.system.host =
        Some(Hosting { vm: Some(id), vcpus: threads.collect(), ..Hosting::default() });

    let guest_tsc = Host::of(guest).unwrap_or_default().tsc;
    if let Some(clock) = guest_clock(&guest_tsc, &facts, &host.clock, monotonic()) {
        guest.clock = clock;
    }
}

/// The VM that has this name or id, if only one has.
fn vm_id(host: &Source, vm: &str) -> Option<u32> {
    let mut groups = host.groups.iter().filter(|group| {
        let id_matches = vm.parse() == Ok(group.id);
        id_matches || group.name.as_deref() == Some(vm)
    });
    let id = groups.next()?.id;
    groups.next().is_none().then_some(id)
}

/// The clock of a guest that took `guest_tsc`, tied to `host_clock`. `None` if the TSC does not
/// relate them, or if the result cannot be true, as when the agent is in another VM.
fn guest_clock(
    guest_tsc: &[TscReading],
    host: &Host,
    host_clock: &Clock,
    now: Ticks,
) -> Option<Clock> {
    let vcpu = common_tsc(&host.vcpus)?;
    let to_guest_time = Line::through(guest_tsc.iter().map(|it| (it.tsc, it.time)))?;
    let readings = host.tsc.iter().filter_map(|reading| {
        Some(ClockReading {
            ticks: to_guest_time.at(vcpu.guest_tsc(reading.tsc)?)?,
            monotonic_ns: reading.time,
            wall_ns: host_clock.wall_ns(reading.time)?,
        })
    });
    let readings: Vec<_> = readings.collect();

    // The guest was asked to record after the host had begun.
    let to_host_time = Line::through(readings.iter().map(|it| (it.ticks, it.monotonic_ns)))?;
    let guest_start = to_host_time.at(guest_tsc.first()?.time)?;
    if !(host.tsc.first()?.time..=now).contains(&guest_start) {
        return None;
    }

    // Past the last reading, a reader goes by this rate.
    let to_ticks = Line::through(readings.iter().map(|it| (it.monotonic_ns, it.ticks)))?;
    let last = readings.last()?;
    let hz = to_ticks.at(last.monotonic_ns + NANOSECOND_HZ)? - last.ticks;
    (hz.abs_diff(NANOSECOND_HZ) < NANOSECOND_HZ / RATE_TOLERANCE).then(|| Clock {
        // Under the host's name for it, a reader could take the two for one clock.
        name: "guest-monotonic".into(),
        hz: Some(hz),
        readings,
        boot_id: host_clock.boot_id.clone(),
        ..Clock::default()
    })
}

/// Any of `vcpus`, if they all have one steady TSC. The guest may have read it on any of them.
///
/// Only the events say when an offset changed, so such a guest is left to the reader.
fn common_tsc(vcpus: &[Vcpu]) -> Option<&Vcpu> {
    let first = vcpus.first()?;
    let agrees = |it: &Vcpu| it.tsc_offset == first.tsc_offset && it.tsc_ratio == first.tsc_ratio;
    let is_steady = |it: &Vcpu| !it.has_changed_offset;
    (vcpus.iter().all(agrees) && vcpus.iter().all(is_steady)).then_some(first)
}

/// Straight lines between rising points. The first and the last go on beyond them.
struct Line(Vec<(u64, u64)>);

impl Line {
    /// `None` unless there are two points or more, each greater than the one before on both axes.
    fn through(points: impl Iterator<Item = (u64, u64)>) -> Option<Self> {
        let points: Vec<_> = points.collect();
        let rises = points.is_sorted_by(|one, next| one.0 < next.0 && one.1 < next.1);
        (points.len() >= 2 && rises).then_some(Self(points))
    }

    /// `None` if the result is out of range.
    fn at(&self, x: u64) -> Option<u64> {
        let next = self.0.partition_point(|point| point.0 <= x).clamp(1, self.0.len() - 1);
        let (x0, y0) = self.0[next - 1];
        let (x1, y1) = self.0[next];
        let distance = i128::from(x) - i128::from(x0);
        let rise = distance.checked_mul((y1 - y0).into())? / i128::from(x1 - x0);
        rise.checked_add(y0.into())?.try_into().ok()
    }
}

#[cfg(test)]
mod tests {
    use hvtrace_model::{ClockMap, GroupInfo};

    use super::*;

    const MILLISECOND: u64 = 1_000_000;
    const OFFSET: i64 = -600_000_000;

    /// The host's TSC runs at 3 GHz, and the guest's at half of that.
    fn vcpu(index: u32) -> Vcpu {
        Vcpu {
            vm: 7,
            index,
            tid: Some(70 + index),
            tsc_offset: Some(OFFSET),
            tsc_ratio: Some(1 << 47),
            tsc_fraction_bits: Some(48),
            ..Vcpu::default()
        }
    }

    /// The guest's clock is far ahead of the host's, and gains 100 parts in a million.
    fn guest_time(host_time: u64) -> u64 {
        9_000_000_000 + host_time + host_time / 10_000
    }

    fn host(vcpus: Vec<Vcpu>) -> Source {
        let mut host = Source::new("kvm", "ftrace");
        host.clock = Clock::new("monotonic", Some(NANOSECOND_HZ));
        host.clock.readings.push(ClockReading { ticks: 0, monotonic_ns: 0, wall_ns: 5 });
        host.groups.push(GroupInfo { id: 7, name: Some("web".into()), kind: None });
        let tsc = [1000, 1050, 2000].map(|ms| ms * MILLISECOND);
        let tsc = tsc.map(|time| TscReading { tsc: 3 * time, time }).into();
        Host { vcpus, tsc, ..Host::default() }.store(&mut host);
        host
    }

    fn guest_with(tsc: Vec<TscReading>) -> Source {
        let mut guest = Source::new("linux", "ftrace");
        guest.clock = Clock::new("monotonic", Some(NANOSECOND_HZ));
        guest.clock.readings.push(ClockReading { ticks: 1, monotonic_ns: 1, wall_ns: 1 });
        Host { tsc, ..Host::default() }.store(&mut guest);
        guest
    }

    /// A guest whose TSC has this offset.
    fn guest(offset: i64) -> Source {
        let times = [1100, 1200, 2200].map(|ms| ms * MILLISECOND);
        let readings = times.map(|time| TscReading {
            tsc: (3 * time / 2).wrapping_add_signed(offset),
            time: guest_time(time),
        });
        guest_with(readings.into())
    }

    #[test]
    fn a_scaled_tsc_carries_a_drifting_clock_to_the_host_s() {
        let host = host(vec![vcpu(0), vcpu(1)]);
        let mut guest = guest(OFFSET);
        place(&mut guest, "web", &[&host]);

        let hosting = guest.system.host.unwrap();
        assert_eq!(hosting.vm, Some(7));
        assert_eq!(hosting.vcpus, [(0, TaskKey::thread(70)), (1, TaskKey::thread(71))].into());
        let map = ClockMap::within_recording(&guest.clock, &host.clock).unwrap();
        for time in [1100, 1999, 60_000].map(|ms| ms * MILLISECOND) {
            assert!(map.apply(guest_time(time)).abs_diff(time) < 100, "{time}");
        }
    }

    #[test]
    fn a_clock_that_the_tsc_does_not_relate_has_no_readings() {
        let one_vcpu = || vec![vcpu(0)];
        let reading = |tsc, time| TscReading { tsc, time };
        let cases = [
            ("no debugfs", vec![Vcpu { tsc_offset: None, ..vcpu(0) }], guest(OFFSET)),
            ("two TSCs", vec![vcpu(0), Vcpu { tsc_offset: Some(0), ..vcpu(1) }], guest(OFFSET)),
            ("a new offset", vec![Vcpu { has_changed_offset: true, ..vcpu(0) }], guest(OFFSET)),
            ("a younger VM", one_vcpu(), guest(2 * OFFSET)),
            ("a much older VM", one_vcpu(), guest(1 << 60)),
            ("no TSC", one_vcpu(), guest_with(Vec::new())),
            ("a TSC that stands", one_vcpu(), guest_with(vec![reading(1, 1), reading(1, 2)])),
            ("a wild rate", one_vcpu(), guest_with(vec![reading(0, 0), reading(1, u64::MAX)])),
        ];
        for (case, vcpus, mut guest) in cases {
            place(&mut guest, "7", &[&host(vcpus)]);
            assert_eq!(guest.clock.readings, [], "{case}");
            assert_eq!(guest.system.host.unwrap().vm, Some(7), "{case}");
        }
    }

    #[test]
    fn a_name_that_two_vms_have_places_nothing() {
        let mut host = host(vec![vcpu(0)]);
        host.groups.push(GroupInfo { id: 8, name: Some("web".into()), kind: None });
        let mut guest = guest(OFFSET);
        place(&mut guest, "web", &[&host]);
        assert_eq!(guest.system.host, Some(Hosting::default()));
    }
}
