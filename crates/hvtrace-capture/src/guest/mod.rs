//! Takes the recordings of guests' agents into their host's.
//!
//! ```text
//! agent ══ connection ── inspection ── queue ── intake ── Capture
//!          (the guest's own threads)            (a drain)
//! ```
//!
//! A guest is not trusted, and is told nothing but what to record. Its threads are never waited
//! for beyond its timeout. If it dies or breaks a limit, its part ends with a warning, and the
//! rest of the recording goes on.

mod connection;
mod error;
mod inspection;
mod intake;
mod placement;
mod source;

pub use error::GuestError;
pub use source::Guests;
