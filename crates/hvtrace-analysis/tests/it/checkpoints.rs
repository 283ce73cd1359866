//! A trace that is entered through its checkpoints gives exactly what a whole pass gives.
//!
//! Each answer here starts from the stored bytes alone, as another process would.

use std::collections::HashSet;
use std::iter::repeat;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use hvtrace_analysis::check::{Rules, check};
use hvtrace_analysis::diff::{Profile, compare};
use hvtrace_analysis::intervals::intervals;
use hvtrace_analysis::places::{By, group_exits};
use hvtrace_analysis::profile::{Options, profile};
use hvtrace_analysis::summary::summarise;
use hvtrace_analysis::symbols::Symbols;
use hvtrace_analysis::threads::{self, profile_threads};
use hvtrace_analysis::why::{self, Question};
use hvtrace_engine::{DelayKind, InTimeOrder, Selection, narrowed, with_known_times};
use hvtrace_formats::testing::seeking::{
    counting_reads, has_checkpoints, with_checkpoints, with_empty_store,
};
use hvtrace_formats::{Input, OpenOptions, hvt};
use hvtrace_model::{
    Activity, Entry, EventSelector, Mark, MessageStep, Moment, RunState, Selector, Ticks, Topic,
    Trace, VirqTarget, Window,
};
use proptest::prelude::*;
use serde_json::json;

use crate::order::varied_script;
use crate::script::{IOIO, Script, code, exit, idle, seeded, vcpu};

pub fn between(from: Ticks, until: Ticks) -> Selector {
    Selector { window: Window { from: Some(from), until: Some(until) }, ..Selector::default() }
}

fn listing(trace: &Trace, selector: &Selector) -> Vec<String> {
    let mut selection = Selection::new(trace, selector.clone());
    let mut entries = narrowed(trace, selector).entries();
    let mut lines = Vec::new();
    while let Some((origin, entry)) = entries.next() {
        if selection.accepts(origin, &entry) && !matches!(entry, Entry::Mark(_, Mark::Complete)) {
            lines.push(format!("{} {entry:?}", origin.track));
        }
    }
    lines
}

/// The bytes of a `.hvt` of the window.
fn excerpt(trace: &Trace, selector: &Selector) -> Vec<String> {
    let part = (selector.window, &selector.cpus);
    let bytes = hvt::write_excerpt(trace, Vec::new(), hvt::Codec::None, part, |_, _| true).unwrap();
    let lines = bytes.split_inclusive(|&byte| byte == b'}');
    lines.map(|line| line.escape_ascii().to_string()).collect()
}

/// Two files of rules, since response times need more of a trace than the rest.
const RULES: [&[&str]; 2] = [
    &[
        "max(wake_latency) < 10",
        "p90(preempted) < 20",
        "mean(long_exit) < 5",
        "count(interrupt_latency) < 3",
        "share(runnable) < 10%",
        "share(throttled) < 1%",
        "share(hypervisor) < 10%",
        "lost_events == 0",
        "max(jitter) < 5",
    ],
    &["max(response_time) < 30"],
];

fn rules_of(requirements: &[&str]) -> Rules {
    let rules = requirements.iter().map(|require| json!({ "require": require }));
    serde_json::from_value(json!({ "rule": Vec::from_iter(rules) })).unwrap()
}

