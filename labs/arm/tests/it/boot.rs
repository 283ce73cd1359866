//! The boot profiler, read with `hvtrace boot`.

use crate::support::{Run, platform};
use arm_lab::Platform;
use hvtrace_arm::Profile;
use serde_json::Value;

fn steps(report: &Value) -> Vec<String> {
    let text = |it: &Value| it.as_str().unwrap().to_owned();
    let line = |it: &Value| format!("{} {}: {}", it["cpu"], text(&it["stage"]), text(&it["name"]));
    report["steps"].as_array().unwrap().iter().map(line).collect()
}

#[test]
#[ignore = "boots QEMU"]
fn checkpoints_span_stages_and_cpus_and_a_full_table_counts_the_rest() {
    let run = Run::start(&platform("boot")).finish();
    let report = run.report("boot");
    let whole = steps(&report);
    let on = |cpu| whole.iter().filter_map(|line| line.strip_prefix(cpu)).collect::<Vec<_>>();
    let entry = ["entry: first instruction", "entry: MMU on, memory ready"];
    let primary = [
        "hypervisor: distributor ready",
        "hypervisor: tracing ready",
        "hypervisor: partitions created",
        "hypervisor: CPU ready",
        "ticker: vCPU 0 runnable",
        "ticker: timer armed",
    ];
    let secondary = ["hypervisor: CPU ready", "other: vCPU 0 runnable", "other: timer armed"];
    assert_eq!(on("0 "), [&entry[..], &primary].concat());
    assert_eq!(on("1 "), [&entry[..], &secondary].concat());
    assert_eq!((&report["dropped"], &report["hz"]), (&0.into(), &62_500_000.into()));
    let first = report["steps"].as_array().unwrap().iter().filter(|step| step["cpu"] == 0);
    let took: u64 = first.clone().map(|step| step["took"].as_u64().unwrap()).sum();
    assert!(took > 0 && first.clone().next_back().unwrap()["elapsed"] == took);
    println!("{}", run.hvtrace("boot"));

    // With no pool in it, the dump is the boot log to every command.
    let small = Platform { profile: Profile::ProdSr, boot_log_entries: 4, ..platform("boot") };
    let run = Run::start(&small).finish();
    assert_eq!(run.machine.output_of("ticker"), ["3 ticks"]);
    let report = run.report("boot");
    let dropped = whole.len() - 1 - 4;
    assert_eq!((steps(&report).len(), &report["dropped"]), (4, &dropped.into()));
    assert!(run.hvtrace("boot").contains(&format!("Dropped: {dropped} checkpoints")));
    assert_eq!(run.events()[0].fields["name"], "first instruction");
}
