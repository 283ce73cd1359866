use std::collections::BTreeMap;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::thread;

use hvtrace::process::{Options, Provider};
use hvtrace_device::Level;
use hvtrace_engine::InTimeOrder;
use hvtrace_tracing::{Layer, SCHEMA};
use tracing::instrument::{Instrument, WithSubscriber};
use tracing::{debug_span, info, info_span};
use tracing_subscriber::{prelude::*, registry};

use crate::support::{Vmm, record, records, tid, timeline, timelines};

#[test]
fn spans_nest_around_events_and_a_devices_own() {
    let trace = record(|vmm| {
        let disk = vmm.tracer().device("disk").unwrap();
        let outer = info_span!("outer");
        let _entered = outer.enter();
        debug_span!("inner").in_scope(|| disk.irq(5, Level::Pulse));
        outer.in_scope(|| info!("again"));
    });
    // The device's first and last are its registration and its end.
    assert_eq!(timeline(&trace), "<device>outer(inner(<device>)outer(<again>))<device>");
    let all = records(&trace);
    let of = |name| all.iter().find(|it| it["event"] == name).unwrap();
    let outer = &of("info_span")["span"];
    assert_eq!((&of("debug_span")["parent"], &of("info_event")["span"]), (outer, outer));
    assert!(of("info_span")["parent"] == "0" && outer != "0");
}

#[test]
fn a_future_shows_on_each_thread_that_polls_it() {
    let mut expected = BTreeMap::new();
    let trace = record(|_| {
        let steps = std::future::poll_fn(|_| {
            info!("step");
            Poll::<()>::Pending
        });
        let mut task = pin!(steps.instrument(info_span!("task", n = 1)).with_current_subscriber());
        for _ in 0..3 {
            let poll = || {
                assert!(task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
                expected.insert(tid(), "task(<step>)".to_string());
            };
            thread::scope(|scope| scope.spawn(poll).join().unwrap());
        }
    });
    // It is entered once more to be dropped.
    expected.insert(tid(), "task()".into());
    assert_eq!(timelines(&trace), expected);
    let mut entries = records(&trace);
    entries.retain(|it| it["event"] == "info_span" && it["fields"] == "n=1");
    assert!(entries.len() == 4 && entries.iter().all(|it| it["span"] == entries[0]["span"]));
}

#[test]
fn one_span_can_be_open_on_two_threads_at_once() {
    let mut other = 0;
    let trace = record(|_| {
        let span = info_span!("shared").entered();
        let shared: &tracing::Span = &span;
        thread::scope(|scope| scope.spawn(|| shared.in_scope(|| other = tid())).join().unwrap());
        info!("still in it");
    });
    let expected = [(tid(), "shared(<still in it>)".into()), (other, "shared()".into())];
    assert_eq!(timelines(&trace), expected.into());
}

#[test]
fn guards_dropped_out_of_order_end_the_right_span() {
    let trace = record(|_| {
        let [a, b, c] = [info_span!("a"), info_span!("b"), info_span!("c")].map(|it| it.entered());
        drop(a);
        info!("in b and c");
        drop((c, b));
    });
    assert_eq!(timeline(&trace), "a(b(c()))b(c(<in b and c>))");
}

#[test]
fn two_layers_each_keep_their_own_spans() {
    let (all, coarse) = (Vmm::start(), Vmm::start());
    coarse.set_mask(1 << 52);
    let subscriber = registry().with(Layer::new(all.tracer())).with(Layer::new(coarse.tracer()));
    tracing::subscriber::with_default(subscriber, || {
        info_span!("a", n = 1).in_scope(|| debug_span!("b").in_scope(|| info!("x")));
    });
    assert_eq!([all, coarse].map(|vmm| timeline(&vmm.finish())), ["a(b(<x>))", "a(<x>)"]);
}

#[test]
fn every_record_is_read_or_counted_as_lost() {
    static SMALL: Provider = Provider::new();
    let (folder, mut options) = (tempfile::tempdir().unwrap(), Options::new("small", &[SCHEMA]));
    (options.directory, options.environment) = (folder.path().into(), false);
    options.geometry = hvtrace::Geometry { rings: 1, chunks: 2, chunk_bytes: 4096 };
    options.policy = hvtrace::Policy::Discard;
    let session = SMALL.start(options).unwrap();
    tracing::subscriber::with_default(registry().with(Layer::new(&SMALL)), || {
        (0..1000).for_each(|n| info_span!("s").in_scope(|| info!(n)));
    });
    let trace = hvtrace_formats::open(session.path().unwrap(), &Default::default()).unwrap();
    let totals = trace.activities(|_, _, _| {});
    assert_eq!(totals.events() + totals.sum(|tally| tally.lost), 3000);
    assert!(timeline(&trace).contains("<gap>"));
}
