//! Tests of every format, a module each.

mod ftrace;
mod hvt;
mod input;
mod lines;
mod pool;
mod qnx;
mod spool;
mod timeline;
mod xen;
