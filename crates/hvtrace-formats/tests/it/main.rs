//! Tests of every format, a module each.

mod input;
mod pool;
mod xen;
