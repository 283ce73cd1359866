//! The `hvtrace` binary, run as users run it.

mod support;
mod usage;
