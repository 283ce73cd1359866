//! A fault in a guest and one in its host, as `labs/plant-faults` planted them in KVM and in Xen.
//!
//! The long step `guest-pairs` plants them again, and names its recordings in `HVTRACE_TICKETS`.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::support::{Outcome, command};
use crate::tickets::{folder, rows, truth};

/// In these traces a tick is a nanosecond.
const MS: u64 = 1_000_000;

/// Most samples are compressed as they were recorded, because `convert` would align the guest.
fn file(name: &str) -> PathBuf {
    let recorded = folder().join(format!("{name}.hvt"));
    if recorded.exists() { recorded } else { recorded.with_extension("hvt.zst") }
}

/// Runs a command on a recording, which is one file or a host's and a guest's.
fn run(name: &str, words: &[&str]) -> Outcome {
    let mut command = command();
    command.arg(words[0]);
    match file(name).exists() {
        true => command.arg(file(name)),
        false => command
            .arg(file(&format!("{name}.host")))
            .arg("--guest")
            .arg(file(&format!("{name}.guest"))),
    };
    Outcome::of(command.args(&words[1..]))
}

fn why(name: &str, thread: &str) -> Value {
    run(name, &["why", "--json", "--strict", "--all", "--thread", thread]).json()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// The delays of 5 ms or more from a timer until its thread ran.
fn stalls(why: &Value) -> Vec<&Value> {
    let is_stall = |delay: &&Value| delay["kind"] == "timer_latency" && delay["alarm"] == true;
    rows(&why["delays"]).iter().filter(is_stall).collect()
}

/// The cause in the finding that names `culprit`, with all the time that it took.
fn blame<'a>(why: &'a Value, culprit: &str) -> Option<&'a Value> {
    let mut causes = rows(&why["findings"]).iter().map(|finding| &finding["cause"]);
    causes.find(|cause| text(&cause["text"]).starts_with(culprit))
}

/// How late the thread was by its own clock. It may be preempted before it gets to read that.
fn lateness(why: &Value, stall: &Value) -> u64 {
    let just_after = number(&stall["end"])..number(&stall["end"]) + MS / 5;
    let mut preemptions = rows(&why["delays"]).iter().filter(|delay| delay["kind"] == "preempted");
    let at_once = preemptions.find(|delay| just_after.contains(&number(&delay["start"])));
    number(&stall["duration"]) + at_once.map_or(0, |delay| number(&delay["duration"]))
}

/// Whether a preemption of about this length explains why the thread was `late`. One that loses its
/// CPU before it sleeps, and gets it back after its deadline, sets no timer.
fn is_preemption(why: &Value, late: u64) -> bool {
    let mut preemptions = rows(&why["delays"]).iter().filter(|delay| delay["kind"] == "preempted");
    preemptions.any(|delay| number(&delay["duration"]).abs_diff(late) < MS)
}

/// Each stall that `app` measured is found to within 1 ms, and each culprit is on its side.
#[track_caller]
fn assert_each_fault_goes_to_its_side(name: &str) {
    let truth = truth(name);
    let why = why(name, "app");
    let stalls = stalls(&why);

    let measured = rows(&truth["guest"]).iter().find(|row| row["what"] == "stalls").unwrap();
    let measured = rows(&measured["each_us"]);
    assert!(!measured.is_empty(), "{name}: the faults did not hit: {truth}");
    for microseconds in measured {
        let is_it = |stall: &&Value| {
            let lengths = [number(&stall["duration"]), lateness(&why, stall)];
            lengths.iter().any(|length| length.abs_diff(number(microseconds) * 1000) < MS)
        };
        let is_found = stalls.iter().any(is_it) || is_preemption(&why, number(microseconds) * 1000);
        assert!(is_found, "{name}: no stall of {microseconds} µs in {stalls:?}");
    }

    for planted in rows(&truth["causes"]) {
        let culprit = text(&planted["culprit"]);
        let side = text(&planted["side"]);
        let cause = blame(&why, culprit).unwrap_or_else(|| panic!("{name}: no {culprit}"));
        assert_eq!(cause["side"], side, "{name}: {culprit}");
        assert_eq!(cause["kind"], planted["kind"], "{name}: {culprit}");

        // `app` loses only the part of a burst in which it would have run.
        let burst = rows(&truth[side]).iter().find(|row| row["what"] == "bursts").unwrap();
        let possible = 5 * MS..number(&burst["total_us"]) * 1000 + MS;
        assert!(possible.contains(&number(&cause["ticks"])), "{name}: {cause}");
    }
}