/// Every answer about a window, a line to a figure so that a failure shows what differs.
pub fn answers(trace: &Trace, selector: &Selector, threshold: Option<Ticks>) -> Vec<String> {
    let question = Question {
        selector: selector.clone(),
        threshold,
        worst_cases: true,
        ..Question::default()
    };
    let at = Question { at: selector.window.from, threshold, ..Question::default() };
    let plain = Question { selector: selector.clone(), threshold, worst: 2, ..Question::default() };
    let costs = Profile::of(trace, selector);
    let options = Options { basis: None, period: threshold.map(|ticks| ticks / 3) };
    let stacks = profile(trace, selector, options, &Symbols::default());
    let mut folded = Vec::new();
    stacks.tree().write_folded(&mut folded).unwrap();
    let reports = (
        compare(&costs, &costs, 0.0).unwrap(),
        (&stacks, String::from_utf8(folded).unwrap()),
        profile_threads(trace, selector, threads::By::Thread),
        RULES.map(|rules| check(trace, selector, &rules_of(rules)).ok()),
        why::ask(trace, &plain),
        summarise(trace, selector),
        why::ask(trace, &question),
        why::ask(trace, &at),
        group_exits(trace, selector, By::AddressAndPc),
        intervals(trace, selector, None).unwrap(),
    );
    [lines(&reports), listing(trace, selector), excerpt(trace, selector)].concat()
}

fn lines(report: &impl serde::Serialize) -> Vec<String> {
    serde_json::to_string_pretty(report).unwrap().lines().map(String::from).collect()
}

pub fn first_difference(whole: &[String], entered: &[String]) -> Option<String> {
    let at = (0..whole.len().max(entered.len())).find(|&at| whole.get(at) != entered.get(at))?;
    let around = |lines: &[String]| {
        lines.iter().skip(at.saturating_sub(12)).take(18).cloned().collect::<Vec<_>>().join("\n")
    };
    Some(format!("whole:\n{}\nentered:\n{}", around(whole), around(entered)))
}

/// Each step of a script is an event of a type of its own, which is named by its number in hex.
fn every_other_event(trace: &Trace) -> EventSelector {
    let patterns =
        ["*0", "*2", "*4", "*6", "*8", "*a", "*c", "*e"].map(|glob| glob.parse().unwrap());
    EventSelector::new(trace, &patterns, &[]).unwrap()
}

#[test]
fn any_window_of_any_activities_gives_what_a_whole_pass_gives() {
    let cases = (varied_script(), 1..20u64, 990..1400u64, 0..120u64, 0..5u32);
    let check = |(script, spacing, from, length, narrowing): (Script, u64, Ticks, Ticks, u32)| {
        let mut whole = script.trace();
        whole.sources_mut()[0].topics.insert(Topic::Samples, String::new());
        let entered = with_checkpoints(&whole, spacing);
        let mut selector = between(from, from + length);
        match narrowing {
            0 => selector.vms = "1".parse().unwrap(),
            1 => selector.cpus = "0".parse().unwrap(),
            2 => selector.events = every_other_event(&whole),
            _ => {}
        }
        let difference = first_difference(
            &answers(&whole, &selector, Some(10)),
            &answers(&entered, &selector, Some(10)),
        );
        prop_assert!(difference.is_none(), "{}", difference.unwrap());
        Ok(())
    };
    seeded(200).run(&cases, check).unwrap();
}

#[test]
fn pieces_on_any_number_of_threads_give_the_summary_of_the_whole() {
    let cases = (varied_script(), 1..20u64, 1..9usize);
    let check = |(script, spacing, workers): (Script, u64, usize)| {
        let whole = script.trace();
        let mut in_pieces = with_checkpoints(&whole, spacing);
        in_pieces.workers = workers;
        let all = Selector::default();
        prop_assert_eq!(summarise(&in_pieces, &all), summarise(&whole, &all));
        Ok(())
    };
    seeded(200).run(&cases, check).unwrap();
}

/// The same trace after a `why`, and for so many threads.
fn after_why(trace: &Trace, spacing: u64, threads: usize) -> Trace {
    let mut trace = with_empty_store(trace, spacing);
    why::leave_checkpoints(&trace);
    trace.workers = threads - 1;
    trace
}

