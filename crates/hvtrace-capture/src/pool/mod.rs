//! Pools as a live source: those of processes, and those inside a file such as a machine's RAM.
//!
//! | Files | Job |
//! |---|---|
//! | `source`, `drain` | The live source, and its thread |
//! | `stream` | The same for a pool that a board sends |
//! | `processes`, `watch`, `launch`, `in_file` | Finding pools |
//! | `attached`, `tracks`, `mask_history` | One pool while it is recorded |
//! | `access`, `shield` | Reading a pool that its owner may change or truncate |

mod access;
mod attached;
mod drain;
mod error;
pub(crate) mod in_file;
mod launch;
mod mask_history;
mod processes;
mod shield;
mod source;
#[cfg(feature = "full")]
mod stream;
mod tracks;
mod watch;

pub use access::PoolAccess;
pub use error::PoolError;
pub use launch::Launch;
pub use processes::remove_stale;
pub use source::Pools;
#[cfg(feature = "full")]
pub use stream::Stream;
