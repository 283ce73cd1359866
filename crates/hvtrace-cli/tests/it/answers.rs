//! `why`, `diff` and `check` on a real Xen capture, in which VM 3 spins on VM 1's CPU.

use crate::support::{Outcome, corpus, hvtrace};

const SAMPLE: &str = "samples/xen/noisy-neighbour.xentrace.zst";
const RATE: &str = "--hz=2596139000";

fn check(rules: &[u8], more: &[&str]) -> Outcome {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, rules).unwrap();
    hvtrace(["check", SAMPLE, file.path().to_str().unwrap()].iter().chain(more))
}

#[test]
fn why_names_the_neighbour_and_agrees_with_the_summary() {
    let why = hvtrace(["why", SAMPLE, RATE, "--vm", "1", "--json"]).json();
    assert_eq!(
        (&why["delays"][0]["causes"][0]["vm"], &why["ranking"][0]["cause"]["vm"]),
        (&3.into(), &3.into())
    );
    let ranked = why["ranking"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row["cause"]["ticks"].as_u64().unwrap());
    let summary = hvtrace(["summary", SAMPLE, "--vm", "1", "--json"]).json();
    assert_eq!(summary["vcpus"][0]["runnable"], ranked.sum::<u64>());

    let quiet =
        hvtrace(["why", SAMPLE, RATE, "--threshold", "1s", "--pattern-threshold", "50"]).text();
    assert!(quiet.starts_with("No alarm"), "{quiet}");
}

#[test]
fn reports_fit_a_hundred_columns() {
    for command in
        [&["summary"][..], &["why"], &["why", "--all"], &["diff", "--min-change=0", SAMPLE]]
    {
        let text = hvtrace(command.iter().chain(&[SAMPLE, RATE])).text();
        // The headline of `why` is left for the terminal to wrap, so that it can be pasted.
        let mut lines = text.lines().skip_while(|line| command[0] == "why" && !line.is_empty());
        assert_eq!(lines.find(|line| line.chars().count() > 100), None);
    }
}

#[test]
fn a_trace_does_not_differ_from_itself() {
    let report = hvtrace(["diff", SAMPLE, SAMPLE, "--min-change=0", "--json"]).json();
    let changes = report["changes"].as_array().unwrap();
    assert!(changes.len() > 50 && changes.iter().all(|change| change["status"] == "same"));
}

#[test]
fn check_fails_with_status_one_and_writes_junit() {
    let folder = tempfile::tempdir().unwrap();
    let junit = folder.path().join("out.xml");
    let rules = "[[rule]]\nrequire = 'lost_events == 0'\n\n\
                 [[rule]]\nname = '<b>&'\nvm = 1\nrequire = 'p99(wake_latency) < 200us'\n";
    let outcome = check(rules.as_bytes(), &[RATE, "--junit", junit.to_str().unwrap()]);
    assert_eq!(outcome.status, 1, "{outcome:?}");
    assert!(
        outcome.stdout.contains("1 of 2 rules passed")
            && outcome.stdout.contains("VM 1 vCPU 0, 12.1 ms")
    );
    let xml = std::fs::read_to_string(junit).unwrap();
    assert!(
        xml.contains(r#"tests="2" failures="1""#) && xml.contains(r#"name="&lt;b&gt;&amp;""#),
        "{xml}"
    );
}

#[test]
fn rules_may_be_saved_by_a_windows_editor() {
    let text = "\u{feff}[[rule]]\r\nrequire = 'lost_events == 0'\r\n";
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        assert!(check(bytes, &[]).text().contains("1 of 1 rule passed"));
    }
}

