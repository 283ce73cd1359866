//! Progress and cancelling.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hvtrace_engine::InTimeOrder;
use hvtrace_model::Clock;
use hvtrace_session::{Cancelled, Session, Watch};

use crate::support::irqs_at;

#[test]
fn reading_ends_soon_after_the_answer_is_no_longer_wanted() {
    for workers in [0, 2] {
        let mut trace = irqs_at(Clock::default(), 0..50_000);
        trace.workers = workers;
        let session = Session::from(trace);
        let watch = Watch::default();
        assert_eq!(session.ask(&watch, |trace| trace.totals().events()), Ok(50_000));

        let mut seen = 0;
        let outcome = session.ask(&watch, |trace| {
            let mut entries = trace.entries();
            while entries.next().is_some() {
                seen += 1;
                watch.cancel();
            }
        });
        assert_eq!(outcome, Err(Cancelled));
        assert!((1..5_000).contains(&seen), "{seen}");
    }
}

#[test]
fn progress_counts_the_events_read() {
    let session = Session::from(irqs_at(Clock::default(), 0..600_000));
    let reported = Arc::new(AtomicU64::new(0));
    let latest = Arc::clone(&reported);
    let watch = Watch::with_progress(move |events| latest.store(events, Relaxed));
    session.ask(&watch, |trace| trace.totals()).unwrap();
    assert!((500_000..=600_000).contains(&reported.load(Relaxed)));
}

#[test]
fn an_inner_watch_lets_the_cancelling_of_an_outer_one_pass() {
    let session = Session::from(irqs_at(Clock::default(), 0..10));
    let outer = Watch::default();
    drop(outer.cancel_on_drop());
    let outcome = session.ask(&outer, |trace| Watch::default().run(trace, |trace| trace.totals()));
    assert_eq!(outcome, Err(Cancelled));
}
