use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hvtrace_arm::boot::{BootLog, MAGIC, bytes_for};
use hvtrace_engine::InTimeOrder;
use hvtrace_formats::{Input, OpenOptions, open_input, testing};
use hvtrace_model::Trace;

/// Five checkpoints, of which three fit.
fn table() -> Vec<u8> {
    let region: Vec<_> = (0..bytes_for(3) / 8).map(|_| AtomicU64::new(0)).collect();
    let log = BootLog::create(&region, 1000);
    for (time, stage) in (1..).zip(["loader", "kernel", "kernel", "guest", "guest"]) {
        log.log(10 * time, time as u32 % 2, stage, "step");
    }
    region.iter().flat_map(|word| word.load(Relaxed).to_ne_bytes()).collect()
}

fn open(bytes: &[u8]) -> (Trace, [u64; 2]) {
    let trace = open_input(&Input::from_bytes("dump", bytes), &OpenOptions::default()).unwrap();
    let totals = trace.activities(|_, _, _| {});
    (trace, [totals.events(), totals.lost()])
}

#[test]
fn a_table_is_found_past_a_stray_signature_and_across_a_window() {
    let mut dump = MAGIC.to_vec();
    dump.resize((1 << 20) - 3, 0);
    dump.extend(table());
    let (trace, counts) = open(&dump);
    assert_eq!((counts, trace.clock.hz), ([3, 2], Some(1000)));
    assert!(trace.sources().iter().map(|it| &it.name).eq(["loader", "kernel"]));
    assert!(trace.diagnostics.all().is_empty());
    testing::assert_survives_hvt(&trace);
}

#[test]
fn a_cut_or_damaged_table_keeps_its_whole_entries() {
    let (trace, counts) = open(&table()[..bytes_for(3) - 1]);
    assert_eq!((counts, trace.diagnostics.is_truncated()), ([2, 2], true));
    testing::assert_survives_mutation("boot-log", &table(), 300);
}
