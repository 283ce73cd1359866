//! The export of a window is the same whether or not checkpoints lead to it.

use std::fmt::Write;
use std::sync::Arc;

use hvtrace_engine::{CheckpointsInMemory, leave_checkpoints};
use hvtrace_formats::{Input, OpenOptions, hvt};
use hvtrace_model::{CheckpointStore, Selector, Trace, Window};
use serde_json::Value;

use super::ROOT;

/// A store whose checkpoints lie close together.
#[derive(Default)]
struct Dense(CheckpointsInMemory);

impl CheckpointStore for Dense {
    fn write(&self, bytes: Vec<u8>) {
        self.0.write(bytes);
    }

    fn read(&self, offset: u64, length: usize) -> Option<Vec<u8>> {
        self.0.read(offset, length)
    }

    fn spacing(&self) -> u64 {
        300
    }
}

fn with_checkpoints(trace: &Trace) -> Trace {
    let mut trace = trace.clone();
    let store = Arc::new(Dense::default());
    trace.checkpoints = Some(store.clone());
    leave_checkpoints(&trace);
    assert!(store.read(0, 1).is_some());
    trace
}

/// The tenth of a trace that follows its middle.
fn middle(trace: &Trace) -> Selector {
    let totals = trace.totals();
    let (first, last) = totals.first().zip(totals.last()).unwrap();
    let from = first.midpoint(last);
    let window = Window { from: Some(from), until: Some(from + (last - first) / 10) };
    Selector { window, ..Selector::default() }
}

/// Every slice, without the numbers of its track and its arrow: those go by the order of drawing.
fn slices(trace: &Trace, selector: &Selector) -> Vec<String> {
    let mut json = Vec::new();
    hvtrace_export::chrome(trace, selector, &mut json).unwrap();
    let json: Value = serde_json::from_slice(&json).unwrap();
    let describe = |event: &Value| {
        ["ph", "cat", "name", "ts", "dur", "args"].map(|key| event[key].to_string()).join(" ")
    };
    let events = json["traceEvents"].as_array().unwrap().iter();
    let mut slices: Vec<_> = events.filter(|event| event["ph"] != "M").map(describe).collect();
    slices.sort();
    slices
}

fn samples() -> impl Iterator<Item = Trace> {
    ["kvm/known.v7.dat", "xen/paused.xentrace.zst", "tickets/disk-and-fifo.hvt"].into_iter().map(
        |name| {
            hvtrace_formats::open(format!("{ROOT}/samples/{name}"), &OpenOptions::default())
                .unwrap()
        },
    )
}

#[test]
fn a_timeline_has_the_same_slices() {
    for whole in samples() {
        let selector = middle(&whole);
        let expected = slices(&whole, &selector);
        assert!(!expected.is_empty());
        assert!(slices(&with_checkpoints(&whole), &selector) == expected, "{}", whole.format);
    }
}

#[test]
fn a_marked_span_that_begins_and_ends_far_outside_the_window_is_drawn() {
    let mut text = String::from("# tracer: nop\n");
    let mut log = |microseconds: u32, marker: &str| {
        let line = format!("app-7 [000] .... 1.{microseconds:06}: tracing_mark_write: {marker}");
        writeln!(text, "{line}").unwrap();
    };
    log(0, "B|7|outer");
    for time in (10..50_000).step_by(10) {
        log(time, "B|7|inner");
        log(time + 5, "E|7");
    }
    log(50_000, "E|7");
    let open = |bytes| {
        let input = Input::from_bytes("spans", bytes);
        hvtrace_formats::open_input(&input, &OpenOptions::default()).unwrap()
    };
    let whole = open(hvt::write_trace(&open(text.into()), Vec::new(), hvt::Codec::None).unwrap());

    let found = slices(&with_checkpoints(&whole), &middle(&whole));
    assert_eq!(found.iter().filter(|slice| slice.contains(r#""outer""#)).count(), 1);
    assert!(found == slices(&whole, &middle(&whole)));
}

#[cfg(feature = "parquet")]
#[test]
fn the_table_of_intervals_has_the_same_rows() {
    use hvtrace_export::arrow::{IntervalKind, Table};

    let rows = |trace: &Trace, selector: &Selector| {
        let mut batches = Vec::new();
        let mut keep = |batch| {
            batches.push(batch);
            Ok(())
        };
        Table::Intervals(IntervalKind::ALL.into()).read(trace, selector, &mut keep).unwrap();
        batches
    };
    for whole in samples() {
        let selector = middle(&whole);
        let expected = rows(&whole, &selector);
        assert!(expected[0].num_rows() > 0);
        assert!(rows(&with_checkpoints(&whole), &selector) == expected, "{}", whole.format);
    }
}
