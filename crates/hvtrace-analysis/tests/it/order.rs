//! A replay takes many activities out of time order. No answer shows it.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::Path;

use hvtrace_analysis::summary::{Report, Sums, summarise};
use hvtrace_analysis::why::{self, CauseKind, Question, Why};
use hvtrace_analysis::{Machine, Observer, replay};
use hvtrace_engine::{DelayKind, Fact, InTimeOrder, TaskId};
use hvtrace_formats::OpenOptions;
use hvtrace_model::{Activity, RunState, Selector, Totals, Trace, Window};
use proptest::prelude::*;

use crate::host::host_script;
use crate::pieces::{any_script, busy_script};
use crate::script::{IOIO, Script, exit, seeded, vcpu};

pub fn varied_script() -> impl Strategy<Value = Script> {
    prop_oneof![1 => any_script(), 1 => busy_script(), 2 => host_script()]
}

/// The slow model: one activity at a time, in time order.
fn replay_in_order(trace: &Trace, out: &mut impl Observer) -> (Machine, Totals) {
    let mut machine = Machine::new(trace);
    let totals = trace.activities(|origin, time, what| machine.apply(origin, time, what, out));
    machine.finish(totals.last().unwrap_or(0), out);
    (machine, totals)
}

fn summary_in_order(trace: &Trace) -> Report {
    let selector = Selector::default();
    let mut sums = Sums::new(trace, &selector);
    let (machine, totals) = replay_in_order(trace, &mut sums);
    Report::new(trace, &selector, &machine, &totals, &sums)
}

fn why_in_order(trace: &Trace, question: &Question) -> why::Report {
    let mut why = Why::new(trace, question);
    let (machine, totals) = replay_in_order(trace, &mut why);
    why.report(trace, &machine, &totals)
}

/// Every fact but activities, in the order in which each lane's or each task's are told.
#[derive(Debug, Default, PartialEq)]
struct Told {
    by_lane: BTreeMap<usize, Vec<String>>,
    by_task: BTreeMap<TaskId, Vec<String>>,
}

impl Observer for Told {
    fn needs_time_order(&self) -> bool {
        false
    }

    fn observe(&mut self, fact: Fact<'_>) {
        let Self { by_lane, by_task } = self;
        let (list, fact): (_, &dyn Debug) = match fact {
            Fact::Stretch(it) => (by_lane.entry(it.lane).or_default(), it),
            Fact::Irq(it) => (by_lane.entry(it.lane).or_default(), it),
            Fact::Switch(it) => (by_lane.entry(it.lane).or_default(), it),
            Fact::DeepIdle(it) => (by_lane.entry(it.lane).or_default(), it),
            Fact::State(it) => (by_task.entry(it.task).or_default(), it),
            Fact::Condition(it) => (by_task.entry(it.task).or_default(), it),
            Fact::Call(it) => (by_task.entry(it.task).or_default(), it),
            Fact::Virq(it) => (by_task.entry(it.task).or_default(), it),
            Fact::Exit(task, it) => (by_task.entry(task).or_default(), it),
            Fact::Activity(..) | Fact::Delay(..) => return,
        };
        list.push(format!("{fact:?}"));
    }
}

#[test]
fn each_lane_and_task_has_the_same_facts() {
    let check = |script: Script| {
        let trace = script.trace();
        let mut in_order = Told::default();
        replay_in_order(&trace, &mut in_order);
        let mut in_runs = Told::default();
        replay(&trace, &Selector::default(), &mut in_runs);
        prop_assert_eq!(in_runs, in_order);
        Ok(())
    };
    seeded(500).run(&varied_script(), check).unwrap();
}

#[test]
fn the_summary_is_the_same() {
    let check = |script: Script| {
        let trace = script.trace();
        prop_assert_eq!(summarise(&trace, &Selector::default()), summary_in_order(&trace));
        Ok(())
    };
    seeded(800).run(&varied_script(), check).unwrap();
}

#[test]
fn the_causes_of_delays_are_the_same() {
    let cases = (varied_script(), 8..60u64, 0..4usize, 0..16u32, 1000..1300u64);
    let check = |(script, threshold, worst, narrowing, time): (Script, _, _, u32, u64)| {
        let trace = script.trace();
        let mut question = Question { threshold: Some(threshold), worst, ..Question::default() };
        match narrowing {
            0..4 => question.selector.window = Window { from: Some(time), until: Some(time + 200) },
            4 => question.selector.vms = "1".parse().unwrap(),
            5 => question.selector.cpus = "0".parse().unwrap(),
            6 => question.at = Some(time),
            7 => question.kinds = vec![DelayKind::Preempted],
            8 => question.vcpu = Some(1),
            9 => question.worst_cases = true,
            _ => {}
        }
        prop_assert_eq!(why::ask(&trace, &question), why_in_order(&trace, &question));
        Ok(())
    };
    seeded(800).run(&cases, check).unwrap();
}

#[test]
fn real_captures_give_the_same() {
    let names = [
        "kvm/known.v7.dat",
        "xen/paused.xentrace.zst",
        "faults/kvm-noisy.hvt",
        "faults/xen-noisy.hvt",
        "tickets/quota-and-sigstop.hvt",
        "tickets/disk-and-fifo.hvt",
    ];
    for name in names {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../samples").join(name);
        let trace = hvtrace_formats::open(path, &OpenOptions::default()).unwrap();
        assert_eq!(summarise(&trace, &Selector::default()), summary_in_order(&trace), "{name}");
        let question = Question::default();
        assert_eq!(why::ask(&trace, &question), why_in_order(&trace, &question), "{name}");
    }
}

/// ```text
/// CPU 0   waiter | rival, in and out of its guest . . . . . . . . . . . .
/// CPU 1   sleeper . . . . . . . . . . . . . . . . | waiter
/// ```
#[test]
fn a_wait_that_ends_on_another_cpu_names_the_exits_that_the_first_has_deferred() {
    let [waiter, rival, sleeper] = [1, 2, 3].map(vcpu);
    let mut script = Script::default();
    script.at(0, 0, Activity::Running(waiter)).at(1, 0, Activity::Running(sleeper));
    script.switch(0, 100, waiter, RunState::Runnable, rival).at(0, 100, Activity::GuestEntry);
    for time in (110..2000).step_by(10) {
        script.at(0, time, exit(IOIO)).at(0, time + 4, Activity::GuestEntry);
    }
    script.switch(1, 1100, sleeper, RunState::Blocked, waiter);
    let mut trace = script.trace();
    trace.sources_mut()[0].scheduler.never_idles_with_work = true;

    let report = why::ask(&trace, &Question::default());
    let causes = report.delays[0].causes.iter().map(|cause| (cause.kind, cause.ticks));
    assert_eq!(Vec::from_iter(causes), [(CauseKind::Vcpu, 604), (CauseKind::Exit, 396)]);
}
