//! Lost and masked events.
//!
//! A CPU whose records are missing could have woken or run any task. So a gap casts doubt on every
//! task but those that are seen to run elsewhere, and the doubt lasts until that task's next record.

use std::collections::BTreeSet;

use hvtrace_model::{Origin, RunState};

use super::{Machine, Observer, Task, TaskId};

/// A task is trusted if it gets a CPU this many times for each contradiction.
const TRUSTED_ARRIVALS: u64 = 16;

impl Machine {
    /// The tasks that seem also to run on CPUs that are not traced: those whose records are often
    /// missing, and those of the same VM that are seen too rarely to tell. What looks like one long
    /// wait of theirs may be two short ones, with work between them.
    pub fn unseen_tasks(&self) -> BTreeSet<TaskId> {
        let is_unseen = |task: &Task| task.contradictions * TRUSTED_ARRIVALS > task.arrivals;
        let group = |id| self.group(id).map(|group| group.id);
        let groups: BTreeSet<_> = self
            .tasks()
            .filter(|(_, task)| is_unseen(task))
            .filter_map(|(id, _)| group(id))
            .collect();
        let suspects = self.tasks().filter(|&(id, task)| {
            is_unseen(task)
                || (task.arrivals < TRUSTED_ARRIVALS
                    && group(id).is_some_and(|it| groups.contains(&it)))
        });
        suspects.map(|(id, _)| id).collect()
    }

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
        self.last_gap = self.now;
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
