use super::layout::Layer;
use super::row::RowWriter;
use super::*;

/// Short spans with gaps between, and a single long one.
fn spans() -> Vec<Span> {
    let (mut seed, mut time) = (1u64, 0);
    let span = |index| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let length = if index == 31_415 { 5000 } else { seed >> 58 };
        let start = time + (seed >> 40 & 0xff) + if index == 40_000 { 1 << 40 } else { 0 };
        time = start + length;
        Span { start, end: time, key: (seed >> 20 & 0xff) << 3 | 1 }
    };
    (0..50_000).map(span).collect()
}

fn index_of(spans: &[Span]) -> Index {
    let mut store = Store::new(tempfile::tempfile().unwrap()).unwrap();
    let mut row = RowWriter::new(Kind::States);
    spans.iter().for_each(|span| row.push(*span, &mut store));
    let rows = vec![row.finish(&mut store).unwrap()];
    let layers = vec![Layer { kind: Kind::States, rows: vec![0], count: 0, peak: 0.0 }];
    Index { layout: Layout { layers, ..Layout::default() }, rows, file: store.finish().unwrap() }
}

/// The count, the busy ticks and the longest span.
fn totals(slice: &Slice) -> (i64, i64, i64) {
    let mut all: Vec<_> = slice.spans.chunks(3).map(|span| (1, span[1], span[1])).collect();
    let mut bins = &slice.bins[..];
    while !bins.is_empty() {
        all.push((bins[2], bins[3], bins[5]));
        bins = &bins[8 + 2 * bins[7] as usize..];
    }
    all.into_iter().fold((0, 0, 0), |a, b| (a.0 + b.0, a.1 + b.1, a.2.max(b.2)))
}

#[test]
fn no_scale_loses_a_span_a_tick_or_the_rare_long_one() {
    let spans = spans();
    let index = index_of(&spans);
    let (early, end) = (&spans[..40_000], spans[39_999].end + 1);
    let busy = early.iter().map(|span| (span.end - span.start) as i64).sum();
    for shift in [7, 10, 13, 14, 17, 18, 22, 30] {
        let slice = index.slice(0, &(0..end), shift).unwrap();
        assert_eq!(totals(&slice), (40_000, busy, 5000), "columns of 2^{shift}");
        assert!(slice.spans.len() / 3 + slice.bins.len() / 10 <= 2 * (end >> shift) as usize + 2);
    }
}

#[test]
fn at_one_tick_spans_come_back_as_they_went_in() {
    let spans = spans();
    let index = index_of(&spans);
    for first in [0, 1020, 31_410, 40_000, 49_980] {
        let range = spans[first].start..spans[first + 19].end + 1;
        let touching = spans.iter().filter(|it| it.start < range.end && it.end >= range.start);
        let numbers = |it: &Span| {
            [it.start as i64 - range.start as i64, (it.end - it.start) as i64, it.key as i64]
        };
        let mut found = index.slice(0, &range, 0).unwrap().spans.as_chunks().0.to_vec();
        found.sort_unstable();
        assert_eq!(found, touching.map(numbers).collect::<Vec<_>>());
    }
}

#[test]
fn a_saved_index_loads_unless_it_is_damaged() {
    use std::os::unix::fs::FileExt;

    let index = index_of(&spans());
    index.save().unwrap();
    let load = || Index::load(index.file.try_clone().unwrap());
    assert_eq!(load().unwrap().rows, index.rows);
    let length = index.file.metadata().unwrap().len();
    index.file.write_all_at(b"damage", length - 1000).unwrap();
    assert!(load().is_none());
    index.file.set_len(length / 2).unwrap();
    assert!(load().is_none());
}

#[test]
fn a_saved_leaf_that_ends_before_it_starts_is_refused() {
    let mut index = index_of(&spans());
    index.rows[0].levels[0].summaries[7].end = 0;
    index.save().unwrap();
    assert!(Index::load(index.file).is_none());
}

/// The spans of each layer of the track called `label`.
fn drawn(index: &Index, label: &str) -> Vec<(Kind, Vec<[i64; 3]>)> {
    let track = index.layout.tracks.iter().find(|track| track.label == label).unwrap();
    let layer = |&layer: &usize| {
        let mut spans = index.slice(layer, &(0..1000), 0).unwrap().spans.as_chunks().0.to_vec();
        spans.sort_unstable();
        (index.layout.layers[layer].kind, spans)
    };
    track.layers.iter().map(layer).collect()
}

