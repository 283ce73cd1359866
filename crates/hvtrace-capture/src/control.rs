//! How the caller of a recording steers it.

/// What the caller wants of a recording or a transfer. It is asked several times a second.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// Carry on.
    Continue,
    /// Stop recording, and take all that was recorded.
    Stop,
    /// The same because of a signal, which a recorded command has probably got too.
    Interrupt,
    /// Stop, and do not wait for what an agent still has to send.
    Abort,
}
