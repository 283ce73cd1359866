//! Builds a trace straight from activities, so that tests need no file format.

use std::collections::BTreeMap;
use std::sync::Arc;

use hvtrace_model::{
    Activities, Activity, Code, CodeSet, Event, GroupInfo, Interpreter, Place, RunState, Saved,
    Source, System, TaskKey, TaskKind, Ticks, Topic, Trace, Track,
};

pub const IDLE_VM: u32 = 99;
pub const IOIO: u32 = 0x7b;

#[derive(Clone, Debug)]
pub enum Step {
    Do(Activity),
    /// Events were lost from this step's time until the given one.
    Lose(Ticks),
}

#[derive(Clone, Debug, Default)]
pub struct Script {
    pub steps: Vec<(u32, Ticks, Step)>,
}

pub fn vcpu(vm: u32) -> TaskKey {
    TaskKey::new(vm, 0)
}

pub fn idle(cpu: u32) -> TaskKey {
    TaskKey::new(IDLE_VM, cpu)
}

pub fn code(value: u32) -> Code {
    Code::new(0, value)
}

pub fn exit(reason: u32) -> Activity {
    Activity::GuestExit { reason: Some(code(reason)), pc: 0 }
}

pub fn change(task: TaskKey, from: RunState, to: RunState) -> Activity {
    Activity::State { task, from: Some(from), to, why: None }
}

struct Lookup(Arc<Vec<(u32, Ticks, Step)>>);

impl Interpreter for Lookup {
    fn interpret(&mut self, event: &Event<'_>, out: &mut Activities) {
        if let Step::Do(activity) = &self.0[event.id as usize].2 {
            out.push((event.time, activity.clone()));
        }
    }

    fn save(&self) -> Option<Saved> {
        Some(Saved::default())
    }

    fn restore(&mut self, _: &Saved) -> Option<()> {
        Some(())
    }
}

impl Script {
    pub fn at(&mut self, cpu: u32, time: Ticks, activity: Activity) -> &mut Self {
        self.steps.push((cpu, time, Step::Do(activity)));
        self
    }

    pub fn lose(&mut self, cpu: u32, since: Ticks, until: Ticks) -> &mut Self {
        self.steps.push((cpu, since, Step::Lose(until)));
        self
    }

    /// `old` leaves the CPU for `state`, and `new`, which was runnable, takes it.
    pub fn switch(
        &mut self,
        cpu: u32,
        time: Ticks,
        old: TaskKey,
        state: RunState,
        new: TaskKey,
    ) -> &mut Self {
        self.at(cpu, time, change(old, RunState::Running, state));
        self.at(cpu, time, change(new, RunState::Runnable, RunState::Running))
    }

    /// Drops one CPU's events in a range of time, as a full buffer does.
    pub fn with_loss(&self, cpu: u32, from: Ticks, until: Ticks) -> Self {
        let mut steps = self.steps.clone();
        steps.retain(|step| step.0 != cpu || !(from..until).contains(&step.1));
        steps.insert(steps.partition_point(|step| step.1 < from), (cpu, from, Step::Lose(until)));
        Self { steps }
    }

    pub fn trace(&self) -> Trace {
        let mut trace = Trace::new("script");
        self.add_to(&mut trace, System::default());
        trace
    }

    /// Adds it as the source of one system.
    pub fn add_to(&self, trace: &mut Trace, system: System) {
        let index = trace.sources().len();
        let mut source = Source::new("script", "script");
        if system.host.is_some() {
            source.default_kind = TaskKind::Thread;
        }
        source.system = system;
        source.code_set(CodeSet::new(
            "reason",
            Arc::new(BTreeMap::from([(1, "hlt".into()), (IOIO.into(), "ioio".into())])),
        ));
        source.groups.push(GroupInfo { id: IDLE_VM, name: None, kind: Some(TaskKind::Idle) });
        for topic in [Topic::Scheduling, Topic::Wakeups, Topic::Exits, Topic::Devices] {
            source.topics.insert(topic, "write them in the script".into());
        }
        let steps = Arc::new(self.steps.clone());
        trace.add_source(source, Arc::new(move || Box::new(Lookup(Arc::clone(&steps)))));
        let cpus: std::collections::BTreeSet<_> = self.steps.iter().map(|step| step.0).collect();
        for cpu in cpus {
            trace.add_track(Track::in_memory(index, Place::Cpu(cpu), |batch| {
                for (id, (_, time, step)) in
                    (0..).zip(&self.steps).filter(|(_, step)| step.0 == cpu)
                {
                    match *step {
                        Step::Do(_) => batch.push_copy(*time, id, &[]),
                        Step::Lose(until) => batch.push_loss(Some(*time), until, Some(7)),
                    }
                }
            }));
        }
    }
}

/// A runner that draws the same cases every time.
pub fn seeded(cases: u32) -> proptest::test_runner::TestRunner {
    use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha))
}
