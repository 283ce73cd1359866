//! The capture in `samples/xen`.

use std::path::Path;

use super::{assert_adds_up, number, rows, vcpus, xenalyze};
use crate::support::hvtrace;

const SAMPLE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../samples/xen/noisy-neighbour.xentrace.zst");
const XENALYZE: &str = include_str!("../../../../../samples/xen/noisy-neighbour.xenalyze.txt");

#[test]
fn the_summary_agrees_with_xenalyze() {
    let summary = hvtrace(["summary", "--json", SAMPLE]).json();
    assert_adds_up(&summary);
    xenalyze::assert_agrees(Path::new(SAMPLE), &summary, XENALYZE, None);
    let theirs = xenalyze::parse(XENALYZE);
    assert_eq!((theirs["d2v0"].exits["RDTSC"], theirs["d1v0"].hypercalls[&1]), (5647, 10854));
}

/// xenalyze gives the 27 halts 16,079,268 ticks each, which is more than all the time that the
/// guest was blocked.
#[test]
fn a_halt_costs_only_its_time_on_the_cpu() {
    let summary = hvtrace(["summary", "--json", SAMPLE]).json();
    let (_, guest) = vcpus(&summary).find(|(name, _)| name == "d2v0").unwrap();
    let halts = rows(&guest["exits"]).iter().find(|row| row["reason"] == "HLT").unwrap();
    assert!(27 * 16_079_268 > number(&guest["blocked"]));
    assert_eq!(halts["count"], 27);
    assert!(number(&halts["total"]) < number(&guest["blocked"]) / 10);
}

#[test]
fn only_passes_of_the_scheduler_that_switch_are_timed_as_switches() {
    let switches = &hvtrace(["summary", "--json", SAMPLE]).json()["context_switches"];
    let logged = hvtrace(["info", "--json", "--event", "sched_switch", SAMPLE]).json();
    assert!(
        number(&switches["cost"]["count"]).abs_diff(number(&logged["events"])) <= 2,
        "{switches}"
    );
}

#[test]
fn a_filtered_summary_counts_the_events_that_info_counts() {
    for filter in [["--until", "+900000000"], ["--cpu", "1"], ["--vm", "2"], ["--event", "hvm_*"]] {
        let events = |verb| {
            number(&hvtrace([verb, "--json", SAMPLE, filter[0], filter[1]]).json()["events"])
        };
        assert!(
            events("summary") == events("info") && (1..67_663).contains(&events("info")),
            "{filter:?}"
        );
    }
}

#[test]
fn a_schedulers_record_belongs_to_the_domain_in_it() {
    let tickles = |vm| {
        let filter = ["--event", "csched2_tickle_new", "--where", "domain == 1", "--vm", vm];
        number(&hvtrace(["info", "--json", SAMPLE].into_iter().chain(filter)).json()["events"])
    };
    assert_eq!((tickles("1"), tickles("3")), (131, 0));
}
