//! Lost and masked events.
//!
//! A CPU whose records are missing could have woken or run any task of its system. So a gap casts
//! doubt on all of them but those that are seen to run elsewhere, and the doubt lasts until that
//! task's next record. Other systems are not touched: a guest's loss hides nothing of its host.

use hvtrace_model::{Origin, RunState, SystemId};

use super::{Cutoff, Machine};
use crate::ids::TaskId;
use crate::observer::Observer;

impl Machine {
    pub(super) fn gap_begin(&mut self, origin: &Origin, out: &mut impl Observer) {
        if !self.hides_lane(origin) {
            return self.forget_messages();
        }
        self.forget_lane(origin.lane, out);
        self.cpus[origin.lane].open_gap();
        let source = self.systems.source(origin.source);
        if source.can_schedule {
            self.systems.get_mut(source.system).open_gap();
            self.doubt_all_that_wait(source.system, out);
        }
    }

    pub(super) fn gap_end(&mut self, origin: &Origin, out: &mut impl Observer) {
        if !self.hides_lane(origin) || !self.cpus[origin.lane].is_in_gap() {
            return self.forget_messages();
        }
        self.forget_lane(origin.lane, out);
        self.cpus[origin.lane].close_gap();
        let source = self.systems.source(origin.source);
        self.systems.get_mut(source.system).close_gap(self.now, source.can_schedule);
    }

    /// Whether a gap in this source hides what the lane did. A device's lost accesses do not.
    fn hides_lane(&self, origin: &Origin) -> bool {
        let source = self.systems.source(origin.source);
        source.can_schedule || source.can_enter_guests || self.cpus[origin.lane].number().is_none()
    }

    /// The reply, and the next message with it, may be in the gap.
    fn forget_messages(&mut self) {
        self.messages.take_all();
    }

    fn forget_lane(&mut self, lane: usize, out: &mut impl Observer) {
        self.cut_stretch(lane, out);
        self.abandon_irqs(lane, out);
        if let Some(task) = self.current(lane) {
            self.abandon_work(task, Cutoff::MissingRecords, out);
        }
        if let Some(holder) = self.cpus[lane].forget() {
            self.make_unknown(holder, out);
        }
        self.forget_messages();
        // Any CPU may log the end of a request or of a throttle. A ring and a guest's CPU do not.
        if self.cpus[lane].number().is_some() && self.system_of_lane(lane).host().is_none() {
            self.forget_io();
            self.restraints.forget_open();
        }
    }

    fn doubt_all_that_wait(&mut self, system: SystemId, out: &mut impl Observer) {
        let waiting = self.states.take_trusted(|id, state| {
            let runs = state.last_lane().is_some_and(|lane| self.cpus[lane].holder() == Some(id));
            self.identities.task(id).system == system && !runs
        });
        for id in waiting {
            if !self.task(id).ended {
                self.abandon_work(id, Cutoff::MissingRecords, out);
                self.make_unknown(id, out);
            }
        }
    }

    fn make_unknown(&mut self, id: TaskId, out: &mut impl Observer) {
        self.cut_span(id, RunState::Unknown, out);
        self.enter_state(id, RunState::Unknown, None);
    }
}
