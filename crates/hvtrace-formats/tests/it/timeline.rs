//! The sources of one recording on one timeline.

use std::sync::Arc;

use hvtrace_engine::InTimeOrder;
use hvtrace_formats::hvt::{Codec, PACKED, Writer};
use hvtrace_formats::testing::assert_survives_hvt;
use hvtrace_model::{
    Activities, Activity, Clock, ClockMap, ClockReading, DECLARED, Entry, Event, EventType,
    Interpreter, Place, Source, Trace, Track,
};

use crate::hvt::{kinds, open};

const GHZ: u64 = 1_000_000_000;

/// Each reading is ticks and monotonic nanoseconds. The host booted at `booted_ns` on the wall.
fn clock(name: &str, hz: Option<u64>, booted_ns: u64, readings: &[(u64, u64)]) -> Clock {
    let reading = |&(ticks, ns): &(u64, u64)| ClockReading {
        ticks,
        monotonic_ns: ns,
        wall_ns: booted_ns + ns,
    };
    let readings = readings.iter().map(reading).collect();
    Clock { readings, boot_id: Some(booted_ns.to_string()), ..Clock::new(name, hz) }
}

/// A file with a source for each clock, whose CPU 0 takes an interrupt at each time.
fn recording(sources: &[(Clock, &[u64])]) -> Trace {
    let mut writer = Writer::new(Vec::new(), Codec::None).unwrap();
    for (clock, times) in sources {
        let mut source = Source { clock: clock.clone(), ..Source::new("demo", DECLARED) };
        source.schema.add(EventType::new(1, "irq", "core", vec![]).meaning("irq(irq = 3)"));
        let source = writer.add_source(&source).unwrap();
        let track = writer.add_track(source, Place::Cpu(0), PACKED.name).unwrap();
        for (&time, seq) in times.iter().zip(0..) {
            writer.entry(track, &Entry::Event(Event { time, seq, id: 1, payload: &[] })).unwrap();
        }
    }
    open(&writer.finish().unwrap())
}

/// The CPU and time of each interrupt.
fn irqs(trace: &Trace) -> Vec<(u32, u64)> {
    let mut all = Vec::new();
    trace.activities(|origin, time, activity| {
        if let Activity::Irq { .. } = activity {
            all.push((origin.cpu, time));
        }
    });
    all
}

#[test]
fn sources_recorded_together_meet_through_the_monotonic_clock() {
    let tsc = clock("tsc", Some(2 * GHZ), 0, &[(10_000, 1_000)]);
    let nanoseconds = clock("own", Some(GHZ), 0, &[(0, 1_000)]);
    let trace = recording(&[(tsc, &[10_000, 10_300]), (nanoseconds, &[100])]);
    assert_eq!(irqs(&trace), [(0, 10_000), (0, 10_200), (0, 10_300)]);
    assert!(kinds(&trace).is_empty());
    assert_survives_hvt(&trace);
}

#[test]
fn readings_outrank_the_stated_rate_between_them() {
    let fast =
        clock("own", Some(GHZ), 0, &[(0, 0), (1_000_100_000, GHZ), (2_000_100_000, 2 * GHZ)]);
    let map = ClockMap::between(&fast, &clock("monotonic", Some(GHZ), 0, &[(0, 0)])).unwrap();
    let times = [500_050_000, 1_500_100_000, 3_000_100_000].map(|time| map.apply(time));
    assert_eq!(times, [GHZ / 2, GHZ * 3 / 2, 3 * GHZ]);
}

#[test]
fn one_counter_is_left_exactly_as_it_is_unless_readings_deny_it() {
    let first = clock("tsc", Some(2 * GHZ), 0, &[(10_000, 1_000)]);
    let noisy = clock("tsc", Some(2 * GHZ + 900), 0, &[(20_077, 6_000)]);
    assert!(ClockMap::between(&noisy, &first).unwrap().is_identity());
    let guest = clock("tsc", Some(2 * GHZ), 0, &[(5 * GHZ, 1_000)]);
    assert_eq!(ClockMap::between(&guest, &first).unwrap().apply(5 * GHZ + 2), 10_002);
}

#[test]
fn an_unrelated_source_is_read_and_said_to_be_a_guess() {
    let trace = recording(&[(Clock::new("tsc", None), &[500]), (Clock::new("own", None), &[7, 9])]);
    assert_eq!(irqs(&trace), [(0, 500), (0, 500), (0, 502)]);
    assert_eq!(kinds(&trace), ["unrelated_clock"]);
}

#[test]
fn durations_inside_events_change_rate_too() {
    struct Polls;
    impl Interpreter for Polls {
        fn interpret(&mut self, event: &Event<'_>, out: &mut Activities) {
            out.push((event.time, Activity::HaltPolled { ticks: 10 }));
            out.push((event.time, Activity::HaltWaited { ticks: 20 }));
        }
    }
    let mut trace = Trace::new("test");
    let source = Source { clock: Clock::new("own", Some(GHZ)), ..Source::default() };
    trace.add_source(source, Arc::new(|| Box::new(Polls)));
    trace.add_track(Track::in_memory(0, Place::Cpu(0), |batch| batch.push_copy(1, 1, &[])));
    let mut seen = Vec::new();
    trace.already_on(Clock::new("tsc", Some(3 * GHZ))).activities(|_, _, it| seen.push(it.clone()));
    assert_eq!(seen, [Activity::HaltPolled { ticks: 30 }, Activity::HaltWaited { ticks: 60 }]);
}
