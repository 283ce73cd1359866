//! The C tracer beside the Rust one. `cargo xtask test c-api` and `c-boards` run the other programs
//! in `tests/c`, and the examples.

mod headers;
mod producer;
mod protocol;
mod stream;
