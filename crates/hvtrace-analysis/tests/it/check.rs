use std::ops::Range;

use hvtrace_analysis::check::{Outcome, Requirement, Rules, Verdict, check};
use hvtrace_model::Activity::{self, GuestEntry, Running};
use hvtrace_model::RunState::{Blocked, Runnable};
use hvtrace_model::{MessageStep, Selector, Window};
use serde_json::json;

use crate::script::{IOIO, Script, change, exit, vcpu};

/// 100 exits of VM 1, one every 10,000 ticks, that take 1,001 to 1,100 ticks.
fn exits() -> Script {
    let mut script = Script::default();
    script.at(0, 0, Running(vcpu(1)));
    for n in 0..100 {
        script.at(0, n * 10_000, exit(IOIO)).at(0, n * 10_000 + 1001 + n, GuestEntry);
    }
    script
}

fn judge(script: &Script, rule: serde_json::Value) -> Outcome {
    let rules = serde_json::from_value(json!({ "rule": [rule] })).unwrap();
    check(&script.trace(), &Selector::default(), &rules).unwrap().rules.remove(0)
}

fn verdicts<const N: usize>(script: &Script, requirements: [&str; N]) -> [Verdict; N] {
    requirements.map(|require| judge(script, json!({ "require": require })).verdict)
}

#[test]
fn a_percentile_is_judged_exactly_not_by_its_bucket() {
    let wanted =
        ["p99(exit) <= 1099", "p99(exit) < 1099", "max(exit) <= 1100", "mean(exit) < 1050"];
    assert_eq!(
        verdicts(&exits(), wanted),
        [Verdict::Passed, Verdict::Failed, Verdict::Passed, Verdict::Failed]
    );
}

#[test]
fn a_failure_shows_its_worst_moments() {
    let outcome = judge(&exits(), json!({ "require": "max(exit) < 1099", "vm": 1 }));
    let moments: Vec<_> =
        outcome.moments.iter().map(|moment| (moment.start, moment.duration)).collect();
    assert_eq!((outcome.over, moments), (2, vec![(990_000, 1100), (980_000, 1099)]));
}

#[test]
fn a_rule_that_matches_nothing_does_not_pass() {
    for rule in [
        json!({ "require": "max(exit) < 9999", "vm": "web" }),
        json!({ "require": "max(wake_latency) < 9999" }),
        json!({ "require": "count(exit) == 0", "reason": "typo" }),
        json!({ "require": "count(preempted) == 0" }),
        json!({ "require": "share(runnable) < 5%", "vcpu": 4 }),
        json!({ "require": "lost_events == 0", "cpu": 9 }),
    ] {
        assert_eq!(judge(&exits(), rule.clone()).verdict, Verdict::MatchesNothing, "{rule}");
    }
    assert_eq!(
        judge(&exits(), json!({ "require": "count(exit) == 0", "reason": "hlt" })).verdict,
        Verdict::Passed
    );
}

#[test]
fn a_loss_leaves_open_only_what_it_could_change() {
    let mut script = exits();
    script.lose(0, 1_000_000, 1_100_000).at(0, 1_100_000, Running(vcpu(1)));
    let open = ["max(exit) < 9999", "count(exit) <= 100", "share(hypervisor) < 12%"];
    assert_eq!(verdicts(&script, open), [Verdict::Undecided; 3]);
    let broken = ["max(exit) < 1000", "lost_events == 0", "share(hypervisor) < 5%"];
    assert_eq!(verdicts(&script, broken), [Verdict::Failed; 3]);
    let safe = ["count(exit) >= 100", "lost_events <= 7", "share(hypervisor) < 25%"];
    assert_eq!(verdicts(&script, safe), [Verdict::Passed; 3]);
}

#[test]
fn a_bad_requirement_says_what_to_write() {
    for (text, advice) in [
        ("p99(wake_latency)", "expected a comparison"),
        ("p99(wake_latncy) < 1ms", "did you mean `wake_latency`"),
        ("p101(exit) < 1ms", "no measure"),
        ("max(exit) > 1ms", "upper limit"),
        ("share(runnable) < 5", "in percent"),
        ("count(exit) < NaN", "no number"),
    ] {
        let error = text.parse::<Requirement>().unwrap_err();
        assert!(error.contains(advice), "{text}: {error}");
    }
}

fn within(script: &Script, window: Range<u64>, require: &str) -> Verdict {
    let window = Window { from: Some(window.start), until: Some(window.end) };
    let rules = serde_json::from_value(json!({ "rule": [{ "require": require }] })).unwrap();
    check(&script.trace(), &Selector { window, ..Selector::default() }, &rules).unwrap().rules[0]
        .verdict
}

/// VM 1 wakes every 1,000 ticks and waits 10 for VM 2, but the last time it waits `last`.
fn wakes(last: u64) -> Script {
    let mut script = Script::default();
    script.switch(0, 0, vcpu(1), Blocked, vcpu(2)).at(1, 0, Running(vcpu(3)));
    for start in (1..10).map(|n| n * 1000) {
        script.at(0, start, change(vcpu(1), Blocked, Runnable));
        script.switch(0, start + 10, vcpu(2), Runnable, vcpu(1));
        script.switch(0, start + 20, vcpu(1), Blocked, vcpu(2));
    }
    script.at(0, 10_000, change(vcpu(1), Blocked, Runnable)).at(0, 10_000 + last, Running(vcpu(2)));
    script
}

