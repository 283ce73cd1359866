//! Tests of every format, a module each.

mod boot_log;
mod clock_rate;
mod containers;
mod eventlib;
mod ftrace;
mod hvt;
mod input;
mod lines;
mod linux;
mod pasted;
mod perf;
mod pool;
mod qemu;
mod qnx;
mod spool;
mod timeline;
mod virtualbox;
mod xen;
