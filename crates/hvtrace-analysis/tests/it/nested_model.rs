//! `why` across the boundary, against a simulator of a host and its guest that notes every tick.
//!
//! The guest has two vCPUs. Each shares a host's CPU with a hog, and runs three threads.

use std::collections::BTreeMap;

use hvtrace_analysis::summary::summarise;
use hvtrace_analysis::why::{Pattern, PatternKind, Question, Side, ask};
use hvtrace_formats::testing::seeking::with_checkpoints;
use hvtrace_model::RunState::{Blocked, Runnable};
use hvtrace_model::{Activity, Hosting, Selector, System, SystemId, TaskKey, Trace};
use proptest::prelude::*;

use crate::checkpoints::{answers, between, first_difference};
use crate::script::{IOIO, Script, change, exit, seeded, vcpu};

const CPUS: u32 = 2;
const THREADS: u32 = 3;
const WEB: u32 = 1;

/// A cause's side and kind, and its thread in the guest or its VM on the host.
type Cause = (Side, &'static str, u32);

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    InGuest,
    InExit,
    Preempted,
}

#[derive(Default)]
struct Simulation {
    host: Script,
    guest: Script,
    /// What each of the guest's CPUs really did in each tick.
    ticks: Vec<[Cause; CPUS as usize]>,
    /// The thread, start, end and CPU of each wait in the guest that ended.
    waits: Vec<(u32, u64, u64, u32)>,
}

fn hog(cpu: u32) -> TaskKey {
    vcpu(2 + cpu)
}

fn thread(cpu: u32, index: u32) -> u32 {
    100 + THREADS * cpu + index
}

fn simulate(choices: &[(u32, u32, u8)]) -> Simulation {
    let mut run = Simulation::default();
    let mut modes = [Mode::InGuest; CPUS as usize];
    let mut holders = [thread(0, 0), thread(1, 0)];
    let mut runnable_since = BTreeMap::new();
    for cpu in 0..CPUS {
        run.host.switch(cpu, 0, hog(cpu), Runnable, TaskKey::new(WEB, cpu));
        run.host.at(cpu, 0, Activity::GuestEntry);
        run.guest.at(cpu, 0, Activity::Running(TaskKey::thread(holders[cpu as usize])));
    }
    for (time, &(cpu, index, action)) in (0..).zip(choices) {
        let (mode, holder) = (&mut modes[cpu as usize], &mut holders[cpu as usize]);
        let (web, chosen) = (TaskKey::new(WEB, cpu), thread(cpu, index));
        match (*mode, action) {
            _ if time == 0 => {}
            (Mode::InGuest, 0) => {
                run.host.at(cpu, time, exit(IOIO));
                *mode = Mode::InExit;
            }
            (Mode::InExit, 0 | 1) => {
                run.host.switch(cpu, time, web, Runnable, hog(cpu));
                *mode = Mode::Preempted;
            }
            (Mode::InExit, _) => {
                run.host.at(cpu, time, Activity::GuestEntry);
                *mode = Mode::InGuest;
            }
            (Mode::Preempted, _) => {
                run.host.switch(cpu, time, hog(cpu), Runnable, web);
                *mode = Mode::InExit;
            }
            (Mode::InGuest, _) if chosen == *holder => {}
            (Mode::InGuest, _) => match runnable_since.remove(&chosen) {
                None => {
                    run.guest.at(cpu, time, change(TaskKey::thread(chosen), Blocked, Runnable));
                    runnable_since.insert(chosen, time);
                }
                Some(since) => {
                    let left_for = if action == 1 { Runnable } else { Blocked };
                    let [old, new] = [*holder, chosen].map(TaskKey::thread);
                    run.guest.switch(cpu, time, old, left_for, new);
                    runnable_since.extend((left_for == Runnable).then_some((*holder, time)));
                    run.waits.push((chosen, since, time, cpu));
                    *holder = chosen;
                }
            },
        }
        run.ticks.push(std::array::from_fn(|cpu| match modes[cpu] {
            Mode::InGuest => (Side::Guest, "thread", holders[cpu]),
            Mode::InExit => (Side::Host, "exit", WEB),
            Mode::Preempted => (Side::Host, "vcpu", 2 + cpu as u32),
        }));
    }
    // Both traces cover all of the time.
    let end = choices.len() as u64;
    run.host.at(0, end, Activity::Marker(Box::default()));
    run
}

fn joined(host: &Script, guest: &Script) -> Trace {
    let mut trace = host.trace();
    let vcpus = (0..CPUS).map(|cpu| (cpu, TaskKey::new(WEB, cpu))).collect();
    let hosting = Hosting { vm: Some(WEB), vcpus, is_aligned: true, ..Hosting::default() };
    let system = System { id: SystemId(1), name: Some("web".into()), host: Some(hosting) };
    guest.add_to(&mut trace, system);
    trace
}

fn choices() -> impl Strategy<Value = Vec<(u32, u32, u8)>> {
    prop::collection::vec((0..CPUS, 0..THREADS, 0..4u8), 40..300)
}

