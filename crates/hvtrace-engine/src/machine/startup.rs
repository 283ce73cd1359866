//! The machine before the first event, from what the sources say.

use hvtrace_model::{
    Activities, Activity, Batch, Origin, RunState, TaskInfo, TaskKey, TaskKind, Topic, Trace,
};

use super::Machine;
use crate::ids::TaskId;
use crate::state::cpus::Cpu;
use crate::state::identity::is_listed_only;
use crate::time::{Moment, Rate};

impl Machine {
    /// The machine as it is before the trace's first event, which this reads ahead to find.
    pub fn new(trace: &Trace) -> Self {
        let openings = trace.openings();
        let mut machine = Self::empty(Moment::at(openings.first().unwrap_or(0)));
        machine.take_in_shape(trace);
        for (track, opening) in trace.tracks().iter().zip(&openings.tracks) {
            let source = machine.systems.source(track.source);
            let keeps_oldest = trace.sources()[track.source].keeps_oldest;
            if opening.opens_with_loss && !keeps_oldest && source.can_schedule {
                machine.systems.get_mut(source.system).note_overwritten(Moment::at(opening.first));
            }
        }
        machine.describe_sources(trace, 0);
        for (origin, opening) in trace.origins().iter().zip(&openings.tracks) {
            if !opening.opens_with_loss && Moment::at(opening.first) > machine.start {
                machine.place_vcpu_that_opens_track(trace, origin);
            }
        }
        machine
    }

    fn empty(start: Moment) -> Self {
        Self {
            start,
            now: start,
            rate: Rate::new(None),
            selected: true,
            has_samples: false,
            systems: Default::default(),
            codes: Default::default(),
            identities: Default::default(),
            control_groups: Default::default(),
            cpus: Vec::new(),
            lanes: Default::default(),
            guest_lanes: Default::default(),
            states: Default::default(),
            habits: Default::default(),
            recent_past: Default::default(),
            exits: Default::default(),
            calls: Default::default(),
            irqs: Default::default(),
            virqs: Default::default(),
            restraints: Default::default(),
            quotas: Default::default(),
            memory: Default::default(),
            io: Default::default(),
            timers: Default::default(),
            messages: Default::default(),
            stopping: Vec::new(),
            shutdowns: Vec::new(),
            delays: Vec::new(),
        }
    }

    /// Takes in the sources and lanes that a growing trace has gained.
    pub fn grow(&mut self, trace: &Trace) {
        let known = self.systems.source_count();
        self.take_in_shape(trace);
        self.describe_sources(trace, known);
    }

    fn take_in_shape(&mut self, trace: &Trace) {
        self.rate = Rate::new(trace.clock.hz);
        self.systems.declare(trace.sources());
        self.codes.declare(trace.sources());
        self.control_groups.declare(trace.sources());
        self.identities.list_threads(trace.sources());
        for lane in trace.lanes().into_iter().skip(self.cpus.len()) {
            self.cpus.push(Cpu::new(lane, self.now));
        }
        self.irqs.set_lane_count(self.cpus.len());
        for (lane, cpu) in self.cpus.iter().enumerate() {
            let Some(number) = cpu.number() else { continue };
            self.lanes.insert((cpu.system(), number), lane);
            if let Some(host) = self.systems.get(cpu.system()).host()
                && let Some(vcpu) = host.vcpus.get(&number)
            {
                self.guest_lanes.insert((host.system, vcpu.to_bits()), lane);
            }
        }
    }

    /// The first `known` sources have had their tasks described; their VMs may have new names.
    fn describe_sources(&mut self, trace: &Trace, known: usize) {
        for (index, source) in trace.sources().iter().enumerate() {
            for group in &source.groups {
                self.identities.describe_group(source.system.id, group);
            }
            if index >= known {
                for info in source.tasks.iter().filter(|info| !is_listed_only(info)) {
                    self.describe_initial_task(info, index);
                }
            }
        }
    }

    fn describe_initial_task(&mut self, info: &TaskInfo, source: usize) {
        let task = self.intern(info.key, source);
        self.identities.describe(task, info);
        // A host's thread is known to be a vCPU by its entries, so it is outside until the first.
        if info.key.group().is_none() && info.kind == Some(TaskKind::Vcpu) {
            self.note_enters_guest(task);
        }
        let Some(state) = info.initial_state else { return };
        let system = self.task(task).system;
        let lane = info.initial_cpu.and_then(|cpu| self.lanes.get(&(system, cpu)).copied());
        match lane.filter(|_| state == RunState::Running) {
            Some(lane) if self.cpus[lane].holder().is_none() => self.presume_running(task, lane),
            // Another task has the same claim, so one of the two was waiting.
            Some(_) => {}
            None => {
                self.enter_state(task, state, None);
                self.states.presume(task);
            }
        }
    }

    fn presume_running(&mut self, task: TaskId, lane: usize) {
        self.cpus[lane].occupy(task, self.now, false);
        self.states.place(task, lane);
        self.enter_state(task, RunState::Running, None);
        self.states.presume(task);
    }

    /// A CPU whose switches are recorded, and whose first record is an exit, has been in that guest
    /// all along. That is usual on an isolated CPU.
    fn place_vcpu_that_opens_track(&mut self, trace: &Trace, origin: &Origin) {
        let system = self.system_of_lane(origin.lane);
        let is_proof = system.declares(Topic::Scheduling) && !system.is_blind(self.now);
        if !is_proof || self.cpus[origin.lane].holder().is_some() {
            return;
        }
        let Some(key) = first_to_exit(trace, origin.track) else { return };
        let task = self.intern(key, origin.source);
        if self.lane_of(task).is_none() {
            self.note_enters_guest(task);
            self.presume_running(task, origin.lane);
        }
    }
}

/// The task whose exit is the first thing that a track tells.
fn first_to_exit(trace: &Trace, track: usize) -> Option<TaskKey> {
    let track = &trace.tracks()[track];
    let mut interpreter = trace.interpreters(track.source)();
    let mut activities = Activities::new();
    track.reader().read_activities(&mut Batch::default(), interpreter.as_mut(), &mut activities);
    let all = activities.iter().map(|(_, activity)| activity);
    let mut happenings = all.filter(|activity| !matches!(activity, Activity::Describe(_)));
    match (happenings.next()?, happenings.next()?) {
        (&Activity::Running(key), Activity::GuestExit { .. }) => Some(key),
        _ => None,
    }
}
