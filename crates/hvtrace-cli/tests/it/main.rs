//! The `hvtrace` binary, run as users run it.

mod answers;
mod convert;
mod info_and_print;
mod kvm;
mod support;
mod usage;
mod xen;
