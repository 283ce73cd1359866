//! The commands on the synthetic sample. Its README says what happens in it.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::{number, rows};
use crate::support::{Outcome, hvtrace};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../samples/qnx/control-loop.kev");

fn pick(table: &Value, keys: &[&str]) -> Value {
    let cells = |row: &Value| keys.iter().map(|key| row.pointer(key).cloned()).collect::<Value>();
    rows(table).iter().map(cells).collect()
}

#[test]
fn a_guest_gets_its_time_and_exits() {
    let summary = hvtrace(["summary", "--json", "--strict", "--vm", "qvm", SAMPLE]).json();
    let vcpu = pick(&summary["vcpus"], &["/vm", "/vcpu", "/kind", "/own"]);
    assert_eq!(vcpu, json!([[4105, 3, "vcpu", 40 * 800_000]]));
    assert_eq!(
        pick(&summary["exits"], &["/reason", "/count"]),
        json!([["WFx", 40], ["DABT_LOW", 40]])
    );

    let filtered = hvtrace(["summary", "--json", "--event", "QVM:*", SAMPLE]).json();
    assert_eq!(filtered["cpus"][1]["guest"], 40 * 800_000);
}

#[test]
fn why_finds_the_inversion() {
    let why = hvtrace(["why", "--json", SAMPLE]).json();
    let pattern = &pick(&why["patterns"], &["/kind", "/vm", "/culprit"])[0];
    assert_eq!(*pattern, json!(["priority_inversion", 4101, "updater (thread 4104/1)"]));
}

#[test]
fn threads_says_who_sends_to_whom_and_who_moves() {
    let report = hvtrace(["threads", "--json", "--by", "thread", SAMPLE]).json();
    let keys =
        ["/from/pid", "/to/pid", "/to/tid", "/messages", "/notifications", "/round_trip/count"];
    assert_eq!(
        pick(&report["messages"], &keys),
        json!([[4101, 4102, 2, 40, 0, 40], [4101, 4103, 1, 0, 10, 0]])
    );
    assert!((8_100_000..8_200_000).contains(&number(&report["messages"][0]["round_trip"]["max"])));
    assert_eq!(
        pick(&report["migrations"], &["/from", "/to", "/count"]),
        json!([[0, 1, 5], [1, 0, 4]])
    );

    let text = hvtrace(["threads", "--vm", "sensor-server", SAMPLE]).text();
    let squeezed = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        "1 process, 1 thread",
        "sensor (thread 4102/2) RECEIVE 41",
        "control (4101) sensor-server (4102) 40 0",
    ] {
        assert!(squeezed.contains(part), "{part}: {text}");
    }
    assert!(!text.contains("logger"), "{text}");
}

#[test]
fn traceprinter_answers_to_its_name_and_lists_a_converted_file_alike() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_hvtrace"), path("traceprinter")).unwrap();
    let traceprinter = |flags: &[&str]| Outcome::of(Command::new(path("traceprinter")).args(flags));
    let text = traceprinter(&["-f", SAMPLE]).text();
    assert!(text.starts_with("TRACEPRINTER version 1.02\n"));
    assert_eq!(
        text.matches("COMM            :SND_MESSAGE        rcvid:0x00000007 pid:4102\n").count(),
        40
    );

    hvtrace(["convert", SAMPLE, "-o", &path("copy.hvt")]).text();
    assert_eq!(traceprinter(&["-f", &path("copy.hvt"), "-o", &path("copy.txt")]).text(), "");
    assert!(fs::read_to_string(path("copy.txt")).unwrap() == text);
    let error = traceprinter(&["-f", &path("copy.hvt"), "-o", &path("copy.hvt")]).error();
    assert!(error.contains("the output is the input"), "{error}");
    assert!(traceprinter(&["-f", SAMPLE, "-p", "%q"]).error().contains("c, C, e, t, Z or z"));

    let other = hvtrace(["traceprinter", "-p", "%Z/%z", "-f", "samples/kvm/known.v7.dat"]).text();
    assert!(other.contains("\nKVM/kvm_exit "), "{}", &other[..2000]);
}
