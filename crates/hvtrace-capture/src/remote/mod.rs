//! Capture from another machine: an [`Agent`] runs on the target, and a [`Client`] asks it.
//!
//! The agent's recorder writes the bytes of a `.hvt` file into its buffers, where they stay until
//! the client has acknowledged them. So a slow link loses events only where they are counted, and
//! a link that is cut and comes back loses none that were on their way.

mod address;
mod agent;
mod client;
mod directory;
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing;
mod job;
mod key;
mod link;
mod listen;
mod protocol;
mod session;
mod spool;
mod wire;

pub use address::{Address, DEFAULT_PORT, SerialPort};
pub use agent::{Agent, AgentOptions};
pub use client::{Client, Transfer, Wish};
pub use directory::Directory;
pub use key::Key;
pub use listen::Channel;

/// How long either side bears a silent link, unless it is told otherwise.
pub const DEFAULT_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(10);
