//! Which activities may reach the machine out of time order, with the same facts as a result.
//!
//! While a task holds a lane, its entries, exits and calls touch only the two of them. So they can
//! wait for the lane's next other activity, unless another lane does something to that task first.
//! So can switches and wake-ups among the lane's own tasks: those that ran there last.
//! None of these activities adds a task. So tasks get the same ids in either order, and checkpoints
//! rely on that.
//!
//! A delay is explained from what all lanes did until then. So where delays are wanted, only round
//! trips and calls wait: they do not change who holds a CPU, and their only delays are the exits
//! themselves.

use hvtrace_model::{
    Activity, CodeClass, Origin, RequestStep, RunState, TaskKey, TaskKind, Topic, VirqTarget,
};

use super::Machine;
use crate::facts::{Delay, DelayKind};
use crate::ids::{CodeId, TaskId};
use crate::merge::{Deferrable, Outlook, Reach};

/// Follows one lane through activities that the machine has not had yet.
pub(crate) struct LaneOutlook<'a> {
    machine: &'a Machine,
    origin: Origin,
    deferrable: Deferrable,
    /// Who is sure to hold the lane after those that were admitted.
    holder: Option<TaskId>,
}

impl Outlook for LaneOutlook<'_> {
    #[inline]
    fn admits_run(&self, first: &Activity) -> bool {
        let Self { machine, origin, deferrable, .. } = *self;
        match deferrable {
            Deferrable::Local => self.has_steady_holder(),
            Deferrable::RoundTrips if matches!(first, Activity::Call(_)) => self.holder.is_some(),
            // A guest's delay is explained from its vCPU's exits too.
            Deferrable::RoundTrips => {
                self.has_steady_holder()
                    && machine.vcpu_in_guest(origin.lane).is_some()
                    && machine.system_of_lane(origin.lane).records(Topic::Scheduling)
                    && machine.guest_lanes.is_empty()
            }
        }
    }

    #[inline]
    fn admit(&mut self, activity: &Activity) -> bool {
        if self.deferrable != Deferrable::Local || !self.machine.schedules_alone(&self.origin) {
            return false;
        }
        match *activity {
            Activity::Running(task) | Activity::State { task, to: RunState::Running, .. } => {
                self.holder = self.own_task(task);
                self.holder.is_some()
            }
            Activity::State { task, .. } => {
                let task = self.own_task(task);
                self.holder = self.holder.filter(|&holder| Some(holder) != task);
                task.is_some()
            }
            Activity::Wake(task)
            | Activity::WakeByInterrupt(task)
            | Activity::Priority { task, .. } => self.own_task(task).is_some(),
            Activity::VirqInjected { target, .. } | Activity::VirqPosted { target, .. } => {
                self.has_steady_holder() && self.is_holder(target)
            }
            _ => is_holders_own(activity) && self.has_steady_holder(),
        }
    }
}

impl LaneOutlook<'_> {
    /// Whether the lane has a holder whose entries and exits no other lane looks at. An entry would
    /// make a thread a vCPU, to which others can send interrupts. And others look at the exit of a
    /// vCPU that stops, to see whether their VM does.
    #[inline]
    fn has_steady_holder(&self) -> bool {
        let Self { machine, origin, .. } = *self;
        self.holder.is_some_and(|holder| {
            let may_become_vcpu = machine.task(holder).kind == TaskKind::Thread
                && machine.systems.source(origin.source).can_enter_guests;
            !may_become_vcpu && !machine.stopping.contains(&holder)
        })
    }

    /// The living task with this key, if it ran on this lane last.
    #[inline]
    fn own_task(&self, key: TaskKey) -> Option<TaskId> {
        let Self { machine, origin, .. } = *self;
        let task = match key {
            TaskKey::Idle => machine.cpus[origin.lane].idle_task()?,
            _ => machine.find_on(origin.lane, key)?,
        };
        (machine.last_lane(task) == Some(origin.lane) && !machine.task(task).ended).then_some(task)
    }

    #[inline]
    fn is_holder(&self, target: VirqTarget) -> bool {
        self.holder.is_some_and(|holder| match target {
            VirqTarget::Running => true,
            VirqTarget::Task(key) => self.own_task(key) == Some(holder),
            VirqTarget::InOwnVm(address) => self.machine.identities.has_address(holder, address),
            VirqTarget::InAnyVm(_) | VirqTarget::AnyInOwnVm => false,
        })
    }
}

/// Whether it is no part of a run, but concerns only its lane and the task that holds that.
#[inline]
fn is_holders_own(activity: &Activity) -> bool {
    matches!(
        activity,
        Activity::VirqTaken(_)
            | Activity::UserSpace(_)
            | Activity::HaltWaited { .. }
            | Activity::HaltPolled { .. }
            | Activity::IdleState(_)
            | Activity::TimerSet { .. }
            | Activity::TimerFired { .. }
    )
}

