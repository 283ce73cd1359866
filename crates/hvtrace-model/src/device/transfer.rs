//! Data that is spread over several records.

/// See [`crate::Activity::Transfer`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Piece {
    /// The event's device activity has `length` bytes of data in the trace; `data` is the first.
    /// `id` tells it from the others that are open on the track.
    First { id: u64, length: u64, data: Vec<u8> },
    /// More, from `offset` on.
    Next { id: u64, offset: u64, data: Vec<u8> },
    /// All the rest that there will be.
    Last { id: u64, data: Vec<u8> },
}

/// The data of an [`crate::Operation`], joined.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Transfer {
    /// The bytes that the producer set out to log. Under a cap they are fewer than were moved.
    pub expected: u64,
    /// How many of them came, from the first on without a gap.
    pub received: u64,
    /// Those bytes, if the reader keeps data, up to [`Transfer::MAX_BYTES`].
    pub data: Vec<u8>,
}

impl Transfer {
    /// The most data that is kept of one transfer.
    pub const MAX_BYTES: usize = 31 << 20;

    /// Whether a loss, a dead writer or the end of the trace took some of its data.
    pub fn is_cut_short(&self) -> bool {
        self.received < self.expected
    }

    /// Adds the next bytes, and keeps them if `keep`. Any beyond those expected are dropped.
    pub(super) fn append(&mut self, mut data: Vec<u8>, keep: bool) {
        data.truncate((self.expected - self.received).try_into().unwrap_or(usize::MAX));
        self.received += data.len() as u64;
        data.truncate(if keep { Self::MAX_BYTES - self.data.len() } else { 0 });
        if self.data.is_empty() && keep {
            self.data = data;
        } else {
            self.data.extend_from_slice(&data);
        }
    }
}
