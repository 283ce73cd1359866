//! The words of records, for readers that have to follow or make pieces themselves.

use hvtrace::{Owner, Piece, Position};

pub(super) const MARK_BYTES: usize = 28;
/// The first word of a mark.
pub(super) const MARK: u32 = 0x7000;
/// A record's first word has its id in this many low bits, and its length in words above them.
const ID_BITS: u32 = 12;

/// The little-endian word at byte `at`, or 0 past the end.
pub(super) fn word_at(bytes: &[u8], at: usize) -> u32 {
    let word = bytes.get(at..).and_then(|rest| rest.first_chunk());
    word.map_or(0, |word| u32::from_le_bytes(*word))
}

pub(super) fn long_at(bytes: &[u8], at: usize) -> u64 {
    u64::from(word_at(bytes, at + 4)) << 32 | u64::from(word_at(bytes, at))
}

pub(super) fn set_word(bytes: &mut [u8], at: usize, word: u32) {
    bytes[at..at + 4].copy_from_slice(&word.to_le_bytes());
}

pub(super) fn record_id(first_word: u32) -> u32 {
    first_word & ((1 << ID_BITS) - 1)
}

/// The size of a record, or `None` if no record starts with this word.
pub(super) fn record_bytes(first_word: u32) -> Option<usize> {
    let words = (first_word >> ID_BITS) as usize;
    let is_valid = words >= 2 && (record_id(first_word) != 0 || first_word == MARK);
    is_valid.then_some(words * 4)
}

/// What the mark at the start of `bytes` says, if there is one.
pub(super) fn mark_at(bytes: &[u8]) -> Option<Position> {
    (bytes.len() >= MARK_BYTES && word_at(bytes, 0) == MARK).then(|| Position {
        time: long_at(bytes, 4),
        stored: long_at(bytes, 12),
        dropped: long_at(bytes, 20),
    })
}

/// A piece that a reader has made.
#[derive(Clone, Debug)]
pub struct OwnedPiece(Vec<u8>);

impl OwnedPiece {
    /// The piece.
    pub fn piece(&self) -> Piece<'_> {
        Piece::parse(&self.0).expect("it was sealed when it was made").0
    }
}

/// The records of a piece that is being made.
pub(super) struct PieceBuilder(Vec<u8>);

impl PieceBuilder {
    pub fn new() -> Self {
        Self(vec![0; Piece::HEADER_BYTES])
    }

    pub fn records(&mut self, records: &[u8]) {
        self.0.extend_from_slice(records);
    }

    pub fn mark(&mut self, mark: Position) {
        self.0.extend(MARK.to_le_bytes());
        self.0.extend(mark.encode().map(u32::to_le_bytes).as_flattened());
    }

    /// The high half of `time` is that of the last mark.
    pub fn event(&mut self, id: u16, time: u64, payload: &[u8]) {
        let words = 2 + payload.len() as u32 / 4;
        self.0.extend((words << ID_BITS | u32::from(id)).to_le_bytes());
        self.0.extend((time as u32).to_le_bytes());
        self.0.extend_from_slice(payload);
    }

    /// Makes the piece that follows `position`, and moves that past it.
    pub fn finish(mut self, ring: u32, owner: Owner, position: &mut Position) -> OwnedPiece {
        let words = (self.0.len() - Piece::HEADER_BYTES) / 4;
        let length = Piece::seal(&mut self.0, words, ring, owner, position).as_bytes().len();
        self.0.truncate(length);
        OwnedPiece(self.0)
    }
}
