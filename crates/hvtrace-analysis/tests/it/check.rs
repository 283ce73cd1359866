use hvtrace_analysis::check::{Outcome, Requirement, Verdict, check};
use hvtrace_model::Activity::{GuestEntry, Running};
use hvtrace_model::Selector;
use serde_json::json;

use crate::script::{Script, exit, vcpu};

/// 100 exits of VM 1, one every 10,000 ticks, that take 1,001 to 1,100 ticks.
fn exits() -> Script {
    let mut script = Script::default();
    script.at(0, 0, Running(vcpu(1)));
    for n in 0..100 {
        script.at(0, n * 10_000, exit(2)).at(0, n * 10_000 + 1001 + n, GuestEntry);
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
