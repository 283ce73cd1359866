//! Follows a trace: a [`Machine`] takes activities in time order, and reports facts.
//!
//! **Internal to hvtrace:** any release may change it. Programs use `hvtrace-parser` or `hvtrace`.

#![cfg_attr(doc, doc(hidden))]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod machine;

pub use machine::*;