/// The note on the guest's alignment begins so, and finds every event in guest mode.
#[track_caller]
fn assert_aligned(name: &str, basis: &str) {
    let notes = run(name, &["info"]).stderr;
    let (_, rest) = notes.split_once(&format!("aligned {basis}")).expect(&notes);
    let words: Vec<_> = rest.split_once("; ").unwrap().1.split(' ').collect();
    assert!(words[1] == "of" && words[0] == words[2], "{notes}");
}

#[test]
fn one_command_records_a_host_and_a_guest_of_two_vcpus() {
    assert_each_fault_goes_to_its_side("together");

    // Each thread is held up through the vCPU that it is pinned to, and `gfault` is only on `app`'s.
    for (thread, vcpu) in [("bystander", 0), ("app", 1)] {
        let why = why("together", thread);
        let worst = &stalls(&why)[0]["causes"][0];
        assert!(text(&worst["text"]).starts_with("hfault"), "{thread}: {worst}");
        assert_eq!(worst["via"][0]["vcpu"], vcpu, "{thread}");
        assert_eq!(blame(&why, "gfault").is_some(), thread == "app");
    }
}

#[test]
fn two_recordings_of_kvm_are_related_by_the_stored_offset() {
    assert_each_fault_goes_to_its_side("pair");
    assert_aligned("pair", "by the stored clock offset");
}

#[test]
fn a_guest_that_moves_its_tsc_stays_aligned() {
    let changes = run("tsc-step", &["print", "--event", "kvm_write_tsc_offset"]).text();
    assert_eq!(changes.matches("next_tsc_offset").count(), 2, "{changes}");
    assert_aligned("tsc-step", "by the stored clock offset");
    assert_each_fault_goes_to_its_side("tsc-step");
}

#[test]
fn two_recordings_of_xen_are_related_by_a_fit() {
    assert_each_fault_goes_to_its_side("xen-pv");
    assert_aligned("xen-pv", "by a fit");

    // The lab's Xen traps RDTSC, so most of this guest's times lie inside an exit. In the sample, one
    // lies far inside, because its vCPU then lost the CPU.
    assert_each_fault_goes_to_its_side("xen-pvh");
    assert_aligned("xen-pvh", "by a fit");
}

#[test]
fn a_guest_of_xen_from_another_run_is_refused() {
    for (host, guest) in [("xen-pvh", "xen-pv"), ("xen-pv", "xen-pvh")] {
        let mut info = command();
        info.arg("info").arg(file(&format!("{host}.host")));
        info.arg("--guest").arg(file(&format!("{guest}.guest")));
        assert!(Outcome::of(&mut info).error().contains("another run"), "{host}");
    }
}

#[test]
fn a_question_about_late_timers_alone_still_finds_the_guests_fault() {
    let words = ["why", "--json", "--all", "--thread", "app", "--kind", "timer_latency"];
    let of_timers = run("pair", &words).json();
    let of_all_kinds = why("pair", "app");
    assert_eq!(blame(&of_timers, "gfault").unwrap(), blame(&of_all_kinds, "gfault").unwrap());
}

#[test]
fn a_guest_with_one_cpu_never_waits_beside_an_idle_one() {
    for name in ["xen-pvh", "xen-pv"] {
        let why = run(name, &["why", "--json", "--all", "--thread", "app"]).json();
        let patterns = rows(&why["patterns"]);
        assert!(patterns.iter().all(|pattern| pattern["kind"] != "idle_cpu"), "{patterns:?}");
    }
}

