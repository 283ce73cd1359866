use hvtrace_engine::InTimeOrder;
use hvtrace_model::{DECLARED, Entry, EventType, Mark, Place, Source, Trace, Track};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

fn trace_of(tracks: &[Vec<u64>], workers: usize) -> Trace {
    let mut source = Source::new("test", DECLARED);
    source.schema.add(EventType::new(1, "tick", "core", vec![]).meaning("span_end()"));
    let interpreters = source.compile_meanings().unwrap();
    let mut trace = Trace::new("test");
    trace.workers = workers;
    trace.add_source(source, interpreters);
    for (cpu, times) in (0..).zip(tracks) {
        let fill = |batch: &mut hvtrace_model::Batch| {
            times.iter().for_each(|&time| batch.push_copy(time, 1, &[]))
        };
        trace.add_track(Track::in_memory(0, Place::Cpu(cpu), fill));
    }
    trace
}

#[test]
fn both_merges_equal_a_stable_sort() {
    let time = prop_oneof![0..2000u64, Just(u64::MAX)];
    let tracks = prop::collection::vec(prop::collection::vec(time, 0..2500), 0..7);
    let check = |(mut tracks, workers): (Vec<Vec<u64>>, usize)| {
        tracks.iter_mut().for_each(|times| times.sort_unstable());
        let all = tracks
            .iter()
            .enumerate()
            .flat_map(|(track, times)| times.iter().map(move |&time| (time, track)));
        let mut expected: Vec<_> = all.collect();
        expected.sort_unstable();

        let trace = trace_of(&tracks, workers);
        let (mut entries, mut events, mut activities) = (trace.entries(), Vec::new(), Vec::new());
        while let Some((origin, entry)) = entries.next() {
            events.push((entry.time(), origin.track));
        }
        let totals = trace.activities(|origin, time, _| activities.push((time, origin.track)));
        prop_assert!(events == expected && activities == expected);
        prop_assert_eq!(entries.totals(), totals);
        prop_assert_eq!(trace.first_time(), expected.first().map(|first| first.0));
        Ok(())
    };
    let config = Config { cases: 20, failure_persistence: None, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    runner.run(&(tracks, 0..3usize), check).unwrap();
}

#[test]
fn a_loss_is_placed_in_time_and_skips_sequence_numbers() {
    let mut trace = trace_of(&[], 0);
    trace.add_track(Track::in_memory(0, Place::Cpu(0), |batch| {
        batch.push_loss(Some(1), 10, Some(4));
        batch.push_copy(10, 1, &[]);
        batch.push_loss(Some(3), 20, Some(2));
        batch.push_copy(20, 1, &[]);
    }));
    let (mut entries, mut marks, mut numbers) = (trace.entries(), Vec::new(), Vec::new());
    while let Some((_, entry)) = entries.next() {
        match entry {
            Entry::Mark(time, mark) => marks.push((time, mark)),
            Entry::Event(event) => numbers.push(event.seq),
        }
    }
    assert_eq!(
        marks,
        [(10, Mark::LostBefore(Some(4))), (10, Mark::Losing), (20, Mark::Lost(Some(2)))]
    );
    let totals = entries.totals();
    assert_eq!((numbers, totals.lost(), totals.first()), (vec![4, 7], 6, Some(10)));
}