impl Machine {
    /// What the lane of `origin` may defer, as things stand.
    #[inline]
    pub(crate) fn outlook(&self, origin: Origin, deferrable: Deferrable) -> LaneOutlook<'_> {
        LaneOutlook { machine: self, origin, deferrable, holder: self.cpus[origin.lane].holder() }
    }

    /// Whether a switch on a lane looks at nothing but that lane and the tasks that it names. Where
    /// tasks pass messages, their switches are what keeps a sending before its receiving.
    #[inline]
    fn schedules_alone(&self, origin: &Origin) -> bool {
        let cpu = &self.cpus[origin.lane];
        self.system_of_lane(origin.lane).shows_states()
            && !self.systems.source(origin.source).can_pass_messages
            && cpu.holder().is_none_or(|holder| self.task(holder).key.is_some())
            && cpu.writer().is_none()
            && self.stopping.is_empty()
            && self.restraints.is_empty()
            && self.guest_lanes.is_empty()
    }

    /// The lanes whose deferred activities must come before `activity`. Only on those may it change
    /// what an [outlook](Machine::outlook) has said.
    #[inline]
    pub(crate) fn reach(&self, origin: &Origin, activity: &Activity) -> Reach {
        let lane = origin.lane;
        if self.cpus[lane].writer().is_some() {
            return Reach::Everyone;
        }
        let code = |code| CodeId::new(origin.source, code);
        match *activity {
            Activity::Running(task) | Activity::State { task, .. } => {
                self.reach_work_of(self.other_than_holder(lane, task))
            }
            Activity::Wake(task) | Activity::WakeByInterrupt(task) => {
                let task = self.other_than_holder(lane, task);
                // Waking one that runs ends no span, and so leaves its exits alone.
                match task.map(|task| self.states.of(task).logged()) {
                    Some(RunState::Running) => self.reach_state_of(task),
                    _ => self.reach_work_of(task),
                }
            }
            Activity::Priority { task, .. } => {
                self.reach_state_of(self.other_than_holder(lane, task))
            }
            Activity::SleptIn(_) => {
                self.reach_state_of(self.cpus[lane].departure().map(|departure| departure.task))
            }
            Activity::VirqInjected { target, .. } | Activity::VirqPosted { target, .. } => self
                .reach_work_of(match target {
                    VirqTarget::Task(task) => self.other_than_holder(lane, task),
                    _ => self.addressee(lane, target),
                }),
            Activity::Request { device, position, step: RequestStep::Completed } => {
                self.reach_work_of(self.io.owner_of_request(code(device), position))
            }
            Activity::Request { .. } => Reach::Nobody,
            Activity::ExitDetail(detail) => match self.class(Some(code(detail))) {
                Some(CodeClass::PowerOff | CodeClass::Fatal) => Reach::Everyone,
                _ => Reach::Nobody,
            },
            // The first shows that halts are timed, which decides whether any halt is a delay.
            Activity::HaltWaited { .. } | Activity::HaltPolled { .. }
                if !self.system_of_lane(lane).shows_halt_ends() =>
            {
                Reach::Everyone
            }
            _ if activity.is_local() || is_holders_own(activity) => Reach::Nobody,
            _ => Reach::Everyone,
        }
    }

    /// The lanes whose exits can be part of the explanation of `delay`, beside its task's own.
    #[inline]
    pub(crate) fn reach_of_delay(&self, delay: &Delay) -> Reach {
        match delay.kind {
            DelayKind::LongExit => Reach::Nobody,
            kind if kind.is_wait_for_cpu() => delay.lane.map_or(Reach::Nobody, Reach::Lane),
            _ => Reach::Everyone,
        }
    }

    /// For an activity that reads or changes a task's exits, calls or interrupts.
    #[inline]
    fn reach_work_of(&self, task: Option<TaskId>) -> Reach {
        task.and_then(|task| self.lane_of(task)).map_or(self.reach_state_of(task), Reach::Lane)
    }

    /// For one that reads or changes only its run state or its priority.
    #[inline]
    fn reach_state_of(&self, task: Option<TaskId>) -> Reach {
        task.and_then(|task| self.last_lane(task)).map_or(Reach::Nobody, Reach::SchedulerOf)
    }

    /// The task with this key, unless it holds `lane`.
    #[inline]
    fn other_than_holder(&self, lane: usize, key: TaskKey) -> Option<TaskId> {
        if self.cpus[lane].holder().is_some_and(|own| self.task(own).key == Some(key)) {
            return None;
        }
        self.find_on(lane, key)
    }
}
