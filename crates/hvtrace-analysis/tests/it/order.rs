//! A replay takes many activities out of time order. No answer shows it.

use std::collections::BTreeMap;
use std::path::Path;

use hvtrace_analysis::summary::{Report, Sums, summarise};
use hvtrace_analysis::why::{self, CauseKind, Question, Why};
use hvtrace_analysis::{Machine, Observer, replay};
use hvtrace_engine::{Exit, Fact, InTimeOrder, StateSpan, Stretch};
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

/// Each lane's stretches, each task's spans, and all exits, as they are told.
#[derive(Debug, Default, PartialEq)]
struct Told {
    stretches: BTreeMap<usize, Vec<Stretch>>,
    spans: BTreeMap<usize, Vec<StateSpan>>,
    exits: BTreeMap<usize, Vec<Exit>>,
}

impl Observer for Told {
    fn needs_time_order(&self) -> bool {
        false
    }

    fn observe(&mut self, fact: Fact<'_>) {
        match fact {
            Fact::Stretch(stretch) => {
                self.stretches.entry(stretch.lane).or_default().push(*stretch)
            }
            Fact::State(span) => self.spans.entry(span.task.index()).or_default().push(*span),
            Fact::Exit(task, exit) => self.exits.entry(task.index()).or_default().push(*exit),
            _ => {}
        }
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
    let cases = (varied_script(), 8..60u64, 0..4usize, prop::option::weighted(0.3, 1000..1300u64));
    let check = |(script, threshold, worst, from): (Script, _, _, Option<u64>)| {
        let trace = script.trace();
        let window = Window { from, until: from.map(|from| from + 200) };
        let selector = Selector { window, ..Selector::default() };
        let question =
            Question { selector, threshold: Some(threshold), worst, ..Question::default() };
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
