//! A planted fault: the example VMM's mailbox takes 20 ms over each of three lines.

use crate::support::{Outcome, hvtrace};

fn why(run: &str, flags: &[&str]) -> Outcome {
    let files = ["kvm", "devices"].map(|part| format!("samples/devices/vmm-{run}.{part}.hvt"));
    hvtrace(["why", "--strict", &files[0], &files[1]].iter().chain(flags))
}

#[test]
fn why_puts_the_slow_handler_first() {
    let report = why("slow", &["--json"]).json();
    let millisecond = report["hz"].as_u64().unwrap() / 1000;
    for delay in &report["delays"].as_array().unwrap()[..3] {
        let cause = &delay["causes"][0];
        assert!(delay["kind"] == "long_exit" && delay["alarm"] == true, "{delay}");
        assert!(cause["kind"] == "device" && cause["name"] == "mailbox", "{delay}");
        assert!((18..=20).contains(&(cause["ticks"].as_u64().unwrap() / millisecond)), "{delay}");
    }
    assert_eq!(report["alarms"], 3);
    assert_eq!(report["main_cause"]["cause"]["name"], "mailbox");
    assert_eq!(report["ranking"][0]["cause"]["name"], "mailbox");
    assert!(why("slow", &[]).text().contains("the device mailbox handled its accesses"));
}

#[test]
fn the_quiet_control_raises_no_alarm() {
    let report = why("quiet", &["--json"]).json();
    assert!(report["delays"][0].is_object() && report["alarms"] == 0, "{report:#}");
}