#[test]
fn rules_that_cannot_be_applied_are_errors() {
    for (rules, cause) in
        [("", "no [[rule]]"), ("[[rule]]\n\nrequire = 'max(exit) < 1ms'\nvpcu = 1", "line 4")]
    {
        let error = check(rules.as_bytes(), &[]).error();
        assert!(error.contains(cause), "{error}");
    }
    let without_rate = ["check", "samples/eventlib/two-cpus.txt", "samples/faults/budget.toml"];
    assert!(hvtrace(without_rate).error().contains("--hz"));
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs HVTRACE_CORPUS")]
fn a_cpu_mask_or_lost_events_invent_no_delay() {
    let corpus = corpus();
    let worst = |file: &str, flags: &[&str]| {
        let trace = corpus.join(file).display().to_string();
        let why = hvtrace(["why", &trace, "--json"].iter().chain(flags)).json();
        why["delays"][0]["duration"].as_f64().unwrap() / why["hz"].as_f64().unwrap()
    };
    // Taken at face value, their records show waits of 609 ms and 295 ms.
    assert!(worst("xen/sched-one-cpu.xentrace.zst", &[RATE]) < 0.02);
    assert!(worst("kvm/dropped.v6.dat.zst", &["--kind=interrupt_latency"]) < 0.05);
}

#[test]
fn an_error_replaces_the_junit_file_of_an_earlier_run() {
    let folder = tempfile::tempdir().unwrap();
    let [junit, rules, cut] =
        ["out.xml", "rules.toml", "cut.hvt"].map(|it| folder.path().join(it).display().to_string());
    let whole = include_bytes!("../../../../samples/faults/kvm-quiet.hvt");
    std::fs::write(&cut, &whole[..whole.len() / 2]).unwrap();
    std::fs::write(&rules, "[[rule]]\nrequire = 'lost_events == 0'").unwrap();
    std::fs::write(&junit, "stale").unwrap();
    assert_eq!(hvtrace(["check", &cut, &rules, "--junit", &junit]).status, 2);
    let xml = std::fs::read_to_string(junit).unwrap();
    assert!(xml.contains(r#"errors="1""#) && xml.contains("<error message="), "{xml}");
}

#[test]
fn a_choice_of_nothing_is_pointed_out() {
    for (flag, hint) in
        [("--vcpu=77", "--vcpu 77 selects nothing"), ("--at=900s", "outside the trace")]
    {
        let outcome = hvtrace(["why", SAMPLE, RATE, flag]);
        assert!(outcome.stderr.contains(hint), "{outcome:?}");
    }
    for flag in ["--from=900s", "--vm=nosuch"] {
        let outcome = hvtrace(["diff", SAMPLE, SAMPLE, RATE, flag]);
        assert!(
            outcome.status == 2 && outcome.stderr.contains("nothing to compare"),
            "{outcome:?}"
        );
    }
}

#[test]
fn diff_finds_a_slow_device() {
    let [quiet, slow] = ["quiet", "slow"].map(|it| format!("samples/devices/vmm-{it}.devices.hvt"));
    let report = hvtrace(["diff", &quiet, &slow, "--json"]).json();
    let is_slower = |it: &serde_json::Value| {
        it["metric"] == "device mailbox"
            && it["measure"] != "rate"
            && it["status"] != "same"
            && it["after"].as_f64().unwrap() > 2.0 * it["before"].as_f64().unwrap()
    };
    assert!(report["changes"].as_array().unwrap().iter().any(is_slower), "{report}");
}

#[test]
fn check_takes_flags_between_the_trace_and_its_rules() {
    let rules = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&rules, "[[rule]]\nrequire = \"max(wake_latency) < 1h\"").unwrap();
    let rules = rules.path().to_str().unwrap();
    let between = hvtrace(["check", SAMPLE, "--hz", "1GHz", rules, "--json"]);
    let after = hvtrace(["check", SAMPLE, rules, "--hz", "1GHz", "--json"]);
    assert_eq!((between.status, between.stdout), (0, after.stdout));
    assert!(hvtrace(["check", SAMPLE]).error().contains("then the rules"));
}

#[test]
fn a_filter_that_selects_nothing_gives_no_all_clear() {
    for filter in ["--vm=nosuch", "--vcpu=77", "--cpu=77", "--from=900s", "--at=900s"] {
        let answer = hvtrace(["why", "--json", "samples/tickets/quiet.hvt", filter]).json();
        assert_eq!(answer["verdict"], "cannot_tell", "{filter}");
        assert_eq!(answer["blind_spots"][0]["kind"], "filters", "{filter}");
    }
}