#[test]
fn a_guest_threads_wait_is_split_between_guest_and_host_as_the_simulator_says() {
    let waits_with_a_hog = std::cell::Cell::new(0);
    let check = |choices: Vec<_>| {
        let run = simulate(&choices);
        let question = Question { worst: 10_000, ..Question::default() };
        let report = ask(&joined(&run.host, &run.guest), &question);
        for &(tid, start, end, cpu) in &run.waits {
            let mut delays = report.delays.iter();
            let delay = delays.find(|it| (it.who.tid, it.start, it.end) == (Some(tid), start, end));
            let delay = delay.ok_or(TestCaseError::fail(format!("no wait of {tid} at {start}")))?;
            let mut truth = BTreeMap::<Cause, u64>::new();
            for tick in &run.ticks[start as usize..end as usize] {
                *truth.entry(tick[cpu as usize]).or_default() += 1;
            }
            let mut told = BTreeMap::<Cause, u64>::new();
            for row in &delay.causes {
                let id = if row.side == Side::Guest { row.who.tid } else { row.who.vm };
                *told.entry((row.side, row.kind.name(), id.unwrap_or(0))).or_default() += row.ticks;
            }
            let has_hog = truth.keys().any(|&(side, _, id)| side == Side::Host && id != WEB);
            waits_with_a_hog.update(|count| count + u32::from(has_hog));
            prop_assert_eq!(told, truth);
        }
        Ok(())
    };
    seeded(200).run(&choices(), check).unwrap();
    assert!(waits_with_a_hog.get() > 100);
}

#[test]
fn a_loss_in_a_guest_changes_nothing_on_the_host() {
    let check = |(choices, cpu, from, length): (Vec<_>, u32, u64, u64)| {
        let run = simulate(&choices);
        let hosts_states = |guest: &Script| -> Vec<_> {
            let report = summarise(&joined(&run.host, guest), &Selector::default());
            let on_host = report.vcpus.into_iter().filter(|row| row.guest.is_none());
            on_host.map(|row| (row.label, row.states)).collect()
        };
        let whole = hosts_states(&run.guest);
        prop_assert_eq!(whole.len(), 2 * CPUS as usize);
        prop_assert_eq!(hosts_states(&run.guest.with_loss(cpu, from, from + length)), whole);
        Ok(())
    };
    seeded(100).run(&(choices(), 0..CPUS, 1..20u64, 1..20u64), check).unwrap();
}

/// A client on CPU 0 sleeps from tick 10 until a server on CPU 1 wakes it at 900. The host keeps the
/// server's vCPU waiting from 200 to 500.
fn late_wake_up(server_naps: bool) -> Trace {
    let mut host = Script::default();
    for cpu in 0..CPUS {
        host.switch(cpu, 0, hog(cpu), Runnable, TaskKey::new(WEB, cpu));
        host.at(cpu, 0, Activity::GuestEntry);
    }
    host.at(1, 190, exit(IOIO));
    host.switch(1, 200, TaskKey::new(WEB, 1), Runnable, hog(1));
    host.switch(1, 500, hog(1), Runnable, TaskKey::new(WEB, 1));
    host.at(1, 510, Activity::GuestEntry);
    host.at(0, 1000, Activity::Marker(Box::default()));

    let [client, other] = [0, 1].map(|index| TaskKey::thread(thread(0, index)));
    let [server, stand_in] = [0, 1].map(|index| TaskKey::thread(thread(1, index)));
    let mut guest = Script::default();
    guest.at(0, 0, Activity::Running(client));
    guest.at(1, 0, Activity::Running(server));
    guest.switch(0, 10, client, Blocked, other);
    if server_naps {
        guest.switch(1, 600, server, Blocked, stand_in);
        guest.at(1, 700, change(server, Blocked, Runnable));
        guest.switch(1, 710, stand_in, Runnable, server);
    }
    guest.at(1, 900, change(client, Blocked, Runnable));
    guest.switch(0, 910, other, Runnable, client);

    joined(&host, &guest)
}

fn preempted_wakers(server_naps: bool) -> Vec<Pattern> {
    let question = Question { threshold: Some(100), ..Question::default() };
    let mut patterns = ask(&late_wake_up(server_naps), &question).patterns;
    patterns.retain(|pattern| pattern.kind == PatternKind::PreemptedWaker);
    patterns
}

#[test]
fn a_waker_on_a_preempted_vcpu_is_named_unless_it_has_slept_since() {
    let [pattern] = &preempted_wakers(false)[..] else { panic!("not one pattern") };
    assert_eq!(pattern.who.tid, Some(thread(0, 0)));
    assert_eq!((pattern.start, pattern.ticks), (Some(10), 300));
    assert!(pattern.via[0].contains(&thread(1, 0).to_string()), "{}", pattern.text);
    assert!(pattern.culprit.as_ref().unwrap().ends_with("vCPU 1"), "{}", pattern.text);

    assert_eq!(preempted_wakers(true), []);
}

fn window_difference(whole: &Trace, spacing: u64, window: &Selector) -> Option<String> {
    let entered = with_checkpoints(whole, spacing);
    first_difference(&answers(whole, window, Some(5)), &answers(&entered, window, Some(5)))
}

#[test]
fn a_window_of_a_host_and_its_guest_gives_what_a_whole_pass_gives() {
    assert_eq!(window_difference(&late_wake_up(false), 1, &between(905, 950)), None);

    let check = |(choices, spacing, from, length): (Vec<_>, u64, u64, u64)| {
        let run = simulate(&choices);
        let window = between(from, from + length);
        let difference = window_difference(&joined(&run.host, &run.guest), spacing, &window);
        prop_assert!(difference.is_none(), "{}", difference.unwrap());
        Ok(())
    };
    seeded(60).run(&(choices(), 1..30u64, 0..200u64, 0..60u64), check).unwrap();
}
