//! Which activities may reach the machine out of time order, with the same facts as a result.
//!
//! While a task holds a lane, its entries, exits and calls touch only the two of them. So they can
//! wait for the lane's next other activity, unless another lane does something to that task first.
//! None of these activities adds a task. So tasks get the same ids in either order, and checkpoints
//! rely on that.

use std::slice;

use hvtrace_model::{Activity, Origin, RunState, TaskKey, TaskKind, Ticks, VirqTarget};

use super::Machine;
use crate::facts::{Exit, RoundTrip};
use crate::ids::CodeId;
use crate::merge::RunConsumer;
use crate::observer::Observer;
use crate::time::Moment;

/// A machine, and an observer for which [`Observer::needs_time_order`] is false.
pub struct Unordered<'a, O> {
    machine: &'a mut Machine,
    out: &'a mut O,
    /// Where this pass began: at the start of the trace, or at a checkpoint.
    earliest: Moment,
}

impl<'a, O> Unordered<'a, O> {
    pub fn new(machine: &'a mut Machine, out: &'a mut O) -> Self {
        Self { earliest: machine.now, machine, out }
    }
}

type Run<'a> = slice::Iter<'a, (Ticks, Activity)>;

impl Machine {
    /// Takes the calls at the start of `run`, of which a paravirtual guest makes dozens in a row.
    #[inline(never)]
    fn take_calls(&mut self, origin: &Origin, run: &mut Run<'_>, out: &mut impl Observer) {
        let Some(task) = self.cpus[origin.lane].holder() else { return };
        let mut now = self.now;
        let mut rest = run.as_slice();
        let calls = std::iter::from_fn(|| {
            let [(time, Activity::Call(code)), after @ ..] = rest else { return None };
            now = now.max(Moment::at(*time));
            rest = after;
            Some((now, CodeId::new(origin.source, *code)))
        });
        out.calls(origin.lane, task, calls);
        self.now = now;
        *run = rest.iter();
    }

    /// Just after an entry, takes the exits at the start of `run` that the next entry ends at once.
    /// Each leaves the machine as it found it, but for the time.
    #[inline(never)]
    fn take_round_trips(&mut self, origin: &Origin, run: &mut Run<'_>, out: &mut impl Observer) {
        let lane = origin.lane;
        let Some(task) = self.cpus[lane].holder() else { return };
        let is_plain =
            self.task(task).kind == TaskKind::Vcpu && self.virqs.pending(task).is_empty();
        if !is_plain || self.cpus[lane].is_in_gap() {
            return;
        }
        let mut now = self.now;
        let mut rest = run.as_slice();
        let trips = std::iter::from_fn(
            #[inline(always)]
            || {
                let [(left, Activity::GuestExit { reason, pc }), after @ ..] = rest else {
                    return None;
                };
                let (access, back, after) = match *after {
                    [(back, Activity::GuestEntry), ref after @ ..] => (None, back, after),
                    [
                        (time, Activity::ExitAccess { space, address, write }),
                        (back, Activity::GuestEntry),
                        ref after @ ..,
                    ] => (Some((space, address, write)), back.max(time), after),
                    _ => return None,
                };
                let entered = now;
                let start = now.max(Moment::at(*left));
                now = start.max(Moment::at(back));
                rest = after;
                let exit = Exit {
                    lane,
                    period: start.until(now),
                    reason: reason.map(|reason| CodeId::new(origin.source, reason)),
                    pc: *pc,
                    access,
                    handling: now - start,
                    finished: true,
                    selected: true,
                    ..Exit::default()
                };
                Some(RoundTrip { entered, exit })
            },
        );
        out.round_trips(lane, task, trips);
        self.now = now;
        self.cpus[lane].start_stretch(now);
        *run = rest.iter();
    }

    /// The state of the task with this key, if it holds a lane other than `lane`.
    #[inline]
    fn state_elsewhere(&self, lane: usize, key: TaskKey) -> Option<RunState> {
        if self.cpus[lane].holder().is_some_and(|own| self.task(own).key == Some(key)) {
            return None;
        }
        let id = self.find_on(lane, key).filter(|&id| self.lane_of(id).is_some())?;
        Some(self.states.of(id).logged())
    }
}

impl<O: Observer> RunConsumer for Unordered<'_, O> {
    #[inline]
    fn take(&mut self, origin: &Origin, time: Ticks, activity: &Activity) {
        self.machine.apply(origin, time, activity, self.out);
    }

    #[inline(never)]
    fn take_run(&mut self, origin: &Origin, since: Ticks, run: &[(Ticks, Activity)]) {
        let Self { machine, out, earliest } = self;
        let latest = machine.now;
        // Time may have stepped back to before this pass began.
        machine.now = Moment::at(since).max(*earliest);
        let mut run = run.iter();
        while let Some((time, activity)) = run.next() {
            machine.apply(origin, *time, activity, *out);
            match (activity, run.as_slice()) {
                (Activity::Call(_), [(_, Activity::Call(_)), ..]) => {
                    machine.take_calls(origin, &mut run, *out)
                }
                (Activity::GuestEntry, [(_, Activity::GuestExit { .. }), _, ..]) => {
                    machine.take_round_trips(origin, &mut run, *out)
                }
                _ => {}
            }
        }
        machine.now = machine.now.max(latest);
    }

    #[inline]
    fn may_defer(&self, origin: &Origin) -> bool {
        self.machine.cpus[origin.lane].holder().is_some()
    }

    #[inline]
    fn reaches_others(&self, origin: &Origin, activity: &Activity) -> bool {
        let machine = &*self.machine;
        if machine.cpus[origin.lane].writer().is_some() {
            return true;
        }
        match *activity {
            Activity::Running(task)
            | Activity::State { task, .. }
            | Activity::VirqInjected { target: VirqTarget::Task(task), .. } => {
                machine.state_elsewhere(origin.lane, task).is_some()
            }
            Activity::Wake(task) | Activity::WakeByInterrupt(task) => {
                machine.state_elsewhere(origin.lane, task).is_some_and(|it| it != RunState::Running)
            }
            Activity::VirqInjected { target: VirqTarget::Running, .. }
            | Activity::VirqTaken(_)
            | Activity::UserSpace(_)
            | Activity::Priority { .. }
            | Activity::IdleState(_)
            | Activity::SleptIn(_)
            | Activity::HaltWaited { .. }
            | Activity::HaltPolled { .. } => false,
            _ => !activity.is_local(),
        }
    }
}
