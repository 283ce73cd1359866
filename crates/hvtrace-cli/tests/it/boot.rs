//! `hvtrace boot`, on a table laid out as the manual says.

use crate::support::hvtrace;

/// A full table at 1 kHz, which dropped two more checkpoints.
fn table(entries: &[(u64, u64, &str, &str)]) -> Vec<u8> {
    let count = entries.len() as u64;
    let mut bytes = b"HVTRBOOT".to_vec();
    bytes.extend([count, !count, 1000, count + 2, 2000, 0, 0].map(u64::to_le_bytes).as_flattened());
    for (time, cpu, stage, name) in entries {
        bytes.extend([*time, 1 << 63 | cpu].map(u64::to_le_bytes).as_flattened());
        bytes.extend(format!("{stage:\0<16}{name:\0<64}").bytes());
    }
    bytes
}

#[test]
fn each_step_counts_from_the_one_before_on_its_cpu() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let entries = [
        (100, 0, "loader", "reset"),
        (400, 0, "loader", "DRAM is up"),
        (450, 1, "kernel", "second \x1b[2JCPU"),
        (1100, 0, "kernel", "ready"),
    ];
    std::fs::write(&file, table(&entries)).unwrap();
    let path = file.path().to_str().unwrap();

    let report = hvtrace(["boot", "--json", path]).json();
    let took = report["steps"].as_array().unwrap().iter().map(|step| &step["took"]);
    assert!(took.eq(&[0, 300, 50, 700]), "{report:#}");
    assert_eq!((&report["duration"], &report["dropped"]), (&1000.into(), &2.into()));

    let text = hvtrace(["boot", path]).text();
    assert!(text.starts_with("4 checkpoints in 1") && !text.contains('\x1b'), "{text}");
    assert!(text.contains("DRAM is up") && text.contains("Dropped: 2 checkpoints"), "{text}");

    std::fs::write(&file, &table(&entries)[..200]).unwrap();
    let cut = hvtrace(["boot", "--json", path]);
    assert!(cut.stderr.contains("lacks 3 of its entries"), "{cut:?}");
    assert_eq!(cut.json()["dropped"], 2);
}

#[test]
fn a_trace_without_checkpoints_is_refused() {
    assert!(hvtrace(["boot", "samples/eventlib/two-cpus.txt"]).error().contains("no boot log"));
}

#[test]
fn the_losses_of_another_trace_are_not_dropped_checkpoints() {
    let text = "a-1 [000] 1.0: tracing_mark_write: up\nCPU:0 [LOST 9 EVENTS]\n\
        a-1 [000] 2.0: kvm_entry: vcpu 0\n";
    let report = crate::eventlib::on(text, "boot --json").json();
    assert_eq!([&report["dropped"], &report["lost"]], [0, 9]);
    let page = crate::eventlib::on(text, "boot").text();
    assert!(page.contains("Lost: 9 events") && !page.contains("Dropped"), "{page}");
}

#[test]
fn the_hypervisors_own_table_is_read() {
    let report = hvtrace(["boot", "--json", "--strict", "samples/boot/two-cpus.bin"]).json();
    let steps = report["steps"].as_array().unwrap();
    assert_eq!((steps.len(), &report["hz"]), (13, &62_500_000.into()));
    assert_eq!([&steps[12]["stage"], &steps[12]["name"]], ["other", "timer armed"]);
}
