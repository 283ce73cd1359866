//! Where a recording goes: a file or a stream, or a window of it in memory.

mod file;
mod item;
mod ring;
mod window;

pub use file::{Compression, FileSink, relay};
pub use item::{Item, Room, Sink, SourceId, TrackId};
pub use ring::RingSink;
pub use window::{Window, WindowContents};
