//! Where a recording goes: a file or a stream, or a window of it in memory.

mod compression;
mod file;
mod item;
mod ring;
mod window;

pub use compression::Compression;
pub use file::{FileSink, relay};
#[cfg(feature = "full")]
pub(crate) use item::OwnedItem;
pub use item::{Item, Room, Sink, SourceId, TrackId};
pub use ring::RingSink;
pub use window::{Window, WindowContents};
