//! `vm-superio`: a legacy device's interrupt.

use vm_superio::Trigger;

use crate::{Device, Level};

/// Logs a pulse on `line` whenever `inner` is triggered.
#[derive(Debug)]
pub struct TracedTrigger<T> {
    /// What raises the interrupt.
    pub inner: T,
    /// Whose interrupt it is.
    pub device: Device,
    /// Its number, which a trigger does not know.
    pub line: u32,
}

impl<T: Trigger> Trigger for TracedTrigger<T> {
    type E = T::E;

    fn trigger(&self) -> Result<(), T::E> {
        // First, so that nothing which the interrupt causes can be logged before it.
        self.device.irq(self.line, Level::Pulse);
        self.inner.trigger()
    }
}
