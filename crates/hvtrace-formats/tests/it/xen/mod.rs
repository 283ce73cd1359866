//! The Xen reader and writers, on records built here and on a real capture.

mod builder;
mod damage;
mod fixed;
mod framing;
mod meaning;
mod sample;
mod scheduler;
mod write;
