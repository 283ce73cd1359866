//! Guests of known behaviour, against what the trace says of them.

use crate::support::{Event, named, run, vcpu};
use hvtrace_arm::id;
use serde_json::Value;

const IDLE: u64 = id::IDLE as u64;
const KERNEL: u64 = id::KERNEL as u64;

fn exits(vcpu: &Value, reason: &str) -> u64 {
    let exits = vcpu["exits"].as_array().unwrap();
    exits
        .iter()
        .find(|exit| exit["reason"] == reason)
        .map_or(0, |exit| exit["count"].as_u64().unwrap())
}

#[test]
#[ignore = "boots QEMU"]
fn every_producer_logs_exactly_what_happened() {
    let run = run("exits");
    let (summary, events) = (run.report("summary"), run.events());
    let count = |name| named(&events, name).len();
    assert_eq!(run.report("info")["lost"], 0);

    let counted = vcpu(&summary, 0, 0);
    assert_eq!(counted["kind"], "vcpu");
    assert_eq!((exits(counted, "hvc"), exits(counted, "data_abort")), (1234, 500 + 67));
    let accesses = |ipa, dir| {
        let is_it =
            |end: &&Event| [end.get("ipa"), end.get("dir"), end.get("width")] == [ipa, dir, 4];
        named(&events, "trap_end").into_iter().filter(is_it).count()
    };
    assert_eq!((accesses(0x0900_0018, 0), accesses(0x0900_0044, 1)), (500, 67));

    // The devices see the same, and a VM's console can be rebuilt from its UART's data register.
    let of_device = |name, device: &str, address: u64| -> Vec<&Event> {
        let is_it = |it: &&Event| it.fields["device"] == device && it.get("address") == address;
        named(&events, name).into_iter().filter(is_it).collect()
    };
    let flags = of_device("mmio_read", "counted/uart", 0x0900_0018);
    assert_eq!(
        (flags.len(), of_device("mmio_write", "counted/uart", 0x0900_0044).len()),
        (500, 67)
    );
    assert!(flags.iter().all(|read| read.get("value") == 0x90 && read.get("duration") > 0));
    let console = of_device("mmio_write", "interrupts/uart", 0x0900_0000);
    let console: String = console.iter().map(|write| write.get("value") as u8 as char).collect();
    assert_eq!(run.machine.output_of("interrupts"), console.lines().collect::<Vec<_>>());
    assert!(!of_device("mmio_write", "interrupts/gic", 0x0800_0000).is_empty());

    // Sixteen interrupts through four list registers, then two rounds of 40 each way.
    assert_eq!(
        run.machine.output_of("interrupts"),
        ["burst 0xffff", "start self -4, start missing -2", "40 round trips, twice"]
    );
    let for_vm =
        |name, vm| named(&events, name).into_iter().filter(move |event| event.get("vmid") == vm);
    assert_eq!(for_vm("virq_end", 1).count(), 16 + 2 * 2 * 40);
    const ENDED: u64 = 1;
    const UNDERFLOW: u64 = 2;
    assert!(for_vm("virq_maint_begin", 1).any(|event| event.get("gich_misr") & UNDERFLOW != 0));
    assert!(
        for_vm("virq_maint_end", 2).filter(|event| event.get("gich_misr") == ENDED).count() >= 29
    );

    // The native process: in the kernel's pool, and in its own.
    assert_eq!([count("rist_begin"), count("rist_end"), count("rtc_alarm")], [10, 9, 10]);
    assert_eq!(count("rist_signal"), 10);
    assert_eq!((count("thread_create"), count("thread_exit")), (4, 2));
    assert!(count("thread_block") >= 10 && count("thread_wake") >= 10);

    // Each record of the sidekick costs it a trap.
    let sidekick = vcpu(&summary, id::SIDEKICK.into(), 0);
    assert!(
        count("sidekick_record") > 0 && exits(sidekick, "svc") > count("sidekick_record") as u64
    );
    assert_eq!(sidekick["kind"], "hypervisor");
    assert!(count("secure_heartbeat") > 0 && count("secure_detail") == 0);

    // Every tick of every CPU is accounted for, and the ticker was seen asleep.
    for cpu in &summary["cpus"].as_array().unwrap()[..2] {
        let parts = ["guest", "hypervisor", "host", "idle", "unknown"]
            .map(|part| cpu[part].as_u64().unwrap());
        assert_eq!(summary["duration"], parts.iter().sum::<u64>());
        assert!(parts[..4].iter().all(|&ticks| ticks > 0), "{cpu}");
    }
    assert!(vcpu(&summary, 2, 0)["blocked"].as_u64() > Some(0));
}

#[test]
#[ignore = "boots QEMU"]
fn shares_of_25_and_75_show_within_a_point() {
    let summary = run("shares").report("summary");
    let duration = summary["duration"].as_f64().unwrap();
    for (vm, expected) in [(0, 25.0), (1, 75.0)] {
        let share = 100.0 * vcpu(&summary, vm, 0)["running"].as_f64().unwrap() / duration;
        assert!((share - expected).abs() <= 1.0, "VM {vm} got {share}%");
    }
}

#[test]
#[ignore = "boots QEMU"]
fn a_sleep_and_a_wake_up_are_the_nine_steps() {
    let steps = [
        ("vcpu_enter", "to", 0),
        ("vcpu_exit", "to", KERNEL),
        ("trap_begin", "vcpuid", 0),
        ("trap_end", "width", 0),
        ("vcpu_enter", "to", IDLE),
        ("vcpu_exit", "from", IDLE),
        ("pirq_begin", "irqid", 26),
        ("virq_begin", "irqid", 27),
        ("virq_end", "delivered", 1),
        ("pirq_end", "irqid", 26),
        ("vcpu_enter", "to", 0),
    ];
    let mut events = run("idle").events();
    events.retain(|event| steps.iter().any(|step| step.0 == event.name));
    let is_step = |(event, &(name, field, value)): (&Event, &(&str, &str, u64))| {
        event.name == name && (event.fields[field] == value || event.fields[field] == (value != 0))
    };
    // Once for each of the guest's five sleeps.
    assert_eq!(
        events.windows(steps.len()).filter(|window| window.iter().zip(&steps).all(is_step)).count(),
        5
    );
}

#[test]
#[ignore = "boots QEMU"]
fn after_a_wrap_the_jump_in_sequence_numbers_is_the_loss() {
    let run = run("wrap");
    let (info, events) = (run.report("info"), run.events());
    let lost = info["lost"].as_u64().unwrap();
    assert!(lost > 90_000);
    for (event, seq) in events.iter().zip(lost..) {
        assert_eq!((event.cpu, event.seq), (Some(0), Some(seq)));
    }

    // The same instructions with a pool that does not wrap say how many were really logged.
    let roomy = arm_lab::Platform { log_size: 4 << 20, ..crate::support::platform("wrap") };
    let whole = crate::support::Run::start(&roomy).finish().report("info");
    assert_eq!(
        (&whole["lost"], &whole["events"]),
        (&0.into(), &(lost + events.len() as u64).into())
    );
}
