use hvtrace_arm::boot::{BootLog, Dump, bytes_for};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Memory that nobody has cleared.
fn region(entries: usize) -> Vec<AtomicU64> {
    (0..bytes_for(entries) / 8).map(|_| AtomicU64::new(!0)).collect()
}

fn bytes(region: &[AtomicU64]) -> Vec<u8> {
    region.iter().flat_map(|word| word.load(Relaxed).to_ne_bytes()).collect()
}

#[test]
fn every_checkpoint_of_racing_cpus_is_kept_whole_or_counted() {
    let region = region(100);
    BootLog::create(&region, 1000);
    std::thread::scope(|scope| {
        for cpu in 0..4 {
            let log = BootLog::open(&region);
            scope.spawn(move || (0..40).for_each(|n| log.log(n, cpu, "k", &format!("{cpu} {n}"))));
        }
    });
    let bytes = bytes(&region);
    let dump = Dump::parse(&bytes).unwrap();
    assert_eq!((dump.checkpoints().count(), dump.dropped, dump.last_drop), (100, 60, 39));
    for entry in dump.checkpoints() {
        assert!(entry.name.starts_with(format!("{} {}\0", entry.cpu, entry.time).as_bytes()));
    }
}

#[test]
fn a_long_name_is_cut_between_characters() {
    let region = region(1);
    BootLog::create(&region, 1).log(1, 0, "a stage with a long name", &"起".repeat(30));
    let bytes = bytes(&region);
    let entry = Dump::parse(&bytes).unwrap().checkpoints().next().unwrap();
    assert_eq!(entry.stage, b"a stage with a l");
    assert_eq!(entry.name, ("起".repeat(21) + "\0").as_bytes());
}

#[test]
fn a_region_without_a_whole_table_is_left_alone() {
    let (garbage, table) = (region(2), region(2));
    BootLog::create(&table, 1);
    for region in [&garbage[..], &table[..table.len() - 1], &[]] {
        let before = bytes(region);
        BootLog::open(region).log(1, 0, "kernel", "start");
        assert_eq!(bytes(region), before);
    }
}
