//! The capture in `samples/xen`.

use hvtrace_engine::InTimeOrder;
use hvtrace_formats::{Input, OpenOptions, open, testing};
use hvtrace_model::{Entry, Trace};

use super::builder::{T0, read, records, wakes};

pub const PATH: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../samples/xen/noisy-neighbour.xentrace.zst");

pub fn trace() -> Trace {
    open(PATH, &OpenOptions::default()).unwrap()
}

#[test]
fn every_event_has_a_name_and_the_vendor_is_inferred() {
    let trace = trace();
    let source = &trace.sources()[0];
    let mut entries = trace.entries();
    while let Some((_, entry)) = entries.next() {
        if let Entry::Event(event) = entry {
            assert!(source.schema.get(event.id, event.payload.len()).is_some(), "{event:x?}");
        }
    }
    assert!(entries.totals().events() > 10_000);
    assert_eq!(source.properties["vendor"], "amd");
    let kinds: Vec<_> = trace.diagnostics.all().iter().map(|found| found.kind).collect();
    assert_eq!(kinds, ["clock_rate", "vendor"]);
}

#[test]
fn decoding_and_interpreting_in_one_loop_gives_what_two_steps_give() {
    let losing = wakes(T0, 9)
        .timed(T0 + 5, 0x21101, &[7])
        .timed(T0 + 200, 0x1f001, &[3, 1, 0, 0])
        .words(&[0; 3]);
    let damaged =
        records().window(0, losing).window(0, wakes(T0 + 300, 9).timed(T0 + 400, 0x21011, &[7]));
    for trace in [trace(), read(damaged.0)] {
        let mut fused = vec![Vec::new(); trace.tracks().len()];
        let totals =
            trace.activities(|origin, time, what| fused[origin.track].push((time, what.clone())));
        let (mut entries, mut interpreters) = (trace.entries(), trace.track_interpreters());
        let mut stepwise = vec![Vec::new(); trace.tracks().len()];
        while let Some((origin, entry)) = entries.next() {
            interpreters[origin.track].interpret_entry(&entry, &mut stepwise[origin.track]);
        }
        assert_eq!(totals, entries.totals());
        assert!(fused == stepwise);
    }
}

#[test]
fn mutants_and_conversion_are_survived() {
    testing::assert_survives_hvt(&trace());
    testing::assert_survives_mutation("xentrace", &Input::open(PATH).unwrap().head()[..6000], 300);
}
