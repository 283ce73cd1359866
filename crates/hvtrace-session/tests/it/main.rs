//! A session through its public interface.

mod filters;
mod repeats;
mod support;
mod timeline;
mod watch;
