//! `why` on faults planted in the reference hypervisor. `samples/arm/README.md` describes them.

use serde_json::{Value, json};

use crate::support::hvtrace;

/// `cargo xtask test arm-faults` names a folder of fresh recordings.
fn why(name: &str) -> Value {
    let folder = std::env::var("HVTRACE_ARM_FAULTS").unwrap_or("samples/arm".into());
    hvtrace(["why", "--json", "--strict", &format!("{folder}/{name}.hvt")]).json()
}

/// The worst delay, after checking that `key` of its first cause, and of the ranking's, is `value`.
#[track_caller]
fn blames(report: &Value, key: &str, value: u64) -> Value {
    let (worst, cause) = (&report["delays"][0], &report["delays"][0]["causes"][0]);
    assert!(worst["alarm"] == true && cause[key] == value, "{worst:#}");
    assert!(cause["ticks"].as_u64() > worst["duration"].as_u64().map(|all| all / 2), "{worst:#}");
    assert_eq!(report["ranking"][0]["cause"][key], value, "{:#}", report["ranking"]);
    worst.clone()
}

#[test]
fn a_noisy_neighbour() {
    let report = why("noisy-neighbour");
    assert_eq!(blames(&report, "vm", 1)["vm"], 0);
    let first = &report["patterns"][0];
    assert_eq!(
        json!([first["kind"], first["alarm"], first["culprit"]]),
        json!(["noisy_neighbour", true, "noisy (VM 1) vCPU 0"])
    );
}

#[test]
fn an_interrupt_storm() {
    let report = why("interrupt-storm");
    assert_eq!(blames(&report, "irq", 34)["kind"], "message_round_trip");
    let first = &report["patterns"][0];
    assert_eq!(
        json!([first["kind"], first["alarm"], first["culprit"]]),
        json!(["interrupt_storm", true, "irq 34"])
    );
}

#[test]
fn a_priority_inversion_across_two_servers() {
    let report = why("priority-inversion");
    let worst = blames(&report, "vm", 3);
    let via = &worst["causes"][0]["via"];
    assert_eq!(json!([worst["vm"], via[0]["vm"], via[1]["vm"]]), json!([0, 1, 2]));
    let first = &report["patterns"][0];
    assert_eq!(
        json!([first["kind"], first["alarm"], first["vm"], first["culprit"]]),
        json!(["priority_inversion", true, 0, "batch (VM 3) vCPU 0"])
    );
}

#[test]
fn the_controls_raise_no_alarm() {
    for fault in ["noisy-neighbour", "interrupt-storm", "priority-inversion"] {
        let report = why(&format!("{fault}-quiet"));
        assert_eq!(report["alarms"], 0, "{fault}: {report:#}");
        assert!(report["delays"][0]["duration"].as_u64() > Some(0), "{fault} shows no delay");
    }
}
