//! The model through its public interface.

mod devices;
mod meanings;
mod merge;
