//! A session through its public interface.

mod filters;
mod guests;
mod nested;
mod repeats;
mod support;
mod timeline;
mod tsc_offsets;
mod watch;