#[test]
fn the_recorder_is_not_the_victim_that_a_finding_names() {
    for name in ["pair", "together"] {
        let why = run(name, &["why", "--json"]).json();
        let of_guest = rows(&why["findings"]).iter().filter(|it| it["guest"] == "web");
        let mut by_hfault = of_guest.filter(|it| text(&it["cause"]["text"]).starts_with("hfault"));
        let victim = text(&by_hfault.next().unwrap()["label"]);
        assert!(!victim.starts_with("hvtrace"), "{name}: {victim}");
    }
}

#[test]
fn a_guests_interrupts_processes_and_cpus_are_not_added_to_its_hosts() {
    let threads = run("together", &["threads", "--json"]).json();
    let guests_of = |list: &str, name: &str| {
        let named = rows(&threads[list]).iter().filter(|row| row["name"] == name);
        let mut guests: Vec<_> = named.map(|row| row["guest"].as_str()).collect();
        guests.sort_unstable();
        guests.dedup();
        guests
    };
    assert_eq!(guests_of("interrupts", "local_timer"), [None, Some("web")]);
    assert_eq!(guests_of("processes", "hvtrace"), [None, Some("web")]);

    // The host has one CPU.
    let intervals = run("together", &["intervals", "--json"]).json();
    let gfault = rows(&threads["processes"]).iter().find(|row| row["name"] == "gfault").unwrap();
    for interval in rows(&intervals["intervals"]) {
        let usages = ["guest", "hypervisor", "host", "idle", "unknown"];
        let cpu_time: u64 = usages.iter().map(|usage| number(&interval[usage])).sum();
        assert_eq!(cpu_time, number(&interval["duration"]));
        assert!(rows(&interval["vms"]).iter().all(|row| row["vm"] != gfault["pid"]));
    }

    let diff = run("together", &["diff", file("together").to_str().unwrap(), "--json"]).json();
    let has = |metric| rows(&diff["changes"]).iter().any(|row| row["metric"] == metric);
    assert!(has("interrupt local_timer") && has("interrupt local_timer in web"));
}

#[test]
fn the_exits_of_a_guests_idle_cpus_are_one_row() {
    let exits = run("together", &["exits", "--by", "thread", "--json"]).json();
    let is_idle_halt = |row: &&Value| row["reason"] == "hlt" && row["name"] == "idle in web";
    assert_eq!(rows(&exits["places"]).iter().filter(is_idle_halt).count(), 1);
}

#[test]
fn a_rule_can_name_a_guests_thread() {
    let scratch = tempfile::tempdir().unwrap();
    let rules = scratch.path().join("rules.toml");
    let rule = |thread| {
        format!(
            "[[rule]]\nvm = 'web'\nthread = '{thread}'\nrequire = 'max(timer_latency) < 20ms'\n"
        )
    };
    fs::write(&rules, ["app", "gfault", "hfault"].map(rule).concat()).unwrap();
    let outcome = run("together", &["check", rules.to_str().unwrap(), "--json"]);
    let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
    let rules = rows(&report["rules"]);
    assert_eq!(rules[0]["verdict"], "failed");
    assert!(rows(&rules[0]["moments"]).iter().all(|it| text(&it["label"]).starts_with("app ")));
    assert!(rules[1]["samples"] == 1 && rules[1]["over"] == 0, "{}", rules[1]);
    assert_eq!(rules[2]["verdict"], "matches_nothing");
}

#[test]
fn an_export_has_a_guests_threads_under_their_vcpu() {
    let export = run("together", &["convert", "--to", "chrome", "--event", "!*", "-o", "-"]).json();
    let records = rows(&export["traceEvents"]);
    let track = |ending| {
        let name = |record: &Value| record["args"]["name"].as_str().map(String::from);
        records.iter().find(|&it| name(it).is_some_and(|name| name.ends_with(ending))).unwrap()
    };
    let threads = track("vCPU 1 guest threads");
    assert_eq!(threads["pid"], track("vCPU 1")["pid"]);
    let mut slices = records.iter().filter(|record| record["tid"] == threads["tid"]);
    assert!(slices.any(|slice| text(&slice["name"]).starts_with("gfault")));
}
