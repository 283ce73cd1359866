//! `why` on the faults that `labs/plant-faults` planted; see `samples/tickets/README.md`.
//!
//! The long step `tickets` plants them again, and names its recordings in `HVTRACE_TICKETS`.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::support::{Outcome, command};

/// Where the recordings are.
pub fn folder() -> PathBuf {
    let samples = concat!(env!("CARGO_MANIFEST_DIR"), "/../../samples/tickets");
    std::env::var_os("HVTRACE_TICKETS").unwrap_or(samples.into()).into()
}

/// What was planted, and what the lab's programs measured.
pub fn truth(name: &str) -> Value {
    let text = fs::read(folder().join(format!("{name}.truth.json"))).unwrap();
    serde_json::from_slice(&text).unwrap()
}

struct Ticket {
    truth: Value,
    why: Value,
}

impl Ticket {
    fn open(name: &str) -> Self {
        let trace = folder().join(format!("{name}.hvt"));
        let why = Outcome::of(command().args(["why", "--json", "--strict"]).arg(trace)).json();
        Self { truth: truth(name), why }
    }

    /// What a program on the `guest` or the `host` measured.
    fn measured(&self, side: &str, what: &str, key: &str) -> u64 {
        let row = rows(&self.truth[side]).iter().find(|row| row["what"] == what);
        row.unwrap()[key].as_u64().unwrap()
    }

    /// The first finding of this kind of cause.
    fn finding(&self, kind: &str) -> &Value {
        let found = rows(&self.why["findings"]).iter().find(|it| it["cause"]["kind"] == kind);
        found.unwrap_or_else(|| panic!("no {kind} in {}", self.why["headline"]))
    }

    /// The time that the vCPU lost to this kind of cause, in microseconds.
    fn lost_us(&self, kind: &str) -> u64 {
        let rows = rows(&self.why["ranking"]).iter();
        let lost = rows.filter(|row| row["vcpu"] == 0 && row["cause"]["kind"] == kind);
        lost.map(|row| row["cause"]["ticks"].as_u64().unwrap()).sum::<u64>() / 1000
    }
}

pub fn rows(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

#[track_caller]
fn assert_within_a_tenth(name: &str, found: u64, truth: u64) {
    assert!(found.abs_diff(truth) <= truth / 10, "{name}: {found} µs in place of {truth}");
}

#[track_caller]
fn assert_planted_causes_come_first(name: &str) {
    let ticket = Ticket::open(name);
    let findings = rows(&ticket.why["findings"]);
    let planted = rows(&ticket.truth["causes"]);
    let headline = &ticket.why["headline"];
    assert!(!planted.is_empty() && findings.len() >= planted.len(), "{name}: {headline}");
    for (cause, finding) in planted.iter().zip(findings) {
        let text = finding["text"].as_str().unwrap();
        assert_eq!(finding["cause"]["kind"], cause["kind"], "{name}: {text}");
        let culprit = cause["culprit"].as_str().unwrap_or_default();
        assert!(text.contains(culprit), "{name}: {text}");
    }
    let blames_bystander = |finding: &Value| finding["text"].as_str().unwrap().contains("backup");
    assert!(!findings.iter().any(blames_bystander), "{name}");
}

#[test]
fn controls_raise_no_alarm() {
    for name in ["quiet", "busy", "fast-disk", "quota-unreached"] {
        let why = Ticket::open(name).why;
        assert_eq!(why["alarms"], 0, "{name}: {}", why["headline"]);
        assert_ne!(why["verdict"], "alarm", "{name}: {}", why["headline"]);
        assert_eq!(rows(&why["blind_spots"]), [] as [Value; 0], "{name}");
    }
}

#[test]
fn a_limit_on_cpu_time_comes_first() {
    for name in ["quota", "quota-bystander", "quota-v1", "real-time-limit"] {
        assert_planted_causes_come_first(name);
    }
}

#[test]
fn the_time_throttled_is_the_kernel_s_own_count() {
    for name in ["quota", "quota-bystander", "quota-and-sigstop"] {
        let ticket = Ticket::open(name);
        let truth = ticket.measured("host", "throttled_usec", "count");
        assert_within_a_tenth(name, ticket.lost_us("throttled"), truth);
    }
    let ticket = Ticket::open("quota-v1");
    let truth = ticket.measured("host", "throttled_time", "count") / 1000;
    assert_within_a_tenth("quota-v1", ticket.lost_us("throttled"), truth);
}

#[test]
fn a_pause_comes_first_with_its_length() {
    for name in ["sigstop", "sigstop-idle", "freeze", "freeze-v1"] {
        assert_planted_causes_come_first(name);
        let ticket = Ticket::open(name);
        let truth = ticket.measured("host", "pauses", "total_us");
        assert_within_a_tenth(name, ticket.lost_us("paused"), truth);
    }
}

#[test]
fn a_real_time_neighbour_comes_first() {
    assert_planted_causes_come_first("fifo");
    assert_planted_causes_come_first("iothread-starved");
}

#[test]
fn slow_reads_go_to_the_disk_or_to_the_vmm_s_limit() {
    for name in ["slow-disk", "vmm-limit"] {
        assert_planted_causes_come_first(name);
        let ticket = Ticket::open(name);
        let finding = ticket.finding(ticket.truth["causes"][0]["kind"].as_str().unwrap());
        let truth = ticket.measured("guest", "reads", "total_us");
        assert_within_a_tenth(name, finding["ticks"].as_u64().unwrap() / 1000, truth);
    }
}

#[test]
fn the_faults_of_every_thread_of_a_swapped_vm_are_waits_for_memory() {
    const DISK_US: u64 = 6000;
    assert_planted_causes_come_first("swap");
    let ticket = Ticket::open("swap");
    let findings = rows(&ticket.why["findings"]).iter();
    let of_memory = findings.filter(|finding| finding["cause"]["kind"] == "memory");
    let ticks: u64 = of_memory.map(|finding| finding["ticks"].as_u64().unwrap()).sum();
    let truth = ticket.measured("host", "pgmajfault", "count") * DISK_US;
    assert_within_a_tenth("swap", ticks / 1000, truth);
    assert!(rows(&ticket.why["findings"]).iter().all(|it| it["cause"]["kind"] != "disk"));
}

#[test]
fn two_faults_are_named_in_the_order_of_their_size() {
    assert_planted_causes_come_first("quota-and-sigstop");
    assert_planted_causes_come_first("disk-and-fifo");
}
