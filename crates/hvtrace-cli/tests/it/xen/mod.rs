//! Real Xen captures, judged by a plain count of their records and by xenalyze.

mod corpus;
mod limits;
mod sample;
mod xenalyze;

use serde_json::Value;

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is no number"))
}

fn rows(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is no list"))
}

/// A summary's vCPUs, with names such as `d1v0`.
fn vcpus(summary: &Value) -> impl Iterator<Item = (String, &Value)> {
    rows(&summary["vcpus"]).iter().map(|row| (format!("d{}v{}", row["vm"], row["vcpu"]), row))
}

/// Each CPU's parts, and each vCPU's states, are the whole duration.
fn assert_adds_up(summary: &Value) {
    let sum = |row: &Value, keys: [&str; 5]| keys.iter().map(|key| number(&row[key])).sum::<u64>();
    for cpu in rows(&summary["cpus"]) {
        assert_eq!(
            sum(cpu, ["guest", "hypervisor", "host", "idle", "unknown"]),
            summary["duration"]
        );
    }
    for (_, vcpu) in vcpus(summary) {
        assert_eq!(
            sum(vcpu, ["running", "runnable", "blocked", "offline", "unknown"]),
            summary["duration"]
        );
    }
}
