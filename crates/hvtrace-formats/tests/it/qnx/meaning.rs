//! What events mean, where that takes more than one of them.

use hvtrace_model::{Activity, Code, CodeClass, RunState, TaskKey, Ticks};

use super::builder::Arg::{Double, Text, Word};
use super::builder::{Kev, READY, RUNNING, id, words};
use super::{activities, open};

const OFFSET: u64 = 5_000_000;

fn meant(kev: &mut Kev) -> Vec<(Ticks, Activity)> {
    activities(&open(&kev.finish())).into_iter().map(|(_, time, what)| (time, what)).collect()
}

fn state(tid: u32, from: Option<RunState>, to: RunState) -> Activity {
    Activity::State { task: TaskKey::new(9, tid), from, to, why: None }
}

#[test]
fn a_state_logged_after_the_next_thread_runs_is_a_preemption() {
    let mut kev = Kev::new(6, 1);
    kev.event(0, 1, RUNNING, &words([9, 1])).event(0, 2, RUNNING, &words([9, 2]));
    kev.event(0, 3, READY, &words([9, 3])).event(0, 4, READY, &words([9, 1]));
    let expected = [
        (3, state(3, None, RunState::Runnable)),
        (4, state(1, Some(RunState::Running), RunState::Runnable)),
    ];
    assert_eq!(meant(&mut kev)[2..], expected);
}

#[test]
fn only_an_empty_budget_lets_a_less_urgent_partition_preempt() {
    let is_throttled = |priority, partition| {
        let mut kev = Kev::new(6, 1);
        kev.event(0, 1, RUNNING, &words([9, 1, 20, 1, 3, 0]));
        kev.event(0, 2, RUNNING, &words([9, 2, priority, 1, partition, 0]));
        kev.event(0, 3, READY, &words([9, 1, 20, 1, 3, 0]));
        let trace = open(&kev.finish());
        let classes = &trace.sources()[0].classes;
        activities(&trace).iter().any(|(_, _, activity)| {
            matches!(activity, Activity::State { why: Some(why), .. }
                if classes.get(why) == Some(&CodeClass::Throttled))
        })
    };
    assert!(is_throttled(10, 0));
    assert!(!is_throttled(30, 0));
    assert!(!is_throttled(10, 3));
}

#[test]
fn a_call_wakes_the_thread_that_takes_its_cpu_unless_an_interrupt_came() {
    for interrupted in [false, true] {
        let mut kev = Kev::new(6, 1);
        kev.event(0, 1, RUNNING, &words([9, 1])).event(0, 2, id(2, 81), &[]);
        if interrupted {
            kev.event(0, 3, id(3, 1), &words([68])).event(0, 4, id(3, 2), &words([68]));
        }
        let found = meant(kev.event(0, 5, RUNNING, &words([9, 2])));
        assert_eq!(found.contains(&(5, Activity::Wake(TaskKey::new(9, 2)))), !interrupted);
    }
}

#[test]
fn a_delivery_lasts_until_the_thread_that_it_wakes_is_ready() {
    let (mut kev, irq) = (Kev::new(8, 1), Code::new(2, 27));
    kev.event(0, 10, id(3, 7), &words([27])).event(0, 15, READY, &words([9, 1]));
    kev.event(0, 20, id(3, 7), &words([27])).event(0, 900_000, READY, &words([9, 2]));
    let expected = [
        (10, Activity::IrqBegin(irq)),
        (15, state(1, None, RunState::Runnable)),
        (15, Activity::IrqEnd(irq)),
        (20, Activity::IrqBegin(irq)),
        (20, Activity::IrqEnd(irq)),
        (900_000, state(2, None, RunState::Runnable)),
    ];
    assert_eq!(meant(&mut kev), expected);
}

#[test]
fn a_user_s_event_is_named_by_its_string_if_it_has_one() {
    let mut kev = Kev::new(8, 1);
    let unterminated = [b"8 le", b"tter"].map(|text| Word(u32::from_le_bytes(*text)));
    kev.event(0, 1, id(6, 3), &words([65, 1])).event(0, 2, id(6, 3), &[Text("frame 12 is late")]);
    kev.event(0, 3, id(6, 3), &unterminated).event(0, 4, id(6, 4), &words([0x4141_4141, 0, 7, 0]));
    let names = ["EVENT:3", "frame 12 is late", "8 letter", "EVENT:4"];
    let expected = (1..).zip(names.map(|name| Activity::Marker(Box::new(name.into()))));
    assert_eq!(meant(&mut kev), expected.collect::<Vec<_>>());
}

fn enter(kev: &mut Kev, time: u64) {
    kev.event(0, time, id(10, 0), &[Double(0x100)]);
}

fn cycles(kev: &mut Kev, time: u64, entry: u64, exit: u64) {
    kev.event(0, time, id(10, 7), &[Double(entry + OFFSET), Double(exit + OFFSET)]);
}

fn leave(kev: &mut Kev, time: u64, reason: u32) {
    kev.event(
        0,
        time,
        id(10, 1),
        &[Word(0), Word(reason), Double(OFFSET), Double(0x200), Double(0)],
    );
}

#[test]
fn a_guest_is_timed_by_its_own_clock_and_named_for_its_cpu() {
    for (machine, raw, name) in [("x86pc", 12, "HLT"), ("RaspberryPi4B", 0x5a00_0001, "HVC64")] {
        let mut kev = Kev::new(7, 1);
        kev.machine = machine;
        enter(&mut kev, 100);
        kev.event(0, 510, id(3, 7), &words([27]));
        cycles(&mut kev, 520, 130, 500);
        leave(&mut kev, 530, raw);
        // An entry that is given up.
        enter(&mut kev, 600);
        leave(&mut kev, 610, raw);

        let found = meant(&mut kev);
        let [
            (130, Activity::GuestEntry),
            (500, Activity::GuestExit { reason, pc: 0x200 }),
            (510, Activity::IrqBegin(_)),
            (510, Activity::IrqEnd(_)),
        ] = found[..]
        else {
            panic!("{found:?}");
        };
        assert_eq!(open(&kev.finish()).sources()[0].label(reason.unwrap()), Some(name));
    }
}

#[test]
fn a_vcpu_that_is_preempted_before_its_exit_is_logged_keeps_its_guest_time() {
    let mut kev = Kev::new(8, 1);
    kev.event(0, 1, RUNNING, &words([9, 1]));
    enter(&mut kev, 100);
    cycles(&mut kev, 520, 130, 500);
    kev.event(0, 540, READY, &words([9, 1])).event(0, 900, RUNNING, &words([9, 1]));
    leave(&mut kev, 910, 1 << 26);
    let expected = [
        (150, Activity::GuestEntry),
        (520, Activity::GuestExit { reason: None, pc: 0 }),
        (540, state(1, None, RunState::Runnable)),
        (900, state(1, None, RunState::Running)),
        (910, Activity::ExitReason(Code::new(3, 1))),
    ];
    assert_eq!(meant(&mut kev)[1..], expected);
}