/// The answer after a first `why`, and the number of threads that have read pieces for it.
fn why_in_pieces(
    trace: &Trace,
    question: &Question,
    spacing: u64,
    threads: usize,
) -> (why::Report, usize) {
    let readers = Arc::new(Mutex::new(HashSet::new()));
    let shared = Arc::clone(&readers);
    let interpreters = Arc::clone(trace.interpreters(0));
    let noting_threads = move || {
        shared.lock().unwrap().insert(thread::current().id());
        interpreters()
    };
    let mut watched = trace.clone();
    watched.update_source(0, trace.sources()[0].clone(), Arc::new(noting_threads));
    let report = why::ask(&after_why(&watched, spacing, threads), question);
    // The caller's own thread made the first pass.
    let others = readers.lock().unwrap().len() - 1;
    (report, others)
}

#[test]
fn pieces_on_any_number_of_threads_give_the_causes_of_the_whole() {
    let read_in_pieces = AtomicU64::new(0);
    let cases = (varied_script(), 1..20u64, 2..9usize, 8..60u64, 0..4usize, 0..8u32);
    let check =
        |(script, spacing, threads, threshold, worst, narrowing): (Script, _, _, _, _, u32)| {
            let mut question =
                Question { threshold: Some(threshold), worst, ..Question::default() };
            match narrowing {
                0 => question.selector.vms = "1".parse().unwrap(),
                1 => question.kinds = vec![DelayKind::Preempted],
                2 => question.vm_totals = true,
                3 | 4 => question.worst_cases = true,
                _ => {}
            }
            let whole = script.trace();
            let (in_pieces, threads) = why_in_pieces(&whole, &question, spacing, threads);
            read_in_pieces.fetch_add(u64::from(threads > 1), Ordering::Relaxed);
            let difference =
                first_difference(&lines(&why::ask(&whole, &question)), &lines(&in_pieces));
            prop_assert!(difference.is_none(), "{}", difference.unwrap());
            Ok(())
        };
    seeded(200).run(&cases, check).unwrap();
    assert!(read_in_pieces.load(Ordering::Relaxed) > 50, "{read_in_pieces:?} of 200");
}

#[test]
fn why_reads_its_pieces_on_several_threads_and_still_finds_a_storm() {
    let whole = long_trace().0;
    let (report, threads) = why_in_pieces(&whole, &Question::default(), 4000, 4);
    assert_eq!(threads, 4);
    assert_eq!(report.patterns[0].kind, why::PatternKind::ExitStorm);
    assert_eq!(report, why::ask(&whole, &Question::default()));
}

/// ```text
/// CPU 0                 client sends | server | idle . . . . . . . . . . . . | server replies
/// CPU 1   two others take turns . . . . . . . . . . . . . . . . . . . . . . . . . . . . .
/// ```
#[test]
fn a_window_forgets_as_much_of_a_long_delay_as_a_whole_pass() {
    const SENT: Ticks = 30_000;
    const REPLIED: Ticks = 105_000;
    let [client, server, one, other] = [1, 2, 3, 4].map(vcpu);
    let message = |step, peer| Activity::Message { step, token: 0, peer: Some(peer) };
    let mut script = Script::default();
    script.at(0, 0, Activity::Running(client)).at(1, 0, Activity::Running(one));
    for time in (1..REPLIED + 100).step_by(2) {
        script.switch(1, time, one, RunState::Runnable, other);
        script.switch(1, time + 1, other, RunState::Runnable, one);
    }
    script.at(0, SENT, message(MessageStep::Send, server));
    script.switch(0, SENT, client, RunState::Blocked, server);
    script.switch(0, SENT + 100, server, RunState::Runnable, idle(0));
    script.switch(0, REPLIED - 100, idle(0), RunState::Runnable, server);
    script.at(0, REPLIED, message(MessageStep::Reply, client));

    let whole = script.trace();
    let kinds = vec![DelayKind::MessageRoundTrip];
    let question = Question { at: Some(REPLIED - 1), kinds, ..Question::default() };
    let expected = why::ask(&whole, &question);
    let causes = &expected.delays[0].causes;
    assert!(causes.iter().any(|cause| cause.kind == why::CauseKind::Unknown), "{causes:?}");
    assert_eq!(why::ask(&with_checkpoints(&whole, 10_000), &question), expected);
}

