use hvtrace_analysis::diff::{Change, Measure, Profile, Report, Status, compare};
use hvtrace_model::Activity::{GuestEntry, Running, TaskEnded};
use hvtrace_model::RunState::{Blocked, Runnable};
use hvtrace_model::Selector;

use crate::script::{Script, exit, vcpu};

/// A guest that exits at random moments, for a random time of about `cost` ticks.
fn run(mut seed: u64, vm: u32, exits: u64, cost: u64, hz: u64) -> Profile {
    let mut random = |below: u64| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (seed >> 33) % below
    };
    let (mut script, mut now, scale) = (Script::default(), 0, hz / 1000);
    script.at(0, 0, Running(vcpu(vm)));
    for _ in 0..exits {
        script.at(0, now * scale, exit(2));
        now += cost / 2 + random(cost);
        script.at(0, now * scale, GuestEntry);
        now += random(40 * 1000);
    }
    let mut trace = script.trace();
    trace.clock.hz = Some(hz);
    Profile::of(&trace, &Selector::default())
}

fn with(report: &Report, status: Status) -> Vec<(&str, Measure)> {
    let changes = report.changes.iter().filter(|change| change.status == status);
    changes.map(|change| (&*change.metric, change.measure)).collect()
}

#[test]
fn runs_of_one_workload_agree_whatever_their_length_clock_and_vm_id() {
    for seed in 0..10 {
        let report =
            compare(&run(seed, 1, 1000, 1000, 1000), &run(seed + 100, 7, 2500, 1000, 3000), 0.1)
                .unwrap();
        assert_eq!(
            (with(&report, Status::Changed), with(&report, Status::SmallSample)),
            (vec![], vec![])
        );
        assert_eq!(report.caveats[0].kind, "paired_by_order");
    }
}

#[test]
fn a_fifth_more_time_in_an_exit_is_found() {
    let report = compare(&run(1, 1, 2000, 1000, 1000), &run(2, 1, 2000, 1200, 1000), 0.1).unwrap();
    let mut found = with(&report, Status::Changed);
    found.sort_by_key(|change| change.1 as u8);
    assert_eq!(found, [("exit reason 2", Measure::P50), ("exit reason 2", Measure::P99)]);
    assert!((0.15..0.25).contains(&report.changes[0].change.unwrap()));
}

#[test]
fn a_change_in_a_few_events_is_marked_as_such() {
    let report = compare(&run(1, 1, 20, 1000, 1000), &run(2, 1, 20, 4000, 1000), 0.1).unwrap();
    assert!(with(&report, Status::SmallSample).contains(&("exit reason 2", Measure::P50)));
    assert!(with(&report, Status::Changed).iter().all(|change| change.1 == Measure::Share));
}

#[test]
fn stalls_too_rare_for_a_p99_are_found() {
    let stalling = |stalls: u64| {
        let mut script = Script::default();
        script.at(0, 0, Running(vcpu(1)));
        for n in 0..1000 {
            let took = if n % 100 == 50 && n / 100 < stalls { 8000 } else { 10 };
            script.at(0, n * 10_000, exit(2)).at(0, n * 10_000 + took, GuestEntry);
        }
        Profile::of(&script.trace(), &Selector::default())
    };
    let status = |before, after| {
        let report = compare(&stalling(before), &stalling(after), 0.1).unwrap();
        report.changes.iter().find(|it| it.measure == Measure::Stalls).map(|it| it.status)
    };
    assert_eq!(
        [status(0, 9), status(9, 0), status(0, 4), status(0, 1), status(6, 9)],
        [Some(Status::Changed), Some(Status::Changed), Some(Status::SmallSample), None, None]
    );
}

#[test]
fn a_wait_during_a_shutdown_is_no_delay() {
    let preemptions = |ends: bool| {
        let mut script = Script::default();
        script.at(0, 0, Running(vcpu(1))).at(0, 10, exit(2));
        script.switch(0, 20, vcpu(1), Runnable, vcpu(2)).switch(0, 900, vcpu(2), Blocked, vcpu(1));
        script.at(0, 1000, if ends { TaskEnded(vcpu(1)) } else { GuestEntry });
        let profile = Profile::of(&script.trace(), &Selector::default());
        let changes = compare(&profile, &profile, 0.1).unwrap().changes;
        let of_vm = |it: &&Change| it.vm == Some(1) && it.measure == Measure::Rate;
        changes.iter().filter(of_vm).filter(|it| it.metric == "preempted").count()
    };
    assert_eq!([preemptions(false), preemptions(true)], [1, 0]);
}
