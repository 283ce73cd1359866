//! The capture in `samples/xen`.

use hvtrace_formats::{OpenOptions, open};
use hvtrace_model::{Entry, Trace};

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
    assert_eq!(kinds, ["vendor"]);
}
