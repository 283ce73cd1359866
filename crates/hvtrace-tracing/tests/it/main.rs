//! Real `tracing` macros, through a real file, to the real reader. `cargo xtask test tracing` goes
//! on to the command line, Perfetto and the viewer.

mod fields;
mod masks;
mod spans;
mod support;
