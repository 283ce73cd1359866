//! The export of a window is the same whether or not checkpoints lead to it.

use std::fmt::Write;
use std::sync::atomic::Ordering;

use hvtrace_formats::testing::seeking;
use hvtrace_formats::{Input, OpenOptions, hvt};
use hvtrace_model::{Selector, Trace, Window};
use serde_json::Value;

use super::ROOT;

fn with_checkpoints(trace: &Trace) -> Trace {
    let trace = seeking::with_checkpoints(trace, 300);
    assert!(seeking::has_checkpoints(&trace));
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

/// How many events `export` reads, once there are checkpoints.
fn events_read(trace: &Trace, export: impl FnOnce(&Trace)) -> u64 {
    let (counted, read) = seeking::counting_reads(trace);
    let entered = with_checkpoints(&counted);
    read.store(0, Ordering::Relaxed);
    export(&entered);
    read.load(Ordering::Relaxed)
}

#[test]
fn a_timeline_and_an_excerpt_read_only_a_part() {
    let whole = marked_spans(600_000, false);
    let selector = middle(&whole);
    let for_timeline = events_read(&whole, |trace| _ = slices(trace, &selector));
    let for_excerpt = events_read(&whole, |trace| {
        let part = (selector.window, &selector.cpus);
        hvt::write_excerpt(trace, Vec::new(), hvt::Codec::None, part, |_, _| true).unwrap();
    });
    let all = whole.totals().events();
    assert!(for_timeline < all && for_excerpt < all, "{for_timeline}, {for_excerpt} of {all}");
}

/// A span in every ten of so many `microseconds`, and perhaps one around them all.
fn marked_spans(microseconds: u32, has_outer: bool) -> Trace {
    let mut text = String::from("# tracer: nop\n");
    let mut log = |time: u32, marker: &str| {
        writeln!(text, "app-7 [000] .... 1.{time:06}: tracing_mark_write: {marker}").unwrap();
    };
    if has_outer {
        log(0, "B|7|outer");
    }
    for time in (10..microseconds).step_by(10) {
        log(time, "B|7|inner");
        log(time + 5, "E|7");
    }
    log(microseconds, "E|7");
    let open = |bytes| {
        let input = Input::from_bytes("spans", bytes);
        hvtrace_formats::open_input(&input, &OpenOptions::default()).unwrap()
    };
    open(hvt::write_trace(&open(text.into()), Vec::new(), hvt::Codec::None).unwrap())
}

#[test]
fn a_marked_span_that_begins_and_ends_far_outside_the_window_is_drawn() {
    let whole = marked_spans(50_000, true);
    let found = slices(&with_checkpoints(&whole), &middle(&whole));
    assert_eq!(found.iter().filter(|slice| slice.contains(r#""outer""#)).count(), 1);
    assert!(found == slices(&whole, &middle(&whole)));
}

#[cfg(feature = "parquet")]
#[test]
fn the_tables_of_intervals_and_samples_have_the_same_rows() {
    use hvtrace_export::arrow::{IntervalKind, Table};

    let check = |table: Table, whole: Trace| {
        let selector = middle(&whole);
        let [expected, found] = [whole.clone(), with_checkpoints(&whole)].map(|trace| {
            let mut batches = Vec::new();
            let mut keep = |batch| {
                batches.push(batch);
                Ok(())
            };
            table.read(&trace, &selector, &mut keep).unwrap();
            batches
        });
        assert!(expected[0].num_rows() > 0);
        assert!(found == expected, "{}", whole.format);
    };
    samples().for_each(|whole| check(Table::Intervals(IntervalKind::ALL.into()), whole));
    let path = format!("{ROOT}/samples/perf/guests.data.zst");
    check(Table::Samples, hvtrace_formats::open(path, &OpenOptions::default()).unwrap());
}
