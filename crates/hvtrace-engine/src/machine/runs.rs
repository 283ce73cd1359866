//! Takes a run of one lane's activities, and the commonest series in it at once.

use hvtrace_model::{Activity, Origin, TaskKind, Ticks, Topic};

use super::Machine;
use crate::facts::{Exit, RoundTrip};
use crate::ids::{CodeId, TaskId};
use crate::merge::{Run, may_be_kick};
use crate::observer::Observer;
use crate::time::Moment;
use crate::warming::warm_all;

/// How far on in a run its activities are warmed: about two turns of a vCPU on its CPU.
const ACTIVITIES_AHEAD: usize = 32;

type Rest<'a> = &'a [(Ticks, Activity)];

impl Machine {
    /// Takes activities that may be earlier than those that other lanes have had.
    #[inline(never)]
    pub(crate) fn take_run(&mut self, run: Run<'_>, out: &mut impl Observer) {
        let latest = self.now;
        self.now = Moment::at(run.since);
        let mut rest = run.activities;
        while let [(time, activity), after @ ..] = rest {
            let left = match (activity, after) {
                (Activity::Call(_), [(_, Activity::Call(_)), ..]) => {
                    self.take_calls(run.origin, rest, out)
                }
                (Activity::GuestExit { .. }, [_, ..]) => {
                    self.take_round_trips(run.origin, rest, out)
                }
                _ => rest,
            };
            if left.len() < rest.len() {
                rest = left;
            } else {
                self.apply(run.origin, *time, activity, out);
                rest = after;
            }
        }
        self.now = self.now.max(latest);
    }

    /// Takes the calls at the start of `rest`, of which a paravirtual guest makes dozens in a row.
    #[inline(never)]
    fn take_calls<'a>(
        &mut self,
        origin: &Origin,
        mut rest: Rest<'a>,
        out: &mut impl Observer,
    ) -> Rest<'a> {
        let Some(task) = self.current(origin.lane) else { return rest };
        let mut now = self.now;
        let calls = std::iter::from_fn(|| {
            let [(time, Activity::Call(code)), after @ ..] = rest else { return None };
            now = now.max(Moment::at(*time));
            rest = after;
            Some((now, CodeId::new(origin.source, *code)))
        });
        out.calls(origin.lane, task, calls);
        self.now = now;
        rest
    }

    /// Takes the exits at the start of `rest` that the next entry ends at once. Each leaves the
    /// machine as it found it, but for the time.
    #[inline(never)]
    fn take_round_trips<'a>(
        &mut self,
        origin: &Origin,
        rest: Rest<'a>,
        out: &mut impl Observer,
    ) -> Rest<'a> {
        let lane = origin.lane;
        let Some(task) = self.vcpu_in_guest(lane) else { return rest };
        let wants_delays = out.wants_delays();
        if wants_delays && !self.system_of(task).records(Topic::Scheduling) {
            return rest;
        }
        // In a long run, what comes after them is not in the cache.
        warm_all(rest.get(ACTIVITIES_AHEAD..).unwrap_or_default());
        let mut trips = RoundTrips {
            machine: self,
            lane,
            task,
            source: origin.source,
            wants_delays,
            entered: self.cpus[lane].stretch_start(),
            now: self.now,
            latest_start: self.exits.latest_start(task),
            rest,
        };
        out.round_trips(&mut trips);
        if !wants_delays {
            trips.by_ref().for_each(|trip| trip.tell(task, out));
        }
        let RoundTrips { entered, now, latest_start, rest: left, .. } = trips;
        let left = &rest[rest.len() - left.len()..];
        self.now = now;
        self.cpus[lane].start_stretch(entered);
        self.exits.note_latest_start(task, latest_start);
        left
    }

    /// The vCPU that runs its guest on `lane`, if its next exit and entry will do nothing special.
    #[inline]
    pub(super) fn vcpu_in_guest(&self, lane: usize) -> Option<TaskId> {
        let cpu = &self.cpus[lane];
        let task = cpu.holder()?;
        let is_plain = self.task(task).kind == TaskKind::Vcpu
            && self.exits.is_plainly_in_guest(task)
            && self.virqs.pending(task).is_empty()
            && self.open_irq(lane).is_none()
            && cpu.departure().is_none()
            && cpu.switching_since().is_none()
            && !cpu.is_in_gap();
        is_plain.then_some(task)
    }
}

/// A vCPU's selected exits that follow one another with nothing else between. Where delays are
/// wanted, each stands for a delay of kind `LongExit` that has no proviso.
pub struct RoundTrips<'a> {
    machine: &'a Machine,
    lane: usize,
    task: TaskId,
    source: usize,
    wants_delays: bool,
    entered: Moment,
    now: Moment,
    latest_start: Moment,
    rest: Rest<'a>,
}

impl<'a> RoundTrips<'a> {
    /// It has not applied any of them.
    #[inline]
    pub fn machine(&self) -> &'a Machine {
        self.machine
    }

    /// Where they happen.
    #[inline]
    pub fn lane(&self) -> usize {
        self.lane
    }

    /// Whose they are.
    #[inline]
    pub fn task(&self) -> TaskId {
        self.task
    }

    /// When the next one begins: where the last one that was taken ends.
    #[inline]
    pub fn entered(&self) -> Moment {
        self.entered
    }

    /// Takes the next one, if there is one and it `is_wanted`.
    #[inline(always)]
    pub fn next_if(&mut self, is_wanted: impl FnOnce(&Exit) -> bool) -> Option<RoundTrip> {
        let [(left, Activity::GuestExit { reason, pc }), after @ ..] = self.rest else {
            return None;
        };
        let (access, back, after) = match *after {
            [(back, Activity::GuestEntry), ref after @ ..] => (None, back, after),
            [
                (time, Activity::ExitAccess { space, address, write }),
                (back, Activity::GuestEntry),
                ref after @ ..,
            ] if !(self.wants_delays && may_be_kick(space, write)) => {
                (Some((space, address, write)), back.max(time), after)
            }
            _ => return None,
        };
        let start = self.now.max(Moment::at(*left));
        let end = start.max(Moment::at(back));
        let exit = Exit {
            lane: self.lane,
            period: start.until(end),
            reason: reason.map(|reason| CodeId::new(self.source, reason)),
            pc: *pc,
            access,
            handling: end - start,
            finished: true,
            selected: true,
            ..Exit::default()
        };
        let may_be_rest = self.wants_delays && self.machine.codes.is_halt(exit.reason);
        if may_be_rest || !is_wanted(&exit) {
            return None;
        }
        let entered = self.entered;
        self.entered = end;
        self.now = end;
        self.latest_start = start;
        self.rest = after;
        Some(RoundTrip { entered, exit })
    }
}

impl Iterator for RoundTrips<'_> {
    type Item = RoundTrip;

    #[inline(always)]
    fn next(&mut self) -> Option<RoundTrip> {
        self.next_if(|_| true)
    }
}
