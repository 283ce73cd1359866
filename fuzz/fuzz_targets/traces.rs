//! The targets that read a trace, or show one.

use std::io::sink;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use hvtrace_analysis::check::{Rules, check};
use hvtrace_analysis::live::Triggers;
use hvtrace_analysis::summary::summarise;
use hvtrace_analysis::{
    boot, concurrency, devices, diff, intervals, places, profile, threads, why,
};
use hvtrace_formats::hvt::{self, Live, LiveConsumer};
use hvtrace_formats::{Input, eventlib, open_input, qnx, testing, xen};
use hvtrace_model::{Entry, Origin, Selector, Trace};
use hvtrace_view::{Viewer, fuzzing};

fn open(bytes: &[u8]) -> Option<Trace> {
    let mut trace = open_input(&Input::from_bytes("mutant", bytes), &Default::default()).ok()?;
    trace.workers = 0;
    Some(trace)
}

/// A few events of two VMs.
pub fn with_vms() -> Trace {
    open(include_bytes!("../../samples/eventlib/two-cpus.txt")).unwrap()
}

/// A few events with fields of many kinds.
pub fn with_fields() -> Trace {
    open(include_bytes!("../../samples/hvt/version-1-plain.hvt")).unwrap()
}

fn resealed(bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    testing::reseal_hvt(&mut bytes);
    bytes
}

/// Decodes every field as one format, and summarises.
pub fn read(format: &str, bytes: &[u8]) {
    let bytes = if format == "hvt" { &resealed(bytes) } else { bytes };
    let Some(trace) = testing::exercise(format, bytes) else { return };
    let all = &Selector::default();
    summarise(&trace, all);
    if format == "kev" {
        threads::profile_threads(&trace, all, threads::By::Thread);
        qnx::Listing::default().write(&trace, sink()).unwrap();
    }
    devices::analyse(&trace, all, &Default::default());
}

/// The formats that are little more than an array.
pub fn records(bytes: &[u8]) {
    for format in ["eventlib-buffer", "eventlib-records", "xentrace-fixed"] {
        read(format, bytes);
    }
}

/// Recognises any file, and gives it to every analysis and every writer.
pub fn analyse(bytes: &[u8]) {
    static RULES: LazyLock<Rules> =
        LazyLock::new(|| toml::from_str(include_str!("../seeds/settings/rules.toml")).unwrap());
    let (bytes, all) = (&resealed(bytes), &Selector::default());
    follow(bytes);
    let Some(trace) = &open(bytes) else { return };
    summarise(trace, all);
    why::ask(trace, &Default::default());
    boot::waterfall(trace);
    concurrency::concurrency(trace, all);
    places::group_exits(trace, all, places::By::Address);
    threads::profile_threads(trace, all, threads::By::Process);
    _ = intervals::intervals(trace, all, None);
    _ = check(trace, all, &RULES);
    let figures = diff::Profile::of(trace, all);
    _ = diff::compare(&figures, &figures, 0.0);
    let flames = profile::profile(trace, all, Default::default(), &Default::default());
    flames.tree().svg("");
    flames.write_pprof(sink()).unwrap();
    fuzzing::index(trace);

    _ = hvtrace_export::perfetto(trace, all, sink());
    _ = hvtrace_export::chrome(trace, all, sink());
    _ = hvtrace_export::csv(trace, all, sink());
    _ = hvtrace_export::jsonl(trace, all, sink());
    _ = hvt::write_trace(trace, sink(), hvt::Codec::Lz4);
    _ = xen::write(trace, &mut sink(), |_, _| true);
    eventlib::export_schema(trace);
}

/// Reads a `.hvt` as it arrives from an agent.
fn follow(bytes: &[u8]) {
    struct Watcher(Triggers);
    impl LiveConsumer for Watcher {
        fn reshape(&mut self, trace: &Trace) {
            self.0.reshape(trace);
        }
        fn take(&mut self, trace: &Trace, origin: &Origin, entry: &Entry<'_>, _: Instant) {
            self.0.take(trace, origin, entry);
        }
    }
    let triggers = ["wake_latency > 1ms", "lost"].map(|text| text.parse().unwrap());
    let (mut live, mut watcher) = (Live::new(bytes), Watcher(Triggers::new(triggers.into())));
    while let Ok(true) = live.step(Instant::now, &mut watcher) {}
}

/// Addresses, one to a line; or, after a zero byte, changes to an index's file: an offset and a byte each.
pub fn view(bytes: &[u8]) {
    static SHOWN: LazyLock<(Arc<Viewer>, Vec<u8>)> = LazyLock::new(|| {
        let viewer = Arc::new(Viewer::new(Default::default()));
        viewer.read(&with_vms().into()).unwrap();
        (viewer, fuzzing::index(&with_vms()))
    });
    let [0, changes @ ..] = bytes else { return fuzzing::answer(&SHOWN.0, bytes) };
    let mut file = SHOWN.1.clone();
    for &[low, high, byte] in changes.as_chunks().0 {
        file[usize::from(u16::from_le_bytes([low, high])) % SHOWN.1.len()] = byte;
    }
    fuzzing::load(&mut file);
}
