//! The man page's fixed records.

use hvtrace_formats::testing;
use hvtrace_model::{Activity, RunState, TaskKey};

use super::builder::*;

/// One record a tick on CPU 2, with a word of padding before word `padding` of each.
fn file(padding: Option<usize>, events: &[(u32, [u32; 5])]) -> Vec<u8> {
    let record = |file: Records, (time, &(id, data)): (u64, &(u32, [u32; 5]))| {
        let mut words = [&[2, time as u32, (time >> 32) as u32, id], &data[..]].concat();
        padding.into_iter().for_each(|at| words.insert(at, 0));
        file.words(&words)
    };
    (T0..).zip(events).fold(records(), record).0
}

#[test]
fn every_size_is_recognised_and_old_ids_have_names() {
    let old = [
        (0x2f004, [3, 1, 0, 0, 0]),
        (0x2f010, [0, 0, 3, 1, 0]),
        (0x2f00a, [3, 1, 0, 0, 0]),
        (0x2f014, [3, 77, 0, 0, 0]),
    ];
    for padding in [None, Some(1), Some(9)] {
        let trace = read(file(padding, &old));
        assert_eq!((trace.format.as_str(), diagnostics(&trace)), ("xentrace-fixed", vec![]));
        assert_eq!((events(&trace)[1].0, events(&trace)[1].1), (2, T0 + 1));
        let expected = [
            "sched_wake domain=3 vcpu=1",
            "sched_switch prev_domain=0 prev_vcpu=0 next_domain=3 next_vcpu=1",
            "sched_switch prev_domain=3 prev_vcpu=1 next_domain=0 next_vcpu=0",
            "sched_switch_infprev domain=3 ran_ns=77",
        ];
        assert_eq!(lines(&trace), expected);
    }
}

#[test]
fn old_switches_and_blocks_give_run_states() {
    let trace = read(file(
        None,
        &[(0x2f006, [3, 1, 0, 0, 0]), (0x2f010, [3, 1, 0, 0, 0]), (0x2f004, [3, 1, 0, 0, 0])],
    ));
    let (guest, dom0) = (TaskKey::new(3, 1), TaskKey::new(0, 0));
    let expected = [
        Activity::State {
            task: guest,
            from: Some(RunState::Running),
            to: RunState::Blocked,
            why: None,
        },
        Activity::State { task: dom0, from: None, to: RunState::Running, why: None },
        Activity::SwitchEnd,
        Activity::Wake(guest),
    ];
    assert_eq!(activities(&trace), expected);
}

#[test]
fn exits_are_read_with_and_without_a_leading_vcpu() {
    let old = read(file(None, &[(0x81002, [0x3_0001, 0xfff0, 30, 0, 0])]));
    assert_eq!(lines(&old), ["hvm_vmexit domain=3 vcpu=1 rip=0xfff0 reason=IO_INSTRUCTION"]);
    let new = read(file(None, &[(0x81002, [30, 0xfff0, 0, 0, 0])]));
    assert_eq!(lines(&new), ["hvm_vmexit reason=IO_INSTRUCTION rip=0xfff0"]);
    assert_eq!(
        activities(&old),
        [Activity::Running(TaskKey::new(3, 1)), activities(&new)[0].clone()]
    );
}

#[test]
fn a_bad_record_and_a_cut_end_are_told() {
    let mut bytes = file(None, &[(0x2f004, [3, 1, 0, 0, 0]); 20]);
    bytes[36..72].fill(0xff);
    let trace = read(&bytes[..bytes.len() - 1]);
    assert_eq!((events(&trace).len(), diagnostics(&trace)), (18, vec!["truncated", "bad_record"]));
}

#[test]
fn mutants_and_conversion_are_survived() {
    let events = [
        (0x2f004, [3, 1, 0, 0, 0]),
        (0x81002, [0x3_0001, 0xfff0, 30, 0, 0]),
        (0x1f001, [5, 0, 0, 0, 0]),
    ];
    let bytes = file(None, &events.repeat(4));
    testing::assert_survives_hvt(&read(bytes.clone()));
    testing::assert_survives_mutation("xentrace-fixed", &bytes, 150);
}
