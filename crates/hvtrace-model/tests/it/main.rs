//! The model through its public interface.

mod meanings;
mod merge;
