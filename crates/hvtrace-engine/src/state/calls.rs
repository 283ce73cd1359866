//! The calls that each task is in.

use serde::{Deserialize, Serialize};

use super::MOST_OPEN;
use crate::facts::Call;
use crate::ids::{PerTask, TaskId};
use crate::time::Duration;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Calls {
    /// Innermost last.
    open: PerTask<Vec<Call>>,
}

impl Calls {
    /// Returns the call that had to make room.
    #[inline]
    pub fn begin(&mut self, call: Call) -> Option<Call> {
        let open = self.open.entry(call.task);
        let oldest = (open.len() == MOST_OPEN).then(|| open.remove(0));
        open.push(call);
        oldest
    }

    /// Takes the task's innermost call.
    #[inline]
    pub fn pop(&mut self, task: TaskId) -> Option<Call> {
        self.open.entry(task).pop()
    }

    /// The task has spent `time` off any CPU, inside all of its open calls.
    #[inline]
    pub fn add_time_off_cpu(&mut self, task: TaskId, time: Duration) {
        if self.open.get(task).is_some() {
            self.open[task].iter_mut().for_each(|call| call.off_cpu += time);
        }
    }

    /// Gives an anonymous task's calls to the task that it turned out to be.
    pub fn hand_over(&mut self, from: TaskId, to: TaskId) {
        *self.open.entry(to) = std::mem::take(self.open.entry(from));
    }
}
