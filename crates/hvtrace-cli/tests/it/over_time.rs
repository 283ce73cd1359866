//! `concurrency` and `intervals`, against xenalyze and against the summary.

use serde_json::Value;

use crate::support::hvtrace;

const SAMPLE: &str = "samples/xen/noisy-neighbour.xentrace.zst";

fn sum(rows: &Value, key: &str) -> u64 {
    rows.as_array().unwrap().iter().map(|row| row[key].as_u64().unwrap()).sum()
}

#[test]
fn concurrency_states_agree_with_xenalyze() {
    let report = hvtrace(["concurrency", SAMPLE, "--json"]).json();
    let path =
        concat!(env!("CARGO_MANIFEST_DIR"), "/../../samples/xen/noisy-neighbour.xenalyze.txt");
    let theirs = std::fs::read_to_string(path).unwrap();
    let dom0 = theirs.split("|-- Domain 0 --|").nth(1).unwrap().split("-- v0").next().unwrap();
    let states = &report["vms"][0]["states"];
    for name in
        ["partial run", "full run", "partial contention", "concurrency_hazard", "full_contention"]
    {
        // Each line is `name: count seconds mean {percentiles}`; a state never seen has none.
        let line =
            dom0.lines().find_map(|line| line.trim().strip_prefix(name)).unwrap_or(": 0 0s 0");
        let words: Vec<_> = line.split_whitespace().collect();
        let ticks = words[1].parse::<u64>().unwrap() * words[3].parse::<u64>().unwrap();
        let ours = states[name.replace(' ', "_")]["total"].as_u64().unwrap_or(0);
        // xenalyze leaves out the stay that the end of the trace cuts short.
        assert!(
            ours.abs_diff(ticks) < report["duration"].as_u64().unwrap() / 1000,
            "{name}: {ours}, {ticks}"
        );
    }
    for vm in report["vms"].as_array().unwrap() {
        let totals =
            vm["states"].as_object().unwrap().values().map(|it| it["total"].as_u64().unwrap());
        assert_eq!(report["duration"], totals.sum::<u64>());
    }
}

#[test]
fn intervals_add_up_to_the_summary() {
    for filters in [&[][..], &["--vm", "2", "--from", "+900000000", "--until", "+3000000001"]] {
        let run = |command| hvtrace([command, SAMPLE, "--json"].iter().chain(filters)).json();
        let (rows, summary) = (run("intervals")["intervals"].take(), run("summary"));
        assert_eq!(
            (rows.as_array().unwrap().len(), &summary["duration"]),
            (20, &sum(&rows, "duration").into())
        );
        for key in ["guest", "hypervisor", "idle", "unknown"] {
            assert_eq!(sum(&rows, key), sum(&summary["cpus"], key), "{key}");
        }
        assert_eq!(sum(&rows, "runnable"), sum(&summary["vcpus"], "runnable"));
        let of_vms = rows.as_array().unwrap().iter().map(|row| sum(&row["vms"], "runnable"));
        assert_eq!(of_vms.sum::<u64>(), sum(&summary["vms"], "runnable"));
        assert_eq!(sum(&rows, "exits"), sum(&summary["exits"], "count"));
        assert_eq!(sum(&rows, "calls"), sum(&summary["calls"], "count"));
    }
    assert!(hvtrace(["intervals", SAMPLE, "--every", "1"]).error().contains("choose longer ones"));
}
