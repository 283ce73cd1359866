//! PMUs, the uncore device and logged counters. The guests check their own counts and settings.

use crate::support::{Run, named, parse_events, platform};
use arm_lab::{Image, Machine, Platform};
use hvtrace_arm::Profile;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

fn assert_each_has_only_its_own_pmu(run: &Run) {
    for vm in ["first", "second"] {
        assert_eq!(run.machine.output_of(vm), ["200 exact rounds", "5 overflows"], "{vm}");
    }
    let undefined = "no PMU; reading it gives Err(Fault { class: 0, status: 0 })";
    assert_eq!(run.machine.output_of("plain"), [undefined]);
    assert_eq!(run.machine.output_of("stranger"), ["no device"]);
}

#[test]
#[ignore = "boots QEMU"]
fn vms_share_the_pmu_with_each_other_and_with_the_hypervisors_counters() {
    let run = Run::start(&platform("counters")).finish();
    assert_each_has_only_its_own_pmu(&run);
    assert_eq!(run.machine.output_of("owner"), ["5 interrupts"]);

    let events = parse_events(&run.hvtrace("print --json --event vcpu_counters"));
    let counters = named(&events, "vcpu_counters");
    // What the loops of "first" and "hotspots" execute. The code around them adds a little.
    for (vm, loops) in [(0, 205 * 200_000), (3, 100 * 20 * 7919)] {
        let own: Vec<_> = counters.iter().filter(|event| event.get("vmid") == vm).collect();
        assert!(own.len() > 30, "VM {vm} was switched only {} times", own.len());
        for field in ["cycles", "instructions"] {
            let total = own.last().unwrap().get(field);
            assert!((loops..loops + loops / 100).contains(&total), "VM {vm}: {total} {field}");
        }
    }
}

#[test]
#[ignore = "boots QEMU"]
fn production_has_pmus_under_either_name_but_no_uncore() {
    let mut platform = Platform { profile: Profile::ProdSr, ..platform("counters") };
    platform.partitions[1].enable_pmu_virtualization = false;
    platform.partitions[1].is_vm_pmu_control_privileged = true;
    let [deprecated, ignored] = &platform.warnings()[..] else { panic!("two warnings") };
    assert!(deprecated.contains("\"second\": is_vm_pmu_control_privileged is deprecated"));
    assert!(ignored.contains("\"owner\": enable_uncore_pmu_passthru is ignored"));

    let run = Run::start(&platform).finish();
    assert_each_has_only_its_own_pmu(&run);
    assert_eq!(run.machine.output_of("owner"), ["no device"]);
}

#[test]
#[ignore = "boots QEMU"]
fn a_cpu_without_a_pmu_stops_the_boot_and_says_why() {
    let platform = Platform { log_pmu_counters: false, ..platform("counters") };
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("no-pmu");
    let mut qemu = Image::build(&platform, &folder).unwrap().qemu();
    qemu.args(["-cpu", "max,pmu=off"]).stdin(Stdio::null());
    let message =
        "enable_pmu_virtualization cannot work: FEAT_PMUv3p1 is needed, and this CPU has no";
    Machine::start(&mut qemu, Duration::from_secs(120)).unwrap().wait_for(message).unwrap();
}
