//! Facts about what held a task back, besides its run state.

use hvtrace_model::ConditionKind;
use serde::{Deserialize, Serialize};

use crate::ids::{CodeId, ControlGroupId, TaskId};
use crate::time::Period;

/// Time that one task spent in one condition. A task's spans of one kind never overlap, but for
/// those of requests to a disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
#[derive(Serialize, Deserialize)]
pub struct ConditionSpan {
    pub task: TaskId,
    pub kind: ConditionKind,
    pub period: Period,
    pub grounds: Grounds,
}

/// What is known of where a condition came from.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Grounds {
    /// The signal, the disk, or the source's own name for the condition.
    pub detail: Option<CodeId>,
    /// The control group that holds the limit, or that was frozen.
    pub control_group: Option<ControlGroupId>,
    /// Who imposed it.
    pub by: Option<TaskId>,
    /// How it is known.
    pub evidence: Evidence,
}

/// How a condition is known. All but the first are inferences.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub enum Evidence {
    /// An event said so.
    #[default]
    Measured,
    /// The task was runnable, and its CPU went idle.
    GaveWayToIdle,
    /// A real-time task was runnable, and its CPU went to an ordinary one, or idle.
    RealTimeGaveWay,
    /// Long waits kept ending at the same point of a quota's period.
    Rhythm,
    /// A long wait ended at this point of a quota's period. That proves nothing yet: once the trace
    /// has ended, [`crate::Machine::confirm`] says whether others did too.
    Suspected(QuotaPhase),
    /// A signal sent the vCPU to its VMM, where it then slept for long.
    SleptAfterSignal,
}

/// A point in a quota's period, to the nearest of [`QuotaPhase::STEPS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct QuotaPhase(pub(crate) u8);

impl QuotaPhase {
    /// A step is about a millisecond of the usual period.
    pub(crate) const STEPS: u8 = 100;

    /// Whether they are at most a step apart.
    pub(crate) fn is_near(self, other: Self) -> bool {
        let distance = self.0.abs_diff(other.0);
        distance.min(Self::STEPS - distance) <= 1
    }
}
