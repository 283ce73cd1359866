//! Records copied out of a ring, with all that is needed to read them later.

use crate::layout::record;
use crate::region::{join, put_words, split, words_of};
use crate::{MAX_EVENT_ID, Owner};

/// What a reader knows of a ring between two records. A mark holds the same.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Position {
    /// The time of the last record.
    pub time: u64,
    /// Events that the writer has put into the ring.
    pub stored: u64,
    /// Events that it has dropped.
    pub dropped: u64,
}

impl Position {
    pub fn seq(&self) -> u64 {
        self.stored.wrapping_add(self.dropped)
    }

    pub fn encode(&self) -> [u32; 6] {
        let ([a, b], [c, d], [e, f]) = (split(self.time), split(self.stored), split(self.dropped));
        [a, b, c, d, e, f]
    }

    pub fn decode([a, b, c, d, e, f]: [u32; 6]) -> Self {
        Self { time: join(a, b), stored: join(c, d), dropped: join(e, f) }
    }
}

/// One logged event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record<'a> {
    /// When it happened, in ticks of the pool's clock.
    pub time: u64,
    /// Its number in its ring, from 0. Lost events take numbers too.
    pub seq: u64,
    /// Its id in the schema.
    pub id: u16,
    /// Its fields, padded to a multiple of four bytes.
    pub payload: &'a [u8],
}

/// Consecutive events of one ring that were dropped or overwritten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loss {
    /// How many.
    pub count: u64,
    /// The sequence number of the first.
    pub seq: u64,
    /// The time of what was read before them, or of the pool's creation.
    pub from: u64,
    /// The time of the event after them, or of the last of them if none has followed.
    pub until: u64,
}

/// What a piece holds, in the order of its ring. There will be no other kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item<'a> {
    /// An event.
    Event(Record<'a>),
    /// Missing events.
    Loss(Loss),
}

/// All or part of one chunk, as bytes that can be stored and later read without any other piece.
#[derive(Clone, Copy, Debug)]
pub struct Piece<'a> {
    /// The ring's index in its pool.
    pub ring: u32,
    /// Who wrote these events.
    pub owner: Owner,
    /// How many events it holds.
    pub events: u32,
    /// The sum of its losses.
    pub lost: u64,
    /// The earliest time of an event or of a loss's end.
    pub first_time: u64,
    /// The latest such time.
    pub last_time: u64,
    /// A malformed record followed these, and the rest of the chunk was skipped.
    pub damaged: bool,
    start: Position,
    bytes: &'a [u8],
}

impl<'a> Piece<'a> {
    /// The size of the header before the records.
    #[doc(hidden)]
    pub const HEADER_BYTES: usize = 88;

    /// Reads the piece at the start of `bytes`, and returns it with the bytes after it.
    /// `None` if it is cut short or its length is impossible.
    pub fn parse(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let header: &[u8; Piece::HEADER_BYTES] = bytes.first_chunk()?;
        let [length, ring, events, flags] = words_of(header);
        if (length as usize) < Self::HEADER_BYTES || length % 4 != 0 {
            return None;
        }
        let (bytes, rest) = bytes.split_at_checked(length as usize)?;
        let long = |at: usize| {
            let [low, high] = words_of(&header[at..]);
            join(low, high)
        };
        let piece = Self {
            ring,
            events,
            damaged: flags & 1 != 0,
            lost: long(16),
            first_time: long(24),
            last_time: long(32),
            owner: Owner::decode(words_of(&header[40..])),
            start: Position::decode(words_of(&header[64..])),
            bytes,
        };
        Some((piece, rest))
    }

