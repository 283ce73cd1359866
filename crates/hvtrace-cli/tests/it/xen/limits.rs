//! A pause and a cap, as real Xen logs them.

use serde_json::Value;

use crate::support::hvtrace;

/// The guest's main cause of delay, and the milliseconds of the trace.
fn main_cause(sample: &str) -> (Value, f64) {
    let file = format!("samples/xen/{sample}.xentrace.zst");
    let why = hvtrace(["why", "--json", "--hz", "1GHz", "--vm", "1", &file]).json();
    (why["ranking"][0]["cause"].clone(), milliseconds(&why["duration"]))
}

fn milliseconds(ticks: &Value) -> f64 {
    ticks.as_f64().unwrap() / 1e6
}

#[test]
fn a_paused_domain_is_paused() {
    let (cause, _) = main_cause("paused");
    assert_eq!(cause["kind"], "paused");
    // The recipe sleeps for 300 ms, and `xl` takes a while to start.
    assert!((300.0..400.0).contains(&milliseconds(&cause["ticks"])), "{cause}");
}

#[test]
fn a_cap_of_a_fifth_throttles_a_busy_guest_for_the_rest() {
    let (cause, duration) = main_cause("credit2-cap");
    assert_eq!(cause["kind"], "throttled");
    let share = milliseconds(&cause["ticks"]) / duration;
    assert!((0.72..0.88).contains(&share), "{share}");
}
