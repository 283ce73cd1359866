//! Cuts each lane's time into stretches, and says what each one was.

use hvtrace_model::{TaskKind, Topic};

use super::Machine;
use crate::facts::{Phase, Stretch, Usage};
use crate::observer::{Fact, Observer};
use crate::state::exits::{Entries, Side};
use crate::time::Moment;

impl Machine {
    /// The stretch that a lane is in, up to now. It may be empty, and later records may deny it.
    pub fn open_stretch(&self, lane: usize) -> Stretch {
        self.stretch_until(lane, self.now, self.phase(lane))
    }

    /// What the open stretch has been, if the record that ends it agrees with those before.
    #[inline]
    pub(super) fn phase(&self, lane: usize) -> Phase {
        let cpu = &self.cpus[lane];
        let Some(holder) = cpu.holder() else {
            return if cpu.departure().is_some() { Phase::Switching } else { Phase::Unknown };
        };
        let task = self.task(holder);
        match self.exits.side(holder) {
            // An interrupt can be logged before the exit that it causes.
            Side::Guest if task.kind == TaskKind::Vcpu && self.open_irq(lane).is_some() => {
                Phase::Handling
            }
            Side::Guest => Phase::Own,
            // It may have gone back into its guest at any moment.
            Side::Hypervisor | Side::Vmm if self.exits.entries(holder) == Entries::Missing => {
                Phase::Unknown
            }
            Side::Hypervisor => Phase::Handling,
            Side::Vmm => Phase::UserSpace,
            Side::Unknown if self.exits.has_entries(holder) => Phase::Handling,
            // An anonymous task may be the idle task.
            Side::Unknown if task.key.is_none() => Phase::Unknown,
            Side::Unknown => Phase::Own,
        }
    }

    /// Ends the open stretch now, as `phase`.
    #[inline]
    pub(super) fn close_stretch(&mut self, lane: usize, phase: Phase, out: &mut impl Observer) {
        self.close_stretch_at(lane, self.now, phase, out);
    }

    #[inline(always)]
    pub(super) fn close_stretch_at(
        &mut self,
        lane: usize,
        end: Moment,
        phase: Phase,
        out: &mut impl Observer,
    ) {
        if self.cpus[lane].stretch_start() == end {
            return;
        }
        let stretch = self.stretch_until(lane, end, phase);
        self.cpus[lane].start_stretch(end);
        if let Some(task) = stretch.task {
            self.exits.charge(task, stretch.phase, stretch.period.length());
        }
        out.observe(Fact::Stretch(&stretch));
    }

    /// Ends the open stretch with no record to confirm it.
    pub(super) fn cut_stretch(&mut self, lane: usize, out: &mut impl Observer) {
        let phase = match self.cpus[lane].holder() {
            None => Phase::Unknown,
            Some(task) if self.exits.side(task) != Side::Unknown => self.phase(lane),
            Some(task) if !self.exits.has_entries(task) => self.phase(lane),
            // It ran when the recording began, and has not exited once since.
            Some(task)
                if self.states.of(task).is_presumed()
                    && self.system_of_lane(lane).declares(Topic::Exits) =>
            {
                Phase::Own
            }
            Some(_) => Phase::Unknown,
        };
        self.close_stretch(lane, phase, out);
    }

    #[inline(always)]
    fn stretch_until(&self, lane: usize, end: Moment, phase: Phase) -> Stretch {
        let cpu = &self.cpus[lane];
        let phase = if cpu.is_in_gap() {
            Phase::Unknown
        } else if cpu.switching_since().is_some() {
            Phase::Switching
        } else {
            phase
        };
        let task = cpu.holder();
        let kind = task.map_or(TaskKind::Hypervisor, |task| self.task(task).kind);
        Stretch {
            lane,
            period: cpu.stretch_start().until(end),
            task,
            phase,
            usage: Usage::of(phase, kind),
            reason: task.and_then(|task| self.exits.reason(task)),
        }
    }
}
