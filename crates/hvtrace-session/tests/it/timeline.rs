//! Several files on one timeline.

use hvtrace_formats::testing::{OwnedEntry, entries_of};
use hvtrace_model::{Clock, ClockReading, Mark, Trace};
use hvtrace_session::{OpenError, Unplaced};

use crate::support::{GHZ, combine, events, irqs_at, notes};

/// A clock that counts the nanoseconds since its host booted, at `booted_ns` on the wall clock.
fn uptime(booted_ns: u64) -> Clock {
    Clock {
        readings: vec![ClockReading { ticks: 0, monotonic_ns: 0, wall_ns: booted_ns }],
        boot_id: Some(booted_ns.to_string()),
        ..Clock::new("tsc", Some(GHZ))
    }
}

fn refusal(outcome: Result<Trace, OpenError>) -> Unplaced {
    match outcome.err() {
        Some(OpenError::Timeline { why, .. }) => why,
        other => panic!("{other:?}"),
    }
}

#[test]
fn files_of_two_hosts_meet_through_the_wall_clock_and_keep_their_cpus_apart() {
    let files = [irqs_at(uptime(9_000), [100, 900]), irqs_at(uptime(5_000), [4_500])];
    let trace = combine(files, "auto").unwrap();
    assert_eq!(events(&trace), [(0, 100), (1, 500), (0, 900)]);
    assert_eq!(entries_of(&trace.tracks()[1])[1], OwnedEntry::Mark(500, Mark::Masked(true)));
    assert_eq!(notes(&trace), ["renumbered", "wall_clock"]);
}

#[test]
fn unrelated_files_need_an_offset() {
    let files = [
        irqs_at(Clock::new("tsc", Some(1_000)), [1_000]),
        irqs_at(Clock::new("tsc", Some(2_000)), [70, 90]),
    ];
    let with = |offset| combine(files.clone(), offset);
    assert!(matches!(refusal(with("auto")), Unplaced::UnrelatedClocks(_)));
    assert_eq!(events(&with("1.5s").unwrap()), [(0, 1_000), (1, 2_500), (1, 2_510)]);
    // The second would start before tick 0, so both move.
    assert_eq!(events(&with("-3s").unwrap()), [(1, 0), (1, 10), (0, 3_000)]);
    assert_eq!(refusal(with("same")), Unplaced::RatesDiffer);

    let without_rates = [irqs_at(Clock::default(), [1]), irqs_at(Clock::default(), [2])];
    assert_eq!(refusal(combine(without_rates, "1s")), Unplaced::UnknownRate);
}

#[test]
fn the_time_between_two_files_of_one_machine_is_unknown() {
    let files = [irqs_at(Clock::default(), [10, 20]), irqs_at(Clock::default(), [70])];
    let trace = combine(files, "same").unwrap();
    assert_eq!(events(&trace), [(0, 10), (0, 20), (0, 70)]);
    let gap = [OwnedEntry::Mark(20, Mark::Masked(true)), OwnedEntry::Mark(70, Mark::Masked(false))];
    assert_eq!(entries_of(&trace.tracks()[0])[2..], gap);
}
