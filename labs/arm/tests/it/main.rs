//! A scenario is a file in `hypervisor/platforms` and a test here. Those that boot QEMU are ignored
//! by default: `cargo xtask test arm` runs them.

mod configuration;
mod cost;
mod events;
mod linux;
mod rights;
mod support;
mod tools;
