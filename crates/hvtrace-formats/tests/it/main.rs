//! Tests of every format, a module each.

mod ftrace;
mod input;
mod pool;
mod xen;
