//! Draws the schedule of a host whose vCPUs mostly keep to their CPUs, as real ones do. Random
//! activities seldom make the long, orderly runs that the engine takes shortcuts through.

use hvtrace_model::{Activity, AddressSpace, RunState, TaskKey, Ticks, VirqTarget};
use proptest::prelude::*;

use crate::pieces::any_step;
use crate::script::{IOIO, Script, Step, code, exit};

const HLT: u32 = 1;
const VMS: u32 = 3;

/// One time that a vCPU has a CPU.
#[derive(Clone, Debug)]
struct Slice {
    vm: u32,
    /// The kind of each exit, and the ticks before and in it.
    exits: Vec<(u32, Ticks, Ticks)>,
    /// How it ends. Most are plain.
    ending: u32,
    /// Something that makes no sense, as in a damaged trace.
    oddity: Option<Step>,
}

fn any_slice() -> impl Strategy<Value = Slice> {
    let exits = prop::collection::vec((0..12u32, 0..4u64, 0..14u64), 0..7);
    (1..=VMS, exits, 0..24u32, prop::option::weighted(0.02, any_step()))
        .prop_map(|(vm, exits, ending, oddity)| Slice { vm, exits, ending, oddity })
}

/// It has two to four CPUs, or now and then enough for the engine to look ahead.
pub fn host_script() -> impl Strategy<Value = Script> {
    let cpus =
        |count, slices| prop::collection::vec(prop::collection::vec(any_slice(), slices), count);
    prop_oneof![15 => cpus(2..5, 4..24), 1 => cpus(33..34, 8..12)].prop_map(|cpus| {
        let mut script = Script::default();
        for (cpu, slices) in (0..).zip(&cpus) {
            let neighbour = (cpu + 1) % cpus.len() as u32;
            let mut writer = CpuWriter { script: &mut script, cpu, neighbour, now: 1000 };
            for (slice, next) in slices.iter().zip(&slices[1..]) {
                writer.slice(slice, next.vm);
            }
        }
        script
    })
}

struct CpuWriter<'a> {
    script: &'a mut Script,
    cpu: u32,
    neighbour: u32,
    now: Ticks,
}

impl CpuWriter<'_> {
    fn log(&mut self, after: Ticks, activity: Activity) {
        self.now += after;
        self.script.at(self.cpu, self.now, activity);
    }

    fn slice(&mut self, slice: &Slice, next_vm: u32) {
        let task = TaskKey::new(slice.vm, self.cpu);
        self.log(0, Activity::State { task, from: None, to: RunState::Running, why: None });
        self.log(1, Activity::GuestEntry);
        for &(kind, before, within) in &slice.exits {
            self.round_trip(slice.vm, kind, before, within);
        }
        match &slice.oddity {
            Some(Step::Do(activity)) => self.log(0, activity.clone()),
            Some(Step::Lose(_)) => _ = self.script.lose(self.cpu, self.now, self.now),
            None => {}
        }

        let (reason, to) = match slice.ending {
            0..12 => (HLT, RunState::Blocked),
            12..15 => (IOIO, RunState::Blocked),
            _ => (2, RunState::Runnable),
        };
        self.log(2, exit(reason));
        if reason == IOIO {
            self.log(0, Activity::UserSpace(true));
        }
        let remote = TaskKey::new(next_vm, self.neighbour);
        match slice.ending {
            0 | 12 | 15 => self.log(1, Activity::Wake(remote)),
            1 => self.log(1, Activity::Priority { task: remote, priority: 3 }),
            2 => self.log(1, Activity::HaltPolled { ticks: 1 }),
            _ => {}
        }
        self.log(1, Activity::Wake(TaskKey::new(next_vm, self.cpu)));
        self.log(1, Activity::State { task, from: Some(RunState::Running), to, why: None });
    }

    fn round_trip(&mut self, vm: u32, kind: u32, before: Ticks, within: Ticks) {
        let reason = Some(code(kind % 4));
        self.log(before, Activity::GuestExit { reason, pc: u64::from(kind % 3) });
        let inject = |cpu| Activity::VirqInjected {
            irq: code(9),
            target: VirqTarget::Task(TaskKey::new(vm, cpu)),
        };
        let access = |write| Activity::ExitAccess { space: AddressSpace::Port, address: 8, write };
        match (kind, within % 3) {
            (4, _) => self.log(0, access(Some(false))),
            (6, 0) => self.log(0, access(Some(true))),
            (7, 0) => self.log(0, inject(self.cpu)),
            (8, 0) => self.log(0, inject(self.neighbour)),
            (11, _) => (0..within % 5).for_each(|_| self.log(1, Activity::Call(code(3)))),
            (10, 0) => self.log(1, Activity::Irq { irq: code(5), ticks: Some(1) }),
            _ => {}
        }
        self.log(within, Activity::GuestEntry);
    }
}
