//! The agent's buffers: the bytes of a stream, kept until the client says that it has them.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// A queue between a job and whichever connection serves it now.
///
/// A write never waits, so that it can be made under a lock; writers wait for room beforehand.
pub(super) struct Outbox {
    capacity: usize,
    state: Mutex<State>,
    filled: Condvar,
    emptied: Condvar,
}

#[derive(Default)]
struct State {
    bytes: VecDeque<u8>,
    /// The offset in the stream of the first of `bytes`.
    base: u64,
    abandoned: bool,
}

impl State {
    /// The offset in the stream of the next byte to come.
    fn end(&self) -> u64 {
        self.base + self.bytes.len() as u64
    }
}

impl Outbox {
    pub fn new(capacity: usize) -> Arc<Self> {
        let state = Mutex::default();
        Arc::new(Self { capacity, state, filled: Condvar::new(), emptied: Condvar::new() })
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn push(&self, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.lock();
        if state.abandoned {
            return Err(io::Error::other("the client went away"));
        }
        state.bytes.extend(bytes);
        self.filled.notify_all();
        Ok(())
    }

    /// Copies up to `most` bytes from `offset` on, after waiting up to `limit` for one.
    /// Returns `false` if the stream does not hold that offset.
    pub fn copy(&self, offset: u64, most: usize, limit: Duration, out: &mut Vec<u8>) -> bool {
        let waited = self.filled.wait_timeout_while(self.lock(), limit, |it| it.end() == offset);
        let (state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if !(state.base..=state.end()).contains(&offset) {
            return false;
        }
        let skip = (offset - state.base) as usize;
        let (front, back) = state.bytes.as_slices();
        let rest = match front.get(skip..) {
            Some(rest) if !rest.is_empty() => rest,
            _ => &back[skip - front.len()..],
        };
        out.clear();
        out.extend_from_slice(&rest[..rest.len().min(most)]);
        true
    }

    /// Frees what lies before `offset`.
    pub fn acknowledge(&self, offset: u64) {
        let mut state = self.lock();
        let count = offset.saturating_sub(state.base).min(state.bytes.len() as u64);
        state.bytes.drain(..count as usize);
        state.base += count;
        self.emptied.notify_all();
    }

    /// Whether the client has acknowledged every byte so far.
    pub fn is_empty(&self) -> bool {
        self.lock().bytes.is_empty()
    }

    /// Makes every write from now on fail.
    pub fn abandon(&self) {
        *self.lock() = State { abandoned: true, ..State::default() };
        self.emptied.notify_all();
    }
}

impl crate::Room for Outbox {
    fn has_room(&self) -> bool {
        self.lock().bytes.len() < self.capacity
    }

    fn wait_for_room(&self) {
        drop(self.emptied.wait_while(self.lock(), |state| state.bytes.len() >= self.capacity));
    }
}

/// The writing end.
pub(super) struct OutboxWriter(pub Arc<Outbox>);

impl io::Write for OutboxWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.push(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
