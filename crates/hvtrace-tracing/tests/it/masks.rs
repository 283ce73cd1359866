use std::cell::Cell;
use std::sync::{Arc, Mutex};

use hvtrace_tracing::Layer;
use tracing::{Event, Subscriber, debug, debug_span, info, info_span, trace};
use tracing_subscriber::{filter::LevelFilter, layer::Context, prelude::*, registry};

use crate::support::{Vmm, record, records, timeline};

const INFO: u64 = 1 << 52;
const DEBUG: u64 = 1 << 53;
const TRACE: u64 = 1 << 54;

fn each_level() {
    info!("i");
    debug_span!("s").in_scope(|| debug!("d"));
    trace!("t");
}

#[test]
fn the_mask_switches_the_same_callsites_while_they_run() {
    let trace = record(|vmm| {
        for mask in [0, INFO, DEBUG, 0, TRACE, INFO | DEBUG] {
            vmm.set_mask(mask);
            each_level();
        }
    });
    assert_eq!(timeline(&trace), "<i>s(<d>)<t><i>s(<d>)");
}

#[test]
fn behind_the_gate_nothing_is_evaluated() {
    let evaluated = Cell::new(0);
    record(|vmm| {
        for (mask, expected) in [(0, 0), (INFO, 2)] {
            vmm.set_mask(mask);
            info!(n = evaluated.replace(evaluated.get() + 1));
            let span = info_span!("s", n = evaluated.replace(evaluated.get() + 1));
            assert_eq!((evaluated.get(), span.is_disabled()), (expected, mask == 0));
        }
    });
}

#[test]
fn an_exit_is_logged_exactly_if_its_entry_was() {
    let vmm = Vmm::start();
    tracing::subscriber::with_default(registry().with(Layer::new(vmm.tracer())), || {
        let _outer = info_span!("outer").entered();
        vmm.set_mask(0);
        let unseen = info_span!("unseen", n = 1).entered();
        vmm.set_mask(INFO);
        let unseen = unseen.exit();
        info!("in outer");
        unseen.in_scope(|| vmm.set_mask(0));
    });
    let trace = vmm.finish();
    assert_eq!(timeline(&trace), "outer(<in outer>unseen())");
    let late = &records(&trace)[2];
    assert_eq!([&late["name"], &late["fields"], &late["cut"]], ["unseen", "…", "true"]);
}

/// Another layer, which notes the levels that reach it.
struct Levels(Arc<Mutex<String>>);

impl<S: Subscriber> tracing_subscriber::Layer<S> for Levels {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        self.0.lock().unwrap().push_str(&event.metadata().level().as_str()[..1]);
    }
}

#[test]
fn other_layers_get_the_levels_that_are_exempt() {
    for (gate, others, expected) in [
        (None, LevelFilter::TRACE, "IDTIDT"),
        (Some(LevelFilter::INFO), LevelFilter::TRACE, "IIDT"),
        (Some(LevelFilter::INFO), LevelFilter::INFO, "II"),
    ] {
        let (vmm, seen) = (Vmm::start(), Arc::default());
        let ours = gate.into_iter().fold(Layer::new(vmm.tracer()), Layer::gate);
        let subscriber = registry().with(ours).with(Levels(Arc::clone(&seen)).with_filter(others));
        tracing::subscriber::with_default(subscriber, || {
            for mask in [0, !0] {
                vmm.set_mask(mask);
                each_level();
            }
        });
        assert_eq!(*seen.lock().unwrap(), expected);
        assert_eq!(timeline(&vmm.finish()), "<i>s(<d>)<t>");
    }
}
