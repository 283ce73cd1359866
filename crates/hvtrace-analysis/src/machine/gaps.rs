//! Lost and masked events.
//!
//! A CPU whose records are missing could have woken or run any task. So a gap casts doubt on every
//! task but those that are seen to run elsewhere, and the doubt lasts until that task's next record.

use hvtrace_model::{Origin, RunState};

use super::{Machine, Observer};

impl Machine {
    /// Whether a gap in this source hides what the lane did. A device's lost accesses do not.
    fn hides_lane(&self, origin: &Origin) -> bool {
        let source = self.sources[origin.source];
        source.schedules || source.enters_guests || !self.cpus[origin.lane].physical
    }

    pub(super) fn gap_begin(&mut self, origin: &Origin, out: &mut impl Observer) {
        if !self.hides_lane(origin) {
            return;
        }
        self.forget_lane(origin.lane, out);
        self.cpus[origin.lane].gaps += 1;
        if self.sources[origin.source].schedules {
            self.blinding_gaps += 1;
            self.doubt_all_that_wait(out);
        }
    }

    pub(super) fn gap_end(&mut self, origin: &Origin, out: &mut impl Observer) {
        if !self.hides_lane(origin) || self.cpus[origin.lane].gaps == 0 {
            return;
        }
        self.forget_lane(origin.lane, out);
        self.cpus[origin.lane].gaps -= 1;
        if self.sources[origin.source].schedules {
            self.blinding_gaps = self.blinding_gaps.saturating_sub(1);
        }
    }

    fn forget_lane(&mut self, lane: usize, out: &mut impl Observer) {
        self.cut_stretch(lane, out);
        self.abandon_irqs(lane, out);
        if let Some(id) = self.current(lane) {
            self.abandon_work(id, out);
        }
        let cpu = &mut self.cpus[lane];
        (cpu.left, cpu.switching_since) = (None, None);
        if let Some(id) = cpu.task.take() {
            self.close_state(id, RunState::Unknown, None, out);
            self.enter_state(id, RunState::Unknown, None);
        }
    }

    fn doubt_all_that_wait(&mut self, out: &mut impl Observer) {
        let mut trusted = std::mem::take(&mut self.trusted);
        trusted.retain(|&id| {
            let task = self.task(id);
            if task.last_lane.is_some_and(|lane| self.cpus[lane].task == Some(id)) {
                return true;
            }
            if !task.ended {
                self.abandon_work(id, out);
                self.close_state(id, RunState::Unknown, None, out);
                self.enter_state(id, RunState::Unknown, None);
            }
            self.tasks[id.index()].listed = false;
            false
        });
        self.trusted = trusted;
    }
}