    /// Checks the `words` words of records in `buffer`, puts a header before them, and moves
    /// `position` past them.
    #[doc(hidden)]
    pub fn seal(
        buffer: &'a mut [u8],
        words: usize,
        ring: u32,
        owner: Owner,
        position: &mut Position,
    ) -> Self {
        let start = *position;
        let (header, records) = buffer.split_at_mut(Self::HEADER_BYTES);
        let mut items = Items { rest: &records[..words * 4], position: start };
        let (mut events, mut lost, mut first_time, mut last_time) = (0, 0u64, u64::MAX, 0);
        for item in &mut items {
            let time = match item {
                Item::Event(record) => {
                    events += 1;
                    record.time
                }
                Item::Loss(loss) => {
                    lost = lost.saturating_add(loss.count);
                    loss.until
                }
            };
            (first_time, last_time) = (first_time.min(time), last_time.max(time));
        }
        if first_time > last_time {
            (first_time, last_time) = (start.time, start.time);
        }
        *position = items.position;
        let damaged = !items.rest.is_empty();
        let length = Self::HEADER_BYTES + words * 4 - items.rest.len();

        put_words(header, &[length as u32, ring, events, damaged.into()]);
        put_words(&mut header[16..], [lost, first_time, last_time].map(split).as_flattened());
        put_words(&mut header[40..], &owner.encode());
        put_words(&mut header[64..], &start.encode());
        let bytes = &buffer[..length];
        Self { ring, owner, events, lost, first_time, last_time, damaged, start, bytes }
    }

    /// Rewrites the piece in `bytes` so that it no longer opens with a loss, and returns that loss.
    /// It is for a recorder, which knows better than a later reader when the loss happened.
    #[doc(hidden)]
    pub fn take_opening_loss(bytes: &mut [u8]) -> Option<Loss> {
        let (piece, _) = Piece::parse(bytes)?;
        let mut items = piece.items();
        let Item::Loss(loss) = items.next()? else { return None };
        let still_lost = piece.lost.saturating_sub(loss.count);
        let after_loss = items.position;
        put_words(&mut bytes[16..], &split(still_lost));
        put_words(&mut bytes[64..], &after_loss.encode());
        Some(loss)
    }

    /// The piece as it is stored, header included.
    pub fn as_bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// Where its ring stood before it.
    #[doc(hidden)]
    pub fn start(&self) -> Position {
        self.start
    }

    /// The sequence number of its first event or loss.
    pub fn first_seq(&self) -> u64 {
        self.start.seq()
    }

    /// Its events and losses.
    pub fn items(&self) -> Items<'a> {
        Items { rest: &self.bytes[Self::HEADER_BYTES..], position: self.start }
    }
}

/// The events and losses of a [`Piece`]. It ends early at a malformed record.
#[derive(Clone, Debug)]
pub struct Items<'a> {
    rest: &'a [u8],
    position: Position,
}

impl Items<'_> {
    /// The bytes not yet read. Any that remain after the last item are malformed.
    #[doc(hidden)]
    pub fn remaining_bytes(&self) -> usize {
        self.rest.len()
    }

    #[inline]
    fn pass_mark(&mut self, mark: Position) -> Option<Loss> {
        let before = self.position;
        // The reader may have learnt of a nested drop before the writer's mark did.
        self.position = Position { dropped: mark.dropped.max(before.dropped), ..mark };
        let overwritten = mark.stored.saturating_sub(before.stored);
        let count = overwritten.saturating_add(self.position.dropped - before.dropped);
        let from = before.time.min(mark.time);
        (count > 0).then_some(Loss { count, seq: before.seq(), from, until: mark.time })
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = Item<'a>;

    #[inline]
    fn next(&mut self) -> Option<Item<'a>> {
        loop {
            let [header, time_low] = words_of(self.rest.first_chunk::<8>()?);
            let (id, words) = (header as u16 & MAX_EVENT_ID, header >> record::ID_BITS);
            let (bytes, rest) = self.rest.split_at_checked(words as usize * 4)?;
            let payload = bytes.get(record::HEADER_WORDS * 4..)?;
            if id != 0 {
                let time = join(time_low, (self.position.time >> 32) as u32);
                let seq = self.position.seq();
                self.position.time = time;
                self.position.stored = self.position.stored.wrapping_add(1);
                self.rest = rest;
                return Some(Item::Event(Record { time, seq, id, payload }));
            }
            if header != record::MARK {
                return None;
            }
            self.rest = rest;
            if let Some(loss) = self.pass_mark(Position::decode(words_of(&bytes[4..]))) {
                return Some(Item::Loss(loss));
            }
        }
    }
}