/// ```text
/// time    0     10    20    30    40    50
/// CPU 0   [VM 1             ][VM 2      ]     VM 1 wakes VM 2 at 20
/// spans         [outer .................]         VM 1's, never ended
///                  [in]
/// depth         -5          7
/// ```
#[test]
fn wake_ups_nested_spans_and_counters_reach_their_tracks() {
    use hvtrace_model::{DECLARED, EventType, Field, Place, Source, Track};

    let mut source = Source::new("demo", DECLARED);
    let meanings = [
        "switch(vm = n)",
        "state(vm = n, to = blocked)",
        "wake(vm = n)",
        "span_begin()",
        "span_end()",
        "counter(value = n, name = depth)",
    ];
    for (id, meaning) in (0..).zip(meanings) {
        let fields = vec![Field::at("n", 0, 4, hvtrace_model::Kind::Signed)];
        source.schema.add(EventType::new(id, &format!("e{id}"), "all", fields).meaning(meaning));
    }
    let (interpreters, mut trace) = (source.compile_meanings().unwrap(), Trace::new("demo"));
    let source = trace.add_source(source, interpreters);
    trace.add_track(Track::in_memory(source, Place::Cpu(0), |batch| {
        let scheduling = [(0, 0, 1), (0, 1, 2), (20, 2, 2), (30, 0, 2), (50, 0, 1)];
        let others = [(10, 3, 0), (10, 5, -5), (14, 3, 0), (18, 4, 0), (30, 5, 7)];
        let mut events: Vec<(u64, u32, i32)> = [scheduling, others].concat();
        events.sort_by_key(|event| event.0);
        events.iter().for_each(|(time, id, n)| batch.push_copy(100 + time, *id, &n.to_le_bytes()));
    }));
    let index = Index::build(&trace, tempfile::tempfile().unwrap()).unwrap();

    let name = index.layout.names.iter().position(|name| name == "e3").unwrap() as i64;
    assert_eq!(drawn(&index, "CPU 0"), [(Kind::Holders, vec![[0, 30, 2], [30, 20, 3]])]);
    let marks = [(Kind::Marks, vec![[10, 40, name]]), (Kind::Marks, vec![[14, 4, name]])];
    assert_eq!(drawn(&index, "VM 1 vCPU 0")[1], (Kind::Sent, vec![[20, 10, 1 << 3]]));
    assert_eq!(drawn(&index, "VM 1 vCPU 0")[2..], marks);
    let states = (Kind::States, vec![[0, 20, 2], [20, 10, 1], [30, 20, 0]]);
    assert_eq!(drawn(&index, "VM 2 vCPU 0"), [states, (Kind::Links, vec![[20, 10, 0]])]);
    assert_eq!(drawn(&index, "depth · CPU 0"), [(Kind::Counter, vec![[10, 20, -5], [30, 20, 7]])]);
}

#[test]
fn a_threads_span_ends_where_its_records_are_lost() {
    use hvtrace_model::{DECLARED, EventType, Mark, Place, Source, TaskKey, Track};

    let mut source = Source::new("demo", DECLARED);
    source.schema.add(EventType::new(0, "work", "all", vec![]).meaning("span_begin()"));
    source.schema.add(EventType::new(1, "done", "all", vec![]).meaning("span_end()"));
    let (interpreters, mut trace) = (source.compile_meanings().unwrap(), Trace::new("demo"));
    let source = trace.add_source(source, interpreters);
    trace.add_track(Track::in_memory(source, Place::Ring(0), |batch| {
        batch.push_mark(100, Mark::Writer(TaskKey::new(7, 8)));
        batch.push_copy(100, 0, &[]);
        batch.push_loss(Some(110), 130, Some(1));
        [(130, 0), (150, 1)].iter().for_each(|&(time, id)| batch.push_copy(time, id, &[]));
    }));
    let index = Index::build(&trace, tempfile::tempfile().unwrap()).unwrap();

    let name = index.layout.names.iter().position(|name| name == "work").unwrap() as i64;
    let thread = index.layout.tracks.iter().find(|track| track.task.is_some()).unwrap();
    assert_eq!(
        drawn(&index, &thread.label)[1..],
        [(Kind::Marks, vec![[0, 10, name], [30, 20, name]])]
    );
}

/// A wait of 5,000 ticks hides among 40,000 short ones.
#[test]
fn the_heat_map_loses_no_wait_and_finds_the_longest() {
    use super::layout::{Group, GroupKind, Track};

    let spans = &spans()[..40_000];
    let mut index = index_of(spans);
    index.layout.tracks.push(Track { layers: vec![0], ..Track::default() });
    let kind = GroupKind::Process;
    index.layout.groups.push(Group { kind, label: "p".into(), vm: None, tracks: vec![0] });
    let end = spans[39_999].end;

    let heat = serde_json::json!(index.heat(&(0..end)).unwrap());
    let row = &heat["waiting"]["rows"][0];
    let waited: Ticks = spans.iter().map(|span| span.end - span.start).sum();
    assert!((row["share"].as_f64().unwrap() - waited as f64 / end as f64).abs() < 1e-4);
    let longest = spans[31_415];
    let column = longest.start / heat["width"].as_u64().unwrap();
    assert_eq!(row["cells"][column as usize]["longest"]["start"], longest.start);
}
