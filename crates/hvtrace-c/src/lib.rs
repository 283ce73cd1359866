//! The part of the C library that only Linux processes have: `include/hvtrace/process.h`, which
//! documents each function. The rest is `freestanding/hvtrace.c`. The headers are the API; these Rust
//! items are not.
//!
//! # Safety
//! Every function trusts its caller as the header says: each pointer is null or valid for its
//! type, and strings end in a NUL. Null, and values out of range, give an error or do nothing.

#![cfg_attr(doc, doc(hidden))]
#![expect(clippy::missing_safety_doc, reason = "one contract, above, covers every function")]

mod config;
mod error;
mod process;

pub use config::{Clock, Config};
pub use error::ErrorText;
pub use process::*;
