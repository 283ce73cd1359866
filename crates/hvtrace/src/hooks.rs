//! What a ring's writer asks of the process around it. A writer on bare metal asks nothing.

use crate::Region;

/// Functions for a writer's slow path. They may run inside a signal handler.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Hooks {
    /// Gives a chunk its memory before its first use, and returns whether there was any.
    pub give_memory: Option<fn(Region<'_>) -> bool>,
    /// Asked when [`crate::Policy::Wait`] reaches its limit: whether to wait that long again.
    /// Its argument is `pool`.
    pub keeps_waiting: Option<fn(usize) -> bool>,
    /// Which of the process's pools this is.
    pub pool: usize,
}
