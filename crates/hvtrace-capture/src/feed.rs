//! Carries a recording's bytes to a thread that decodes them, without ever holding the recorder up.
//!
//! When the reader is too far behind, bytes are dropped. It finds the next whole frame, and sees a gap.

use std::io::{self, Cursor, IoSlice, Read, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Instant;

/// Counts shared by both ends. They are relaxed: the channel orders the bytes themselves.
#[derive(Debug)]
pub struct FeedGauge {
    queued: AtomicU64,
    dropped: AtomicU64,
    written_at: Mutex<Instant>,
}

impl FeedGauge {
    /// Bytes that the reader never saw, because it was behind.
    pub fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }

    /// When the bytes that were read last had been written.
    pub fn position(&self) -> Instant {
        *self.written_at.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The recorder's end. Dropping it ends the reader's input.
pub struct FeedWriter {
    sender: mpsc::Sender<(Instant, Vec<u8>)>,
    gauge: Arc<FeedGauge>,
    limit: u64,
}

/// The watcher's end.
pub struct FeedReader {
    receiver: mpsc::Receiver<(Instant, Vec<u8>)>,
    gauge: Arc<FeedGauge>,
    current: Cursor<Vec<u8>>,
}

/// A feed in which about `limit` bytes may wait.
pub fn feed(limit: u64) -> (FeedWriter, FeedReader, Arc<FeedGauge>) {
    let (sender, receiver) = mpsc::channel();
    let gauge = Arc::new(FeedGauge {
        queued: 0.into(),
        dropped: 0.into(),
        written_at: Instant::now().into(),
    });
    let reader = FeedReader { receiver, gauge: Arc::clone(&gauge), current: Cursor::default() };
    (FeedWriter { sender, gauge: Arc::clone(&gauge), limit }, reader, gauge)
}

impl Write for FeedWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    /// Takes all or drops all, so that no frame is torn.
    fn write_vectored(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        let size: u64 = pieces.iter().map(|piece| piece.len() as u64).sum();
        if self.gauge.queued.load(Relaxed) >= self.limit {
            self.gauge.dropped.fetch_add(size, Relaxed);
        } else if size > 0 {
            self.gauge.queued.fetch_add(size, Relaxed);
            let mut bytes = Vec::with_capacity(size as usize);
            pieces.iter().for_each(|piece| bytes.extend_from_slice(piece));
            let sent = self.sender.send((Instant::now(), bytes));
            sent.map_err(|_| io::Error::other("the thread that watches it has stopped"))?;
        }
        Ok(size as usize)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for FeedReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64
            && let Ok((written_at, bytes)) = self.receiver.recv()
        {
            self.gauge.queued.fetch_sub(bytes.len() as u64, Relaxed);
            *self.gauge.written_at.lock().unwrap_or_else(PoisonError::into_inner) = written_at;
            self.current = Cursor::new(bytes);
        }
        self.current.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_that_is_behind_loses_counted_bytes_and_stalls_nobody() {
        let (mut writer, mut reader, gauge) = feed(4);
        [&b"abc"[..], b"de", b"lost"].iter().for_each(|bytes| writer.write_all(bytes).unwrap());
        let mut first = [0; 5];
        reader.read_exact(&mut first).unwrap();
        writer.write_all(b"f").unwrap();
        drop(writer);
        assert_eq!(
            (&first, &*io::read_to_string(reader).unwrap(), gauge.dropped()),
            (b"abcde", "f", 4)
        );
    }
}