#[test]
fn pieces_agree_on_which_of_very_many_interrupts_to_follow() {
    let mut script = Script::default();
    script.at(0, 0, Activity::Running(vcpu(1)));
    let vectors = (100..200).chain([7; 200]).chain(200..300).chain([7; 200]);
    for (time, vector) in (100..).step_by(100).zip(vectors) {
        let target = VirqTarget::Task(vcpu(1));
        script.at(0, time, exit(IOIO));
        script.at(0, time + 1, Activity::VirqInjected { irq: code(vector), target });
        script.at(0, time + 2, Activity::GuestEntry);
    }
    let whole = summarise(&script.trace(), &Selector::default());
    assert_eq!(whole.vcpus[0].periodic.as_ref().map(|it| it.cycles), Some(399));
    for workers in 1..8 {
        let mut in_pieces = with_checkpoints(&script.trace(), 50);
        in_pieces.workers = workers;
        assert_eq!(summarise(&in_pieces, &Selector::default()), whole);
    }
}

fn sample(name: &str) -> Trace {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../samples").join(name);
    hvtrace_formats::open(path, &OpenOptions::default()).unwrap()
}

fn converted(trace: &Trace) -> Trace {
    let bytes = hvt::write_trace(trace, Vec::new(), hvt::Codec::Lz4).unwrap();
    let input = Input::from_bytes("converted.hvt", bytes);
    hvtrace_formats::open_input(&input, &OpenOptions::default()).unwrap()
}

#[test]
fn windows_of_real_captures_give_what_a_whole_pass_gives() {
    let names = [
        "kvm/known.v7.dat",
        "xen/paused.xentrace.zst",
        "faults/xen-noisy.hvt",
        "cases/producers/idle-recipe.hvt",
        "tickets/quota-and-sigstop.hvt",
        "tickets/disk-and-fifo.hvt",
        "tickets/swap.hvt",
        "qnx/control-loop.kev",
        "perf/guests.data.zst",
    ];
    let mut captures = Vec::from(names.map(|name| (name, sample(name))));
    captures.push(("converted from QNX", converted(&sample("qnx/control-loop.kev"))));
    for (name, whole) in captures {
        let totals = whole.totals();
        let entered = after_why(&whole, totals.events() / 24, 4);
        assert!(has_checkpoints(&entered), "{name}");
        let all = Selector::default();
        assert_eq!(summarise(&entered, &all), summarise(&whole, &all), "{name}");
        let question = Question { worst_cases: true, ..Question::default() };
        assert_eq!(why::ask(&entered, &question), why::ask(&whole, &question), "{name}");

        let first = totals.first().unwrap();
        let tenth = (totals.last().unwrap() - first) / 10;
        for from in [3, 7].map(|tenths| first + tenths * tenth) {
            let selector = between(from, from + tenth / 2);
            let whole = answers(&whole, &selector, None);
            let difference = first_difference(&whole, &answers(&entered, &selector, None));
            assert!(difference.is_none(), "{name} from {from}: {}", difference.unwrap());
        }
    }
}

/// One vCPU that exits every ten ticks, and a count of the events that have been read.
fn long_trace() -> (Trace, Arc<AtomicU64>) {
    let mut script = Script::default();
    script.at(0, 0, Activity::Running(vcpu(1)));
    for time in (0..2_000_000).step_by(10) {
        script.at(0, time, Activity::GuestEntry);
        script.at(0, time + 7, Activity::GuestExit { reason: Some(code(IOIO)), pc: 0x1000 });
    }
    counting_reads(&script.trace())
}

