//! The Xen reader, on records built here and on a real capture.

mod sample;
