//! Properties that hold for any activities at all, however little sense they make.

use std::collections::BTreeMap;

use hvtrace_analysis::summary::summarise;
use hvtrace_analysis::{Observer, replay};
use hvtrace_engine::{Fact, StateSpan, Stretch};
use hvtrace_model::{
    Activity, AddressSpace, ConditionChange, ConditionKind, RequestStep, RunState, Sample,
    Selector, Subject, TaskKey, Ticks,
};
use proptest::prelude::*;

use crate::script::{IDLE_VM, Script, Step, code, exit, seeded};

const CONDITIONS: [ConditionKind; 4] = [
    ConditionKind::Throttled,
    ConditionKind::Paused,
    ConditionKind::WaitingForPage,
    ConditionKind::Reclaiming,
];

pub fn any_step() -> impl Strategy<Value = Step> {
    let vm = prop::sample::select(vec![1, 2, IDLE_VM]);
    let state = || prop::sample::select(RunState::ALL.to_vec());
    (0..34, vm, 0..2u32, state(), prop::option::of(state()), 0..3u32).prop_map(
        |(kind_of_step, vm, id, to, from, n)| {
            let task = TaskKey::new(vm, id);
            Step::Do(match kind_of_step {
                0..=2 => Activity::GuestEntry,
                3..=5 => exit(n),
                6 => Activity::Running(task),
                7 => Activity::Wake(task),
                8 => Activity::IrqBegin(code(n)),
                9 => Activity::IrqEnd(code(n)),
                10 => [Activity::Call(code(n)), Activity::CallBegin(code(n)), Activity::CallEnd]
                    [n as usize]
                    .clone(),
                11 => [Activity::SwitchBegin, Activity::SwitchEnd, Activity::Writer(task)]
                    [n as usize]
                    .clone(),
                12 => Activity::UserSpace(n == 0),
                13 => Activity::HaltPolled { ticks: n.into() },
                14 => Activity::VirqInjected {
                    irq: code(n),
                    target: hvtrace_model::VirqTarget::Task(task),
                },
                15 => Activity::VirqTaken(code(n)),
                16 if n == 0 => Activity::GroupEnded(vm),
                16 => Activity::TaskEnded(task),
                17 => return Step::Lose(n.into()),
                18..=20 => Activity::State { task, from: Some(RunState::Running), to, why: None },
                21..=23 => {
                    let kind = CONDITIONS[(2 * n + id) as usize % CONDITIONS.len()];
                    let subject = [Subject::Task(task), Subject::Group(vm), Subject::RunningTask];
                    let subject = subject[kind_of_step as usize - 21].clone();
                    let change = ConditionChange::new(subject, kind, from.is_some());
                    Activity::Condition(Box::new(change))
                }
                24 => {
                    let steps = [RequestStep::Queued, RequestStep::Issued, RequestStep::Completed];
                    let step = steps[n as usize];
                    Activity::Request { device: code(3), position: id.into(), step }
                }
                25 => Activity::IdleState(from.map(|_| code(n))),
                26 => Activity::ExitAccess {
                    space: AddressSpace::Mmio,
                    address: 8,
                    write: Some(true),
                },
                27 | 28 => Activity::Sample(Box::new(Sample {
                    frames: vec![u64::from(vm + id)],
                    continues: n == 0,
                    ..Sample::default()
                })),
                _ => Activity::State { task, from, to, why: (n == 0).then_some(code(n)) },
            })
        },
    )
}

pub fn any_script() -> impl Strategy<Value = Script> {
    prop::collection::vec((0..3u32, -2..9i64, any_step()), 1..120).prop_map(|steps| {
        let mut now = 1000u64;
        let timed = steps.into_iter().map(|(cpu, delta, step)| {
            now = now.saturating_add_signed(delta);
            (
                cpu,
                now,
                if let Step::Lose(length) = step { Step::Lose(now + 5 * length) } else { step },
            )
        });
        Script { steps: timed.collect() }
    })
}

