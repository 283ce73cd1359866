//! Carries a recording's bytes to a thread that decodes them, without ever holding the recorder up.
//!
//! When the reader is too far behind, bytes are dropped. It finds the next whole frame, and sees a gap.

use std::io::{self, Cursor, IoSlice, Read, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Instant;

/// How far the reader may fall behind before it skips.
const QUEUE_BYTES: u64 = 64 << 20;

/// Shows any thread how far a feed's reader has got. Clones show the same feed.
#[derive(Clone, Debug)]
pub struct FeedGauge(Arc<Counts>);

/// They are relaxed: the channel orders the bytes themselves.
#[derive(Debug)]
struct Counts {
    queued: AtomicU64,
    dropped: AtomicU64,
    position: Mutex<Instant>,
}

impl FeedGauge {
    /// Bytes that the reader never saw, because it was behind.
    pub fn dropped(&self) -> u64 {
        self.0.dropped.load(Relaxed)
    }

    /// When the bytes that were read last had been written.
    pub fn position(&self) -> Instant {
        *self.lock_position()
    }

    fn lock_position(&self) -> MutexGuard<'_, Instant> {
        self.0.position.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The bytes of one write.
struct Parcel {
    written_at: Instant,
    bytes: Vec<u8>,
}

/// The recorder's end. Dropping it ends the reader's input.
pub struct FeedWriter {
    sender: mpsc::Sender<Parcel>,
    gauge: FeedGauge,
    limit: u64,
}

/// The watcher's end.
pub struct FeedReader {
    receiver: mpsc::Receiver<Parcel>,
    gauge: FeedGauge,
    current: Cursor<Vec<u8>>,
}

/// A feed in which about 64 MiB may wait.
pub fn feed() -> (FeedWriter, FeedReader) {
    feed_with_limit(QUEUE_BYTES)
}

fn feed_with_limit(limit: u64) -> (FeedWriter, FeedReader) {
    let (sender, receiver) = mpsc::channel();
    let counts = Counts { queued: 0.into(), dropped: 0.into(), position: Instant::now().into() };
    let gauge = FeedGauge(Arc::new(counts));
    let reader = FeedReader { receiver, gauge: gauge.clone(), current: Cursor::default() };
    (FeedWriter { sender, gauge, limit }, reader)
}

impl Write for FeedWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    /// Takes all or drops all, so that no frame is torn.
    fn write_vectored(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        let size: usize = pieces.iter().map(|piece| piece.len()).sum();
        let counts = &self.gauge.0;
        if counts.queued.load(Relaxed) >= self.limit {
            counts.dropped.fetch_add(size as u64, Relaxed);
        } else if size > 0 {
            counts.queued.fetch_add(size as u64, Relaxed);
            let mut bytes = Vec::with_capacity(size);
            for piece in pieces {
                bytes.extend_from_slice(piece);
            }
            let sent = self.sender.send(Parcel { written_at: Instant::now(), bytes });
            sent.map_err(|_| io::Error::other("the thread that watches it has stopped"))?;
        }
        Ok(size)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl FeedReader {
    /// Shows how far this has got.
    pub fn gauge(&self) -> FeedGauge {
        self.gauge.clone()
    }
}

impl Read for FeedReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64
            && let Ok(parcel) = self.receiver.recv()
        {
            self.gauge.0.queued.fetch_sub(parcel.bytes.len() as u64, Relaxed);
            *self.gauge.lock_position() = parcel.written_at;
            self.current = Cursor::new(parcel.bytes);
        }
        self.current.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_that_is_behind_loses_counted_bytes_and_stalls_nobody() {
        let (mut writer, mut reader) = feed_with_limit(4);
        for text in ["abc", "de", "lost"] {
            writer.write_all(text.as_bytes()).unwrap();
        }
        let mut first = [0; 5];
        reader.read_exact(&mut first).unwrap();
        assert_eq!(&first, b"abcde");

        writer.write_all(b"f").unwrap();
        drop(writer);
        assert_eq!(reader.gauge().dropped(), 4);
        assert_eq!(io::read_to_string(reader).unwrap(), "f");
    }
}