#[test]
fn a_window_reads_little_more_than_its_own_events() {
    let (whole, read) = long_trace();
    let entered = with_checkpoints(&whole, 4000);
    let selector = between(1_000_000, 1_000_100);
    let question = Question { selector: selector.clone(), ..Question::default() };
    let mut only_exits = selector.clone();
    only_exits.events = every_other_event(&whole);
    let rules = rules_of(&["max(long_exit) < 10"]);
    let symbols = Symbols::default();
    let asks: [&dyn Fn() -> usize; 6] = [
        &|| summarise(&entered, &only_exits).exits[0].time.count as usize * 2,
        &|| check(&entered, &selector, &rules).unwrap().rules[0].samples as usize * 2,
        &|| profile(&entered, &selector, Options::default(), &symbols).total as usize * 2,
        &|| summarise(&entered, &selector).events as usize,
        &|| why::ask(&entered, &question).kinds[0].time.count as usize * 2,
        &|| listing(&entered, &selector).len(),
    ];
    for ask in asks {
        read.store(0, Ordering::Relaxed);
        assert_eq!(ask(), 20);
        assert!(read.load(Ordering::Relaxed) < 40_000, "{read:?} of 400,000 events");
    }
    read.store(0, Ordering::Relaxed);
    assert_eq!(Moment::TicksBeforeEnd(7).resolve(&with_known_times(&entered)).unwrap(), 1_999_990);
    assert_eq!(profile_threads(&entered, &selector, threads::By::Thread).duration, 100);
    assert!(read.load(Ordering::Relaxed) < 40_000, "{read:?} of 400,000 events");
}

#[test]
fn spoilt_checkpoints_and_those_of_another_trace_are_not_used() {
    let whole = sample("faults/kvm-noisy.hvt");
    let totals = whole.totals();
    let middle = totals.first().unwrap().midpoint(totals.last().unwrap());
    let selector = between(middle, middle + 1_000_000);
    let expected = summarise(&whole, &selector);

    let entered = with_checkpoints(&whole, totals.events() / 4);
    let store = entered.checkpoints.clone().unwrap();
    let stored = || Vec::from_iter((0..).map_while(|offset| Some(store.read(offset, 1)?[0])));
    let bytes = stored();
    for place in (0..bytes.len()).step_by(bytes.len() / 12) {
        let mut spoilt = bytes.clone();
        spoilt[place] ^= 0x10;
        store.write(spoilt);
        assert_eq!(summarise(&entered, &selector), expected, "byte {place}");
    }

    let cut_short = &bytes[..bytes.len() - 10];
    store.write(cut_short.to_vec());
    assert_eq!(summarise(&entered, &selector), expected);
    assert!(stored() != cut_short, "they are made anew");

    let mut other = long_trace().0;
    let expected = summarise(&other, &between(1000, 2000));
    store.write(bytes);
    other.checkpoints = Some(store);
    assert_eq!(summarise(&other, &between(1000, 2000)), expected);
}

#[test]
fn a_task_that_sleeps_for_good_does_not_make_a_rule_on_response_times_read_on() {
    let [sleeper, worker] = [1, 2].map(vcpu);
    let mut script = Script::default();
    script.at(0, 0, Activity::Running(idle(0)));
    for (time, task) in
        (10..1_000_000).step_by(20).zip([sleeper; 2].into_iter().chain(repeat(worker)))
    {
        script.at(0, time, Activity::Wake(task));
        script.switch(0, time + 1, idle(0), RunState::Runnable, task);
        script.switch(0, time + 5, task, RunState::Blocked, idle(0));
    }
    let (whole, read) = counting_reads(&script.trace());
    let entered = with_checkpoints(&whole, 4000);
    read.store(0, Ordering::Relaxed);
    let rules = rules_of(&["max(response_time) < 10"]);
    let outcome = &check(&entered, &between(500_000, 500_200), &rules).unwrap().rules[0];
    assert_eq!((outcome.samples, outcome.value), (10, Some(5.0)));
    assert!(read.load(Ordering::Relaxed) < 40_000, "{read:?} of 250,000 events");
}