#[test]
fn every_key_narrows_a_share() {
    use Verdict::{Failed, MatchesNothing, Passed};
    for (rule, verdict) in [
        (json!({ "require": "share(guest) > 90%" }), Passed),
        (json!({ "require": "share(guest) > 90%", "vm": 2, "cpu": 0 }), Passed),
        (json!({ "require": "share(guest) > 50%", "vm": 1 }), Failed),
        (json!({ "require": "share(guest) < 50%", "vm": "nosuch" }), MatchesNothing),
        (json!({ "require": "share(guest) < 50%", "vcpu": 7 }), MatchesNothing),
        (json!({ "require": "share(runnable) < 5%", "vm": 1, "cpu": 0 }), Passed),
        (json!({ "require": "share(runnable) < 5%", "vm": 1, "cpu": 1 }), MatchesNothing),
        (json!({ "require": "share(runnable) < 5%", "vm": 1, "cpu": 77 }), MatchesNothing),
    ] {
        assert_eq!(judge(&wakes(5), rule.clone()).verdict, verdict, "{rule}");
    }
}

#[test]
fn a_key_that_cannot_narrow_a_rule_is_refused() {
    for (require, key) in [
        ("count(preempted) < 1", "reason"),
        ("rate(wake_latency) < 1", "reason"),
        ("share(runnable) < 1%", "reason"),
        ("lost_events == 0", "reason"),
        ("lost_events == 0", "vm"),
        ("share(idle) > 1%", "vm"),
    ] {
        let rules =
            serde_json::from_value::<Rules>(json!({ "rule": [{ "require": require, key: "*" }] }));
        assert!(rules.unwrap_err().to_string().contains(&format!("by `{key}`")), "{require}");
    }
}

#[test]
fn a_stall_that_reaches_into_the_window_counts() {
    assert_eq!(within(&wakes(5000), 11_000..12_000, "max(wake_latency) < 100"), Verdict::Failed);
    assert_eq!(within(&wakes(5000), 0..10_000, "max(wake_latency) < 100"), Verdict::Passed);
}

#[test]
fn only_an_unusual_delay_that_never_ended_leaves_a_limit_open() {
    let rules = ["max(wake_latency) < 900", "mean(wake_latency) < 900", "p50(wake_latency) < 900"];
    assert_eq!(verdicts(&wakes(30), rules), [Verdict::Passed; 3]);
    assert_eq!(
        verdicts(&wakes(800), rules),
        [Verdict::Undecided, Verdict::Undecided, Verdict::Passed]
    );
}

#[test]
fn a_message_without_a_reply_breaks_a_limit_unless_its_client_gave_up() {
    let send = Activity::Message { step: MessageStep::Send, token: 0, peer: Some(vcpu(2)) };
    let mut script = Script::default();
    script.at(0, 0, Running(vcpu(1))).at(0, 0, send).switch(0, 1, vcpu(1), Blocked, vcpu(2));
    let rule = ["max(message_round_trip) < 100"];
    assert_eq!(verdicts(script.at(0, 500, Running(vcpu(2))), rule), [Verdict::Failed]);
    script.at(0, 600, change(vcpu(1), Blocked, Runnable));
    assert_eq!(verdicts(&script, rule), [Verdict::MatchesNothing]);
}

#[test]
fn a_budget_of_zero_passes_where_the_events_would_show_one() {
    let (mut script, rule) = (wakes(5), ["count(blocked_in_host) == 0"]);
    assert_eq!(verdicts(&script, rule), [Verdict::MatchesNothing]);
    script.at(0, 10_010, exit(2)).at(0, 10_012, GuestEntry);
    assert_eq!(verdicts(&script, rule), [Verdict::Passed]);
    for rule in
        [json!({ "require": rule[0], "vm": 8 }), json!({ "require": rule[0], "reason": "typo" })]
    {
        assert_eq!(judge(&script, rule).verdict, Verdict::MatchesNothing);
    }
}

#[test]
fn losses_count_within_the_window() {
    let mut script = exits();
    script.lose(0, 1_000_000, 1_100_000).at(0, 1_100_000, Running(vcpu(1)));
    let verdicts = [0..500_000, 900_000..1_200_000, 2_000_000..3_000_000]
        .map(|window| within(&script, window, "lost_events == 0"));
    assert_eq!(verdicts, [Verdict::Passed, Verdict::Failed, Verdict::MatchesNothing]);
    assert_ne!(within(&script, 900_000..1_050_000, "lost_events == 0"), Verdict::Passed);
}

#[test]
fn a_missing_vm_is_noted_and_the_least_percentile_is_the_shortest_delay() {
    let outcome = judge(&exits(), json!({ "require": "p0.00001(exit) < 1", "vm": "1,nosuch" }));
    assert_eq!(outcome.verdict, Verdict::Failed);
    assert_eq!(outcome.note.unwrap(), "The trace has no VM or process nosuch.");
}
