//! Overlapping inputs count each event once.

use hvtrace_formats::{Input, linux, open_input};
use hvtrace_model::{Clock, Place, Source, Trace, Track};
use hvtrace_session::Session;

use crate::support::{GHZ, combine, empty, irqs_at, one_cpu, push_irqs, times};

fn nanoseconds() -> Clock {
    Clock::new("monotonic", Some(GHZ))
}

#[test]
fn files_that_overlap_give_their_union_in_any_order() {
    let spans = [0..3_000, 2_000..6_000, 2_500..2_600, 5_000..7_000];
    let mut files = spans.map(|times| irqs_at(nanoseconds(), times));
    for _ in 0..files.len() {
        assert_eq!(times(&combine(files.clone(), "same").unwrap()), Vec::from_iter(0..7_000));
        files.rotate_left(1);
    }
}

#[test]
fn events_that_only_one_file_has_are_kept_inside_the_overlap() {
    let files = [irqs_at(nanoseconds(), [1, 5, 5, 9]), irqs_at(nanoseconds(), [3, 5, 5, 5, 7])];
    assert_eq!(times(&combine(files, "same").unwrap()), [1, 3, 5, 5, 5, 7, 9]);

    let other_line = one_cpu(nanoseconds(), |batch| batch.push_copy(5, 1, &[4]));
    let files = [irqs_at(nanoseconds(), [5]), other_line];
    assert_eq!(times(&combine(files, "same").unwrap()), [5, 5]);
}

#[test]
fn two_machines_share_no_event() {
    let files = [irqs_at(nanoseconds(), [1, 2]), irqs_at(nanoseconds(), [1, 2])];
    assert_eq!(times(&combine(files, "0").unwrap()), [1, 1, 2, 2]);
}

#[test]
fn a_loss_counts_once_and_what_the_earlier_file_holds_is_not_lost() {
    let earlier = one_cpu(nanoseconds(), |batch| {
        push_irqs(batch, [10, 20, 30]);
        batch.push_loss(None, 50, Some(7));
        push_irqs(batch, [50, 60]);
    });
    let later = one_cpu(nanoseconds(), |batch| {
        batch.push_loss(None, 30, Some(2));
        push_irqs(batch, [30]);
        batch.push_loss(None, 50, Some(7));
        push_irqs(batch, [50, 60, 70]);
        batch.push_loss(None, 90, Some(100));
        push_irqs(batch, [90]);
    });
    let totals = combine([earlier, later], "same").unwrap().totals();
    assert_eq!((totals.events(), totals.lost(), totals.sum(|tally| tally.gaps)), (7, 107, 2));
}

/// One kernel's trace, with a track of CPU 0 for each instance.
fn instances(tracks: [Vec<u64>; 2]) -> Trace {
    let demo = empty(nanoseconds());
    let source = Source { dialect: linux::DIALECT.name.into(), ..demo.sources()[0].clone() };
    let mut trace = Trace::new("demo");
    trace.add_source(source, demo.interpreters(0).clone());
    for times in tracks {
        trace.add_track(Track::in_memory(0, Place::Cpu(0), |batch| push_irqs(batch, times)));
    }
    trace
}

#[test]
fn two_ftrace_instances_log_one_event_at_slightly_different_times() {
    let every_10_us = |from: u64, until: u64| (from..until).map(|step| step * 10_000);
    let early: Vec<_> = every_10_us(1, 100).collect();
    let late: Vec<_> = every_10_us(50, 150).map(|time| time + 300).collect();
    for tracks in [[early.clone(), late.clone()], [late, early]] {
        let session = Session::from(instances(tracks));
        let rounded: Vec<_> =
            times(session.trace()).iter().map(|time| time / 1_000 * 1_000).collect();
        assert_eq!(rounded, Vec::from_iter(every_10_us(1, 150)));
    }
}

#[test]
fn overlapping_pieces_of_a_text_are_compared_by_their_fields() {
    let lines = [
        "qemu-500 [000] d..2. 10.000100: kvm_entry: vcpu 0, rip 0x1000",
        "qemu-500 [000] d..2. 10.000200: irq_handler_entry: irq=30 name=eth0",
        "qemu-500 [000] d..2. 10.000300: irq_handler_exit: irq=30 ret=handled",
        "qemu-500 [000] d..2. 10.000400: kvm_entry: vcpu 0, rip 0x1000",
    ];
    let files = [&lines[..3], &lines[1..]].map(|piece| {
        let text = piece.join("\n") + "\n";
        open_input(&Input::from_bytes("piece", text), &Default::default()).unwrap()
    });
    assert_eq!(combine(files, "same").unwrap().totals().events(), 4);
}
