//! Which activities may reach the machine out of time order, with the same facts as a result.
//!
//! While a task holds a lane, its entries, exits and calls touch only the two of them. So they can
//! wait for the lane's next other activity, unless another lane does something to that task first.

use std::slice;

use hvtrace_model::{Activity, Origin, RunState, TaskKey, TaskKind, Ticks, VirqTarget};

use super::{CodeId, Exit, Machine, Observer, RoundTrip, Task};
use crate::merge::RunConsumer;

/// A machine, and an observer for which [`Observer::needs_time_order`] is false.
pub struct Unordered<'a, O>(pub &'a mut Machine, pub &'a mut O);

impl Machine {
    /// Takes the calls at the start of `run`, of which a paravirtual guest makes dozens in a row.
    #[inline(never)]
    fn take_calls(
        &mut self,
        origin: &Origin,
        run: &mut slice::Iter<'_, (Ticks, Activity)>,
        out: &mut impl Observer,
    ) {
        let Some(task) = self.cpus[origin.lane].task else { return };
        let (mut now, mut rest) = (self.now, run.as_slice());
        let calls = std::iter::from_fn(|| {
            let [(time, Activity::Call(code)), after @ ..] = rest else { return None };
            (now, rest) = (now.max(*time), after);
            Some((now, CodeId::new(origin.source, *code)))
        });
        out.calls(origin.lane, task, calls);
        (self.now, *run) = (now, rest.iter());
    }

    /// Just after an entry, takes the exits at the start of `run` that the next entry ends at once.
    /// Each leaves the machine as it found it, but for the time.
    #[inline(never)]
    fn take_round_trips(
        &mut self,
        origin: &Origin,
        run: &mut slice::Iter<'_, (Ticks, Activity)>,
        out: &mut impl Observer,
    ) {
        let (lane, cpu) = (origin.lane, &self.cpus[origin.lane]);
        let is_plain = |task: &Task| task.kind == TaskKind::Vcpu && task.pending_virqs.is_empty();
        let Some(task) = cpu.task.filter(|&id| cpu.gaps == 0 && is_plain(self.task(id))) else {
            return;
        };
        let (mut now, mut rest) = (self.now, run.as_slice());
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
                let (entered, start) = (now, now.max(*left));
                (now, rest) = (start.max(back), after);
                let exit = Exit {
                    lane,
                    start,
                    end: now,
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
        (self.now, self.cpus[lane].since, *run) = (now, now, rest.iter());
    }
}

impl<O: Observer> RunConsumer for Unordered<'_, O> {
    #[inline]
    fn take(&mut self, origin: &Origin, time: Ticks, activity: &Activity) {
        self.0.apply(origin, time, activity, self.1);
    }

    #[inline(never)]
    fn take_run(&mut self, origin: &Origin, since: Ticks, run: &[(Ticks, Activity)]) {
        let Self(machine, out) = self;
        // Time may have stepped back to before the first event.
        let now = std::mem::replace(&mut machine.now, since.max(machine.start));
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
        machine.now = machine.now.max(now);
    }

    #[inline]
    fn may_defer(&self, origin: &Origin) -> bool {
        self.0.cpus[origin.lane].task.is_some()
    }

    #[inline]
    fn reaches_others(&self, origin: &Origin, activity: &Activity) -> bool {
        let (machine, cpu) = (&*self.0, &self.0.cpus[origin.lane]);
        // The state of the task, if it holds some other lane.
        let elsewhere = |key: TaskKey| {
            if cpu.task.is_some_and(|own| machine.task(own).key == Some(key)) {
                return None;
            }
            let id = machine.find(key).filter(|&id| machine.lane_of(id).is_some())?;
            Some(machine.task(id).state)
        };
        cpu.writer.is_some()
            || match *activity {
                Activity::Running(task)
                | Activity::State { task, .. }
                | Activity::VirqInjected { target: VirqTarget::Task(task), .. } => {
                    elsewhere(task).is_some()
                }
                Activity::Wake(task) => {
                    elsewhere(task).is_some_and(|state| state != RunState::Running)
                }
                Activity::VirqInjected { target: VirqTarget::Running, .. }
                | Activity::VirqTaken(_)
                | Activity::UserSpace(_)
                | Activity::Priority { .. }
                | Activity::HaltWaited { .. }
                | Activity::HaltPolled { .. } => false,
                _ => !activity.is_local(),
            }
    }
}
