//! The captures under `HVTRACE_CORPUS`. Beside each are its counts and xenalyze's summary.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::Value;

use super::{assert_adds_up, number, rows, vcpus, xenalyze};
use crate::support::{corpus, hvtrace};

const SUFFIX: &str = ".xentrace.zst";

fn beside(trace: &str, suffix: &str) -> String {
    fs::read_to_string(trace.replace(SUFFIX, suffix)).unwrap()
}

fn check_all(wanted: impl Fn(&str) -> bool) {
    let corpus = corpus();
    let files =
        ["xen", "public"].into_iter().flat_map(|folder| fs::read_dir(corpus.join(folder)).unwrap());
    let paths = files.map(|file| file.unwrap().path().display().to_string());
    let traces: Vec<_> = paths.filter(|path| path.ends_with(SUFFIX) && wanted(path)).collect();
    assert!(!traces.is_empty(), "{} has no such Xen capture", corpus.display());
    for trace in traces {
        println!("{trace}");
        let expected = serde_json::from_str(&beside(&trace, ".expected.json")).unwrap();
        let (summary, theirs) =
            (hvtrace(["summary", "--json", &trace]).json(), beside(&trace, ".xenalyze.txt"));
        // xenalyze gives no summary of a cut file.
        check_counts(&trace, &expected, theirs.is_empty());
        check_summary(&summary, &expected);
        let partly_seen = vcpus(&summary).any(|(_, row)| row["partly_seen"] == true);
        assert_eq!(partly_seen, trace.contains("sched-one-cpu"));
        if !theirs.is_empty() {
            let misjudged = trace.contains("sched-one-cpu").then_some("d0v1");
            xenalyze::assert_agrees(Path::new(&trace), &summary, &theirs, misjudged);
        }
    }
}

fn check_counts(trace: &str, expected: &Value, cut: bool) {
    let info = hvtrace(["info", "--json", trace]).json();
    for key in ["events", "lost", "first", "last"] {
        assert_eq!(info[key], expected[key], "{key}");
    }
    assert_eq!(info["truncated"], cut);
    let cpus = |of: &Value| {
        rows(&of["cpus"])
            .iter()
            .map(|row| ["cpu", "events", "lost"].map(|key| number(&row[key])))
            .collect::<Vec<_>>()
    };
    assert_eq!(cpus(&info), cpus(expected));
    let mut by_id = BTreeMap::<_, u64>::new();
    for row in rows(&info["by_event"]) {
        assert!(!row["name"].as_str().unwrap().starts_with("unknown"), "{row}");
        *by_id.entry(format!("{:#x}", number(&row["id"]))).or_default() += number(&row["count"]);
    }
    assert_eq!(serde_json::json!(by_id), expected["by_id"]);
}

fn check_summary(summary: &Value, expected: &Value) {
    assert_adds_up(summary);
    assert_eq!(summary["gaps"], expected["gaps"]);
    let exits_of = |who: &str| expected["exits"][who].as_object().into_iter().flatten();
    let everyone = expected["exits"].as_object().unwrap().keys();
    let all_exits: u64 =
        everyone.flat_map(|who| exits_of(who)).map(|(_, count)| number(count)).sum();
    assert_eq!(
        rows(&summary["exits"]).iter().map(|row| number(&row["count"])).sum::<u64>(),
        all_exits
    );
    for (name, ours) in vcpus(summary) {
        for (code, count) in exits_of(&name) {
            let row = rows(&ours["exits"])
                .iter()
                .find(|row| number(&row["code"]).to_string() == *code)
                .unwrap();
            let unowned = expected["exits"]["unknown"][code].as_u64().unwrap_or(0);
            assert!(
                (number(count)..=number(count) + unowned).contains(&number(&row["count"])),
                "{name} {row}"
            );
        }
        for (state, ticks) in
            expected["closed_state_ticks"][&name].as_object().into_iter().flatten()
        {
            assert!(number(&ours[state]) >= number(ticks), "{name} {state}");
        }
    }
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs HVTRACE_CORPUS")]
fn every_capture_has_its_counts_and_agrees_with_xenalyze() {
    check_all(|path| !path.ends_with("/large.xentrace.zst"));
}

#[test]
#[ignore = "slow without optimisation; the step `xen-formats` runs it"]
fn the_large_capture_does_too() {
    check_all(|path| path.ends_with("/large.xentrace.zst"));
}

/// Only CPU 1 was traced, and dom0's vCPUs also ran on CPU 0. Just the time between two records
/// that agree is known; xenalyze calls most of the rest blocked.
#[test]
#[cfg_attr(not(corpus), ignore = "needs HVTRACE_CORPUS")]
fn time_that_a_cpu_mask_hides_is_unknown() {
    let corpus = corpus();
    let trace = corpus.join("xen/sched-one-cpu.xentrace.zst").display().to_string();
    let expected: Value = serde_json::from_str(&beside(&trace, ".expected.json")).unwrap();
    let summary = hvtrace(["summary", "--json", &trace]).json();
    for (name, ours) in vcpus(&summary).filter(|(name, _)| name.starts_with("d0")) {
        for state in ["running", "runnable", "blocked"] {
            let supported = expected["closed_state_ticks"][&name][state].as_u64().unwrap_or(0);
            assert_eq!(ours[state], supported, "{name} {state}");
        }
    }
    let guessed = xenalyze::parse(&beside(&trace, ".xenalyze.txt"))["d0v1"].states["blocked"];
    let supported = number(&expected["closed_state_ticks"]["d0v1"]["blocked"]);
    assert!(guessed - supported > number(&summary["duration"]) / 2);
}
