//! The engine through its public interface.

mod devices;
mod merge;
