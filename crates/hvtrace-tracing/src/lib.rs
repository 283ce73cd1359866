//! Puts a program's [`tracing`](https://docs.rs/tracing) spans and events on hvtrace's timeline,
//! beside its devices' events and the host's.
//!
//! ```
//! use tracing_subscriber::{filter::LevelFilter, prelude::*};
//!
//! let (layer, _session) = hvtrace_tracing::start("my-vmm")?;
//! tracing_subscriber::registry().with(layer.gate(LevelFilter::OFF)).init();
//!
//! let _request = tracing::info_span!("read", sector = 8).entered();
//! tracing::warn!(retries = 2, "the disk is slow");
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! `hvtrace record --kvm -o host.hvt -- my-vmm` then records both. To log into a pool that the
//! program has already, add [`SCHEMA`] to it and use [`Layer::new`].

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod entered;
mod events;
mod layer;
mod text;

use std::io;

use hvtrace::process::{Options, Provider, Session};

pub use layer::Layer;

/// The events that a [`Layer`] logs, for the schema of its pool. They have the ids 3,136 to 3,199
/// and the groups 52 to 54, and need chunks of 4 KiB or more.
pub const SCHEMA: &str = events::ev::SCHEMA;

/// Starts a pool called `name` for `hvtrace record` to read, and gives the layer that logs to it
/// until the session is dropped. The `HVTRACE_` variables of [`Options`] apply.
///
/// # Errors
/// As for [`Provider::start`].
pub fn start(name: &str) -> io::Result<(Layer<&'static Provider>, Session)> {
    let provider = Box::new(Provider::new());
    let session = provider.start(Options::new(name, &[SCHEMA]))?;
    // Like the pool's mapping it is never freed, as threads may go on logging.
    Ok((Layer::new(&*Box::leak(provider)), session))
}
