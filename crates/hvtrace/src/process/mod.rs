//! Processes as producers: named pools in shared memory, with a ring for each thread.
//!
//! ```
//! use hvtrace::process::{Options, PoolFile, Provider};
//!
//! hvtrace::events! {
//!     mod ev {
//!         groups { requests = 0 }
//!         events { requests: served(bytes: u32) => counter(value = bytes); }
//!     }
//! }
//!
//! static TRACE: Provider = Provider::new();
//!
//! let session = TRACE.start(Options::new("server", &[ev::SCHEMA]))?;
//! hvtrace::trace!(TRACE, ev::served(512));
//!
//! // Usually in another process, such as `hvtrace record`:
//! let file = PoolFile::open_read_only(session.path().unwrap())?;
//! let mut buffer = vec![0; file.reader().piece_bytes()];
//! let piece = file.reader().oldest(0).unwrap().read(hvtrace::Take::All, &mut buffer).unwrap();
//! assert_eq!(piece.events, 1);
//! # Ok::<(), std::io::Error>(())
//! ```

mod clock;
mod file;
mod options;
mod provider;
mod sys;
mod threads;

pub use clock::{DefaultClock, Monotonic, read_clock};
pub use file::{PoolFile, directory, list};
pub use options::Options;
pub use provider::{Provider, Session};
