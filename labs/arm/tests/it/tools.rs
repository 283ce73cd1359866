//! The real `hvtrace` against the running hypervisor: inside Linux, and from the host.

use crate::linux::shell;
use crate::support::{HVTRACE, Run, vcpu};
use serde_json::Value;
use std::process::Command;

/// What the host's `hvtrace` prints, or its error. `{}` is the machine's memory and `%` its folder.
pub fn host(run: &Run, command: &str) -> Result<String, String> {
    let memory = run.image.memory();
    let folder = memory.parent().unwrap().to_str().unwrap();
    let word = |word: &str| word.replace('%', folder).replace("{}", memory.to_str().unwrap());
    let output = Command::new(&*HVTRACE).args(command.split(' ').map(word)).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

pub fn json(run: &Run, command: &str) -> Value {
    serde_json::from_str(&host(run, &format!("{command} --json")).unwrap()).unwrap()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in {text:?}");
}

pub fn inside(run: &mut Run) {
    let mut sh = |command: &str| shell(run, command);
    assert_eq!(sh("eventlib_dump -L | xargs"), "hypervisor 0 rtc 1 secure 2");
    assert_eq!(sh("eventlib_dump -g"), "0x1");
    assert_eq!(sh("eventlib_dump -s sched,irq -g; usleep 200000; eventlib_dump -s 1"), "0x6");
    assert_has(&sh("eventlib_dump -m 2 -s 0 2>&1"), "fixed at boot");
    assert_has(&sh("eventlib_dump -m 9 2>&1"), "no mempool `9`");

    let count = sh("eventlib_dump -m 0 -o events.bin 2>&1 | tr -d , | cut -d' ' -f2");
    sh("eventlib_format -schema events.bin > hv_events.json");
    sh("eventlib_format -json hv_events.json events.bin | sort -n -k1.2 > sorted_events.json");
    assert_eq!(sh("wc -l < sorted_events.json"), count);
    let entry = "^.[0-9]*. Event vcpu_enter: pcpuid=[01] seqid=[0-9]* vcpuid=[01] from=65534 to=0 ref_cnt=0$";
    assert!(sh(&format!("grep -c '{entry}' sorted_events.json")).parse::<u32>().unwrap() > 0);
    assert_has(&sh("eventlib_dump -m 0 -p cntvct -o events.bin"), "cntvct=");
    assert_has(&sh("eventlib_dump -m secure -o - | hvtrace info - | xargs"), "secure");

    // It takes what is logged after it has started, and ends cleanly though it was resting.
    sh(
        "eventlib_dump -m 0 -c -d 10000 -o late.bin >/dev/null & while [ ! -s late.bin ]; do usleep 50000; done",
    );
    sh("eventlib_dump -s 0x101; eventlib_dump -s 1; true");
    assert_eq!(
        sh(
            "kill $(pidof eventlib_dump); while pidof eventlib_dump; do usleep 50000; done >/dev/null; eventlib_format --strict late.bin | grep -c 'by=0 mask=0x101'"
        ),
        "1"
    );

    assert_eq!(sh("hvtrace list | grep -c mempool"), "3");
    assert_has(&sh("hvtrace mask hypervisor --groups +rist | grep mask"), "mask 0x21");
    sh("hvtrace record --groups sched --duration 300ms -o own.hvt");
    assert_eq!(sh("eventlib_dump -g"), "0x21", "the mask is put back");
    assert_has(&sh("hvtrace summary own.hvt | tr '\\n' ' ' | cut -c1-600"), "linux");
}

pub fn outside(run: &mut Run) {
    let names = |list: Value| {
        list["providers"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["name"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(names(json(run, "list --pool {}")), ["hypervisor", "rtc", "secure"]);
    assert_eq!(names(json(run, "list --pool {}@0x900000")).len(), 3);
    assert_eq!(names(json(run, "list --pool {}@0x1000000")), ["hypervisor"]);
    assert_eq!(json(run, "mask --pool {}@0x1000000 --groups core,irq")["providers"][0]["mask"], 5);
    assert_eq!(shell(run, "eventlib_dump -g"), "0x5");
    assert_has(&shell(run, "hvtrace mask hypervisor --events -vcpu_exit 2>&1"), "whole groups");

    host(run, "record --pool {} --groups sched,trap,irq --duration 1s -o %/live.hvt").unwrap();
    assert_eq!(host(run, "eventlib_dump --pool {} -g").unwrap(), "0x5\n");
    let direct = json(run, "summary %/live.hvt");
    assert!(vcpu(&direct, 1, 0)["running"].as_u64() > Some(0), "the periodic guest ran");

    // NVIDIA's text says as much as our own file.
    host(run, "mask --pool {} --groups all").unwrap();
    host(run, "record --pool {}@0x1000000 --from-now --duration 1s -o %/kernel.hvt").unwrap();
    let text = host(run, "eventlib_format %/kernel.hvt").unwrap();
    std::fs::write(run.image.memory().with_file_name("kernel.txt"), text).unwrap();
    let (own, imported) =
        (json(run, "summary %/kernel.hvt"), json(run, "summary --strict %/kernel.txt"));
    assert_eq!(own["events"], imported["events"]);
    for key in ["running", "runnable", "blocked"] {
        assert_eq!(vcpu(&own, 1, 0)[key], vcpu(&imported, 1, 0)[key], "{key}");
    }
    for key in ["hypervisor", "idle", "unknown"] {
        assert_eq!(own["cpus"][1][key], imported["cpus"][1][key], "{key}");
    }
}

pub fn after_death(run: &Run) {
    assert_eq!(json(run, "list --pool {}")["providers"][0]["mask"], 0b11);
    let recorded = json(run, "record --pool {} --duration 1ms -o %/dead.hvt");
    assert_eq!(recorded["events"], json(run, "info {}")["events"]);
    assert_has(&host(run, "mask --pool {} --groups none").unwrap_err(), "does not answer");
}