/// Checks that stretches and spans follow one another with no hole or overlap.
#[derive(Default)]
struct Tiling {
    lanes: BTreeMap<usize, (Ticks, Ticks)>,
    tasks: BTreeMap<usize, Ticks>,
}

impl Observer for Tiling {
    fn observe(&mut self, fact: Fact<'_>) {
        match fact {
            Fact::Stretch(stretch) => self.stretch(stretch),
            Fact::State(span) => self.state(span),
            _ => {}
        }
    }
}

impl Tiling {
    fn stretch(&mut self, stretch: &Stretch) {
        let times = stretch.period.ticks();
        let (_, end) = self.lanes.entry(stretch.lane).or_insert((times.start, times.start));
        assert!(*end == times.start && times.start < times.end, "{stretch:?} after {end}");
        *end = times.end;
    }

    fn state(&mut self, span: &StateSpan) {
        let times = span.period.ticks();
        let end = self.tasks.insert(span.task.index(), times.end).unwrap_or(times.start);
        assert!(end == times.start && times.start <= times.end, "{span:?} after {end}");
    }
}

#[test]
fn every_tick_of_every_cpu_and_task_is_told_exactly_once() {
    let check = |script: Script| {
        let (trace, mut tiling) = (script.trace(), Tiling::default());
        let (machine, totals) = replay(&trace, &Selector::default(), &mut tiling);
        let (Some(first), Some(last)) = (totals.first(), totals.last()) else { return Ok(()) };
        prop_assert_eq!(machine.now().ticks(), last);
        prop_assert!(tiling.lanes.values().all(|&covered| covered == (first, last)));
        let mut real = machine.tasks().filter(|&(id, _)| machine.resolve(id) == id);
        prop_assert!(real.all(|(id, _)| tiling.tasks[&id.index()] == last));
        for row in summarise(&trace, &Selector::default()).vcpus {
            let time = row.states;
            prop_assert_eq!(
                time.running + time.runnable + time.blocked + time.offline + time.unknown,
                last - first
            );
        }
        Ok(())
    };
    seeded(600).run(&any_script(), check).unwrap();
}

#[test]
fn reading_ahead_on_threads_changes_nothing() {
    let check = |script: Script| {
        let mut trace = script.trace();
        trace.workers = 0;
        let alone = summarise(&trace, &Selector::default());
        trace.workers = 3;
        prop_assert_eq!(summarise(&trace, &Selector::default()), alone);
        Ok(())
    };
    seeded(50).run(&any_script(), check).unwrap();
}

/// Any script, with some steps grown into what a busy guest logs: exits and calls in a row.
pub fn busy_script() -> impl Strategy<Value = Script> {
    (any_script(), prop::collection::vec((0..6u32, -1..3i64), 64)).prop_map(|(script, choices)| {
        let (mut busy, mut choices) = (Script::default(), choices.into_iter().cycle());
        for (cpu, mut time, step) in script.steps {
            let is_entry = matches!(step, Step::Do(Activity::GuestEntry));
            busy.steps.push((cpu, time, step));
            for (choice, delta) in choices.by_ref().take(if is_entry { 4 } else { 0 }) {
                let (space, address) = (AddressSpace::Port, choice.into());
                let access = Activity::ExitAccess { space, address, write: None };
                let activities = match choice {
                    0 => vec![
                        Activity::Call(code(0)),
                        Activity::Call(code(1)),
                        Activity::Call(code(1)),
                    ],
                    1 => vec![exit(1), access, Activity::GuestEntry],
                    2 => vec![Activity::GuestExit { reason: None, pc: 7 }, Activity::GuestEntry],
                    reason => vec![exit(reason), Activity::GuestEntry],
                };
                for activity in activities {
                    time = time.saturating_add_signed(delta);
                    busy.at(cpu, time, activity);
                }
            }
        }
        busy
    })
}
