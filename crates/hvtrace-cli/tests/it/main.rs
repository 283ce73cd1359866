//! The `hvtrace` binary, run as users run it.

mod answers;
mod convert;
mod info_and_print;
mod kvm;
mod over_time;
mod support;
mod usage;
mod xen;
