//! The `hvtrace` binary, run as users run it.

mod info_and_print;
mod support;
mod usage;
mod xen;
