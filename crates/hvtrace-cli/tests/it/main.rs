//! The `hvtrace` binary, run as users run it.

mod info_and_print;
mod kvm;
mod support;
mod usage;
mod xen;
