//! A scenario is a file in `hypervisor/platforms` and a test here. Those that boot QEMU are ignored
//! by default: `cargo xtask test arm` runs them.

mod boot;
mod configuration;
mod cost;
mod events;
mod linux;
mod long;
mod messages;
mod monitors;
mod perf;
mod rights;
mod sampler;
mod support;
mod tools;
