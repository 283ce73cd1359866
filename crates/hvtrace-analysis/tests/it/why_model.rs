//! `why` against a simulator that notes, tick by tick, what every CPU did.

use std::collections::{BTreeMap, BTreeSet};

use hvtrace_analysis::DelayKind;
use hvtrace_analysis::why::{Question, ask};
use hvtrace_model::ConditionKind::Throttled;
use hvtrace_model::RunState::{Blocked, Runnable, Running};
use hvtrace_model::{Activity, ConditionChange, RunState, Subject, TaskKey};
use proptest::prelude::*;

use crate::pieces::any_script;
use crate::script::{IDLE_VM, Script, change, code, exit, idle, seeded, vcpu};

const CPUS: usize = 2;

/// A cause's kind, and its VM or interrupt.
type Cause = (&'static str, Option<u32>);

#[derive(Default)]
struct Simulation {
    script: Script,
    /// What each CPU did in each tick.
    ticks: Vec<[Cause; CPUS]>,
    /// The VMs whose quota was spent in each tick.
    throttled: Vec<BTreeSet<u32>>,
    /// The VM, start, end and CPU of each wait that ended.
    waits: Vec<(u32, u64, u64, usize)>,
}

fn simulate(choices: &[(usize, u32, u8)]) -> Simulation {
    let mut run = Simulation::default();
    let mut throttled = BTreeSet::new();
    let mut holders: [TaskKey; CPUS] = [idle(0), idle(1)];
    let (mut in_irq, mut in_exit) = ([false; CPUS], [false; CPUS]);
    let mut states = BTreeMap::<u32, (RunState, u64)>::new();
    (0..CPUS).for_each(|cpu| _ = run.script.at(cpu as u32, 0, Activity::Running(holders[cpu])));
    for (time, &(cpu, vm, action)) in (0..).zip(choices) {
        let (state, since) = states.get(&vm).copied().unwrap_or((Blocked, 0));
        let script = &mut run.script;
        if in_irq[cpu] || action == 0 {
            in_irq[cpu] ^= true;
            let edge = if in_irq[cpu] { Activity::IrqBegin } else { Activity::IrqEnd };
            script.at(cpu as u32, time, edge(code(7)));
        } else if action == 6 && holders[cpu].group().unwrap() != IDLE_VM {
            in_exit[cpu] ^= true;
            script.at(cpu as u32, time, if in_exit[cpu] { exit(2) } else { Activity::GuestEntry });
        } else if throttled.contains(&vm) || (action == 7 && state != Running) {
            let holds = !throttled.remove(&vm) && throttled.insert(vm);
            let change = ConditionChange::new(Subject::Task(vcpu(vm)), Throttled, holds);
            script.at(cpu as u32, time, Activity::Condition(Box::new(change)));
        } else if state == Blocked {
            script.at(cpu as u32, time, change(vcpu(vm), Blocked, Runnable));
            states.insert(vm, (Runnable, time));
        } else if action < 4 {
            let (old, new) =
                (holders[cpu], if state == Runnable { vcpu(vm) } else { idle(cpu as u32) });
            if old != new {
                let left_for =
                    if action == 1 || old.group().unwrap() == IDLE_VM { Runnable } else { Blocked };
                if old.group().unwrap() != IDLE_VM && !std::mem::take(&mut in_exit[cpu]) {
                    script.at(cpu as u32, time, exit(2));
                }
                script.switch(cpu as u32, time, old, left_for, new);
                if new.group().unwrap() != IDLE_VM {
                    script.at(cpu as u32, time, Activity::GuestEntry);
                }
                states.extend([
                    (old.group().unwrap(), (left_for, time)),
                    (new.group().unwrap(), (Running, time)),
                ]);
                run.waits.extend((state == Runnable).then_some((vm, since, time, cpu)));
                holders[cpu] = new;
            }
        }
        run.throttled.push(throttled.clone());
        run.ticks.push(std::array::from_fn(|cpu| match holders[cpu].group().unwrap() {
            _ if in_irq[cpu] => ("irq", Some(7)),
            IDLE_VM => ("idle", None),
            vm if in_exit[cpu] => ("exit", Some(vm)),
            vm => ("vcpu", Some(vm)),
        }));
    }
    run
}

fn everything() -> Question {
    Question { worst: 10_000, ..Question::default() }
}

#[test]
fn causes_agree_with_the_simulator_with_and_without_losses() {
    let choices = prop::collection::vec((0..CPUS, 1..5u32, 0..8u8), 20..200);
    let throttled_waits = std::cell::Cell::new(0);
    let check = |(choices, loss): (Vec<_>, Option<(u32, u64, u64)>)| {
        let run = simulate(&choices);
        let script = loss.map_or(run.script.clone(), |(cpu, from, length)| {
            run.script.with_loss(cpu, from, from + length)
        });
        let report = ask(&script.trace(), &everything());
        let is_wait = |kind| matches!(kind, DelayKind::WakeLatency | DelayKind::Preempted);
        let whole: Vec<_> =
            report.delays.iter().filter(|delay| delay.finished && is_wait(delay.kind)).collect();
        if loss.is_none() {
            prop_assert_eq!(whole.len(), run.waits.len());
        }
        for delay in whole {
            let wait = (delay.who.vm.unwrap(), delay.start, delay.end, delay.cpu.unwrap() as usize);
            prop_assert!(run.waits.contains(&wait), "{wait:?} never happened");
            let mut truth = BTreeMap::<Cause, u64>::new();
            for tick in wait.1 as usize..wait.2 as usize {
                let is_throttled = run.throttled[tick].contains(&wait.0);
                let cause = if is_throttled {
                    ("throttled", Some(wait.0))
                } else {
                    run.ticks[tick][wait.3]
                };
                *truth.entry(cause).or_default() += 1;
            }
            let throttling = truth.get(&("throttled", Some(wait.0))).copied().unwrap_or(0);
            throttled_waits.update(|count| count + u32::from(throttling > 0));
            let mut told = BTreeMap::<Cause, u64>::new();
            for row in &delay.causes {
                *told.entry((row.kind.name(), row.irq.or(row.who.vm))).or_default() += row.ticks;
            }
            if loss.is_none() {
                prop_assert_eq!(told, truth);
                continue;
            }
            // A loss may hide causes, or the start of an interrupt, but must not invent any.
            let hidden_irq = truth.get(&("irq", Some(7))).copied().unwrap_or(0);
            for (cause, ticks) in told.iter().filter(|(cause, _)| cause.0 != "unknown") {
                let slack = if cause.0 == "irq" { 0 } else { hidden_irq };
                // The event that spent or renewed a quota may be among those lost.
                if cause.0 == "throttled" || throttling > 0 {
                    continue;
                }
                prop_assert!(
                    *ticks <= truth.get(cause).copied().unwrap_or(0) + slack,
                    "{told:?} in {truth:?}"
                );
            }
        }
        Ok(())
    };
    seeded(300).run(&(choices, prop::option::of((0..2u32, 1..100u64, 1..30u64))), check).unwrap();
    assert!(throttled_waits.get() > 100);
}

#[test]
fn causes_add_up_whatever_the_trace_says() {
    let check = |script: Script| {
        let report = ask(&script.trace(), &everything());
        prop_assert!(report.delays.is_sorted_by(|a, b| a.duration >= b.duration));
        for delay in report.delays {
            prop_assert_eq!(
                delay.causes.iter().map(|cause| cause.ticks).sum::<u64>(),
                delay.duration
            );
        }
        Ok(())
    };
    seeded(400).run(&any_script(), check).unwrap();
}
