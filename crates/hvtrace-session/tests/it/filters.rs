//! A filtered question reads the trace once, and selects what reading entry by entry does.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use hvtrace_analysis::summary::summarise;
use hvtrace_engine::{Counts, Focus, InTimeOrder, Selection, replay_focused};
use hvtrace_model::{Batch, Clock, Cursor, Filter, Selector, Totals, Trace};
use hvtrace_session::Session;

use crate::support::{irqs_at, sample};

/// Each with one of its VMs or processes. QNX's reader dates some activities before their events.
const SAMPLES: [(&str, &str); 2] =
    [("qnx/control-loop.kev", "4102"), ("faults/xen-noisy.hvt", "1")];

fn filters(vm: &str) -> [Filter; 4] {
    let window =
        Filter { from: "+50000".parse().ok(), until: "-50000".parse().ok(), ..Filter::default() };
    let vm = Filter { vms: vm.parse().unwrap(), ..Filter::default() };
    [
        Filter { cpus: "0".parse().unwrap(), ..window.clone() },
        Filter { events: vec!["*e*".parse().unwrap()], ..window.clone() },
        Filter { vms: vm.vms.clone(), ..window },
        vm,
    ]
}

fn counted_entry_by_entry(trace: &Trace, selector: &Selector) -> Totals {
    let mut selection = Selection::new(trace, selector.clone());
    let mut totals = Totals::zero(trace);
    let mut entries = trace.entries();
    while let Some((origin, entry)) = entries.next() {
        if selection.accepts(origin, &entry) {
            totals.count(origin, &entry);
        }
    }
    totals
}

#[test]
fn a_replay_counts_the_events_that_print_would_show() {
    for (name, vm) in SAMPLES {
        let session = sample(name);
        for filter in filters(vm) {
            let selector = session.select(&filter).unwrap();
            let period = selector.window.into();
            let focus = Focus { period, needs: &[], counts: Counts::Selected };
            let replayed = replay_focused(session.trace(), &selector, focus, &mut ());
            assert_eq!(replayed.selected, counted_entry_by_entry(session.trace(), &selector));
            assert!((1..replayed.all.events()).contains(&replayed.selected.events()), "{filter:?}");
        }
    }
}

struct CountsEnds(Box<dyn Cursor>, Arc<AtomicUsize>);

impl Cursor for CountsEnds {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        let has_more = self.0.next_batch(batch);
        self.1.fetch_add(usize::from(!has_more), Relaxed);
        has_more
    }
}

#[test]
fn a_filtered_summary_reads_each_track_to_its_end_once() {
    let session = Session::from(irqs_at(Clock::default(), 0..200_000));
    for filter in filters("1") {
        let ends = Arc::new(AtomicUsize::new(0));
        let shared = Arc::clone(&ends);
        let trace = session
            .trace()
            .through(move |_, track| CountsEnds(track.cursor(), Arc::clone(&shared)));
        let events = vec!["irq".parse().unwrap(); filter.events.len()];
        summarise(&trace, &session.select(&Filter { events, ..filter }).unwrap());
        assert_eq!(ends.load(Relaxed), 1);
    }
}
