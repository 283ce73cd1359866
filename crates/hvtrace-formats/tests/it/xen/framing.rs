//! Windows, times and losses.

use hvtrace_engine::InTimeOrder;
use hvtrace_formats::xen;
use hvtrace_model::{Batch, Place};

use super::builder::*;

#[test]
fn overlapping_and_late_windows_merge_in_time_order() {
    let file = records()
        .window(1, wakes(T0 + 5, 2))
        .window(1, wakes(T0 + 25, 1))
        .window(0, records())
        .window(0, wakes(T0, 3));
    let trace = read(file.0);
    let order: Vec<_> = events(&trace).iter().map(|event| (event.0, event.1 - T0)).collect();
    assert_eq!(order, [(0, 0), (1, 5), (0, 10), (1, 15), (0, 20), (1, 25)]);
    assert_eq!(diagnostics(&trace), [""; 0]);
}

#[test]
fn a_record_without_a_time_takes_its_neighbours_and_padding_is_no_event() {
    let untimed = || records().untimed(0x82013, &[0]);
    let rest = untimed()
        .timed(T0 + 7, WAKE, &[1, 0])
        .timed(T0 + 9, 0x1f002, &[9; 7])
        .untimed(0x1f002, &[]);
    let file =
        records().window(0, untimed()).window(0, rest).window(0, untimed()).window(1, untimed());
    let times: Vec<_> = events(&read(file.0)).iter().map(|event| event.1).collect();
    assert_eq!(times, [T0 + 7; 5]);
}

#[test]
fn a_huge_window_and_128_cpus_are_read_whole() {
    let file = (1..128)
        .fold(records().window(0, wakes(T0, 20_000)), |file, cpu| file.window(cpu, wakes(T0, 3)));
    let trace = read(file.0);
    let totals = trace.activities(|_, _, _| {});
    assert_eq!((totals.tracks.len(), totals.events()), (128, 20_000 + 127 * 3));
    assert_eq!(diagnostics(&trace), [""; 0]);
}

#[test]
fn windows_without_a_size_are_found() {
    let mut file = Vec::new();
    for cpu in 0..3 {
        file.extend(records().untimed(0x1f003, &[cpu]).0.into_iter().chain(wakes(T0, 40).0));
    }
    let trace = read(file);
    assert_eq!((events(&trace).len(), diagnostics(&trace)), (120, vec![]));
}

#[test]
fn only_a_loss_after_the_first_event_is_a_gap() {
    let loss = |count, since: u64| [count, 1, since as u32, (since >> 32) as u32];
    let trace = records()
        .timed(T0, 0x1f001, &loss(70, 5))
        .timed(T0 + 90, 0x1f001, &loss(3, T0 + 40))
        .alone();
    let mut seen = Vec::new();
    let tally =
        trace.activities(|_, time, what| seen.push(format!("{} {what:?}", time - T0))).tracks[0];
    assert_eq!(
        (tally.events, tally.lost, tally.lost_before, tally.gaps, tally.first),
        (2, 73, 70, 1, T0)
    );
    let running = "Running(Member { group: 1, id: 0 })";
    assert_eq!(
        seen,
        [&format!("0 {running}"), "40 GapBegin", "90 GapEnd", &format!("90 {running}")]
    );
}

#[test]
fn unknown_ids_long_silences_and_steps_back_are_not_damage() {
    let hour = 1 << 43;
    let trace = records()
        .timed(T0, 0x0abc_def1, &[1])
        .untimed(0x0777_7777, &[2, 3])
        .timed(T0 - 500, WAKE, &[1, 0])
        .timed(T0 + hour, WAKE, &[1, 0])
        .timed(T0 + 3 * hour, WAKE, &[1, 0])
        .untimed(0x0800_f123, &[])
        .untimed(0x0777_7777, &[])
        .alone();
    assert_eq!((events(&trace).len(), diagnostics(&trace)), (7, vec![]));
}

#[test]
fn chunks_keep_their_time_from_one_to_the_next_and_name_their_damage() {
    let mut decoder = (xen::ENCODING.decoder)(&xen::source(&xen::Facts::default()), Place::Cpu(0));
    let mut batch = Batch::default();
    batch.bytes = wakes(T0, 3).untimed(0x82013, &[0]).timed(T0 + 99, WAKE, &[1, 0]).0;
    assert_eq!(decoder.decode(&mut batch, 0..60), Ok(()));
    assert_eq!(decoder.decode(&mut batch, 60..80), Err("no valid Xen record at byte 8".into()));
    assert_eq!(batch.iter().map(|entry| entry.time() - T0).collect::<Vec<_>>(), [0, 10, 20, 20]);
}
