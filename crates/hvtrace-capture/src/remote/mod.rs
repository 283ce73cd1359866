//! Capture from another machine: an [`Agent`] runs on the target, and a [`Client`] asks it.
//!
//! The agent's recorder writes the bytes of a `.hvt` file into its buffers, where they stay until
//! the client has acknowledged them. So a slow link loses events only where they are counted, and
//! a link that is cut and comes back loses none that were on their way.
//!
//! ```text
//! client ── dial ──┐                              ┌── channel, listener ── agent
//!                  └─ link (messages, encryption) ┴── session ── service ── job ── outbox
//!                     wire (frames)
//! ```

mod address;
mod agent;
mod channel;
mod client;
mod dial;
mod directory;
mod error;
#[cfg(fuzzing)]
#[doc(hidden)]
pub mod fuzzing;
mod job;
mod key;
mod link;
mod listener;
mod outbox;
mod owner;
mod places;
mod protocol;
mod service;
mod session;
mod vsock;
mod wire;

pub use address::{Address, DEFAULT_PORT, SerialPort};
pub use agent::Agent;
pub use channel::Channel;
pub use client::{Client, Transfer};
pub use dial::Trust;
pub use directory::Directory;
pub use error::{Fault, RemoteError, ResumeError};
pub use key::Key;
pub use protocol::DEFAULT_TIMEOUT;
pub use service::AgentOptions;
