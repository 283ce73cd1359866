//! Keeps only the end of a recording.

use std::io;

use super::item::{Item, Sink};
use super::window::Window;

/// Holds the newest chunks in memory, and passes them on when the recording ends.
pub struct RingSink {
    out: Box<dyn Sink>,
    window: Window,
}

impl RingSink {
    /// Keeps `limit` bytes for `out`, or one chunk if that is more.
    pub fn new(out: Box<dyn Sink>, limit: usize) -> Self {
        Self { out, window: Window::new(limit) }
    }
}

impl Sink for RingSink {
    fn put(&mut self, item: Item<'_>) -> io::Result<()> {
        if let Item::Source(..) | Item::Track { .. } = item {
            self.out.put(item)?;
        }
        self.window.put(item)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        self.window.contents().write_entries(self.out)
    }
}
