//! Copying one ring out of a pool: copy first, check afterwards.

use core::sync::atomic::Ordering::Acquire;

use crate::layout::{Ring, chunk, cursor, descriptor, record};
use crate::piece::Position;
use crate::region::{fence, join, put_words, split};
use crate::{Owner, Piece};

/// How much [`RingReader::read`] takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Take {
    /// Only chunks that the writer has left. This keeps off the cache lines that it is using.
    Whole,
    /// The open chunk too, and then any loss that no event has followed yet.
    All,
}

/// A place in one ring. Each event is read or counted as lost exactly once.
#[derive(Clone, Debug)]
pub struct RingReader<'a> {
    ring: Ring<'a>,
    index: u32,
    /// The number of the chunk being read, and the first of its words that is still unread.
    chunk: u32,
    offset: usize,
    position: Position,
    /// The owner of the last piece.
    owner: Owner,
    caught_up: bool,
    damaged_chunks: u64,
}

/// The outcome of one look at the current chunk.
enum Step {
    /// `next` is the chunk to go on with, if this one is finished.
    Copied {
        words: usize,
        owner: Owner,
        next: Option<u32>,
    },
    MovedOn,
    NothingNew,
}

impl<'a> RingReader<'a> {
    pub(crate) fn oldest(ring: Ring<'a>, index: u32, created: u64) -> Self {
        // If that chunk is gone, the first read moves to the oldest that is left.
        let wrapped = ring.descriptor.load(descriptor::WRAPPED) != 0;
        Self {
            ring,
            index,
            chunk: if wrapped { ring.geometry.wrap() - ring.geometry.chunks } else { 0 },
            offset: chunk::RECORDS,
            position: Position { time: created, stored: 0, dropped: 0 },
            owner: Owner::None,
            caught_up: false,
            damaged_chunks: 0,
        }
    }

    pub(crate) fn resume(ring: Ring<'a>, index: u32, created: u64) -> Self {
        let mut reader = Self::oldest(ring, index, created);
        if let Some([chunk, offset, position @ ..]) = ring.bookmark().latest::<8>()
            && offset as usize >= chunk::RECORDS
        {
            reader.chunk = ring.geometry.after(chunk, 0);
            reader.offset = offset as usize;
            reader.position = Position::decode(position);
        }
        reader
    }

    /// Copies the next piece into the start of `buffer`, or returns `None` if there is none now.
    ///
    /// # Panics
    /// If `buffer` is shorter than [`PoolReader::piece_bytes`](crate::PoolReader::piece_bytes).
    pub fn read<'b>(&mut self, take: Take, buffer: &'b mut [u8]) -> Option<Piece<'b>> {
        let geometry = self.ring.geometry;
        let buffer = &mut buffer[..Piece::HEADER_BYTES + geometry.chunk_bytes as usize];
        // Before the chunks, so that every event logged before these drops is seen below.
        let drops = if take == Take::All { self.drops() } else { None };
        self.caught_up = false;
        // Bounded, because a writer that keeps overtaking must not hold the reader here.
        for _ in 0..geometry.chunks + 2 {
            match self.step(take, &mut buffer[Piece::HEADER_BYTES..]) {
                Step::MovedOn => {}
                Step::Copied { words, owner, next } => {
                    self.owner = owner;
                    let piece = self.seal(buffer, words, owner);
                    if let Some(next) = next {
                        self.move_to(next);
                    }
                    return Some(piece);
                }
                Step::NothingNew => {
                    self.caught_up = take == Take::All;
                    let (dropped, time) = drops.filter(|drops| drops.0 > self.position.dropped)?;
                    return Some(self.trailing_loss(buffer, dropped, time));
                }
            }
        }
        None
    }

    /// Whether the last read, with [`Take::All`], found no committed event left.
    pub fn is_caught_up(&self) -> bool {
        self.caught_up
    }

    /// The sequence number of the next event: how many have been read or lost.
    pub fn next_seq(&self) -> u64 {
        self.position.seq()
    }

    /// How far it has come.
    #[doc(hidden)]
    pub fn position(&self) -> Position {
        self.position
    }

    /// Chunks that broke the format's rules. Their unread events count as lost at the next mark.
    pub fn damaged_chunks(&self) -> u64 {
        self.damaged_chunks
    }

    /// Gives the chunks read so far back to the writer, and saves this place for the next
    /// consumer. Only a ring's one consumer calls it. On a read-only pool it does nothing.
    pub fn release(&self) {
        let bookmark = self.ring.bookmark();
        bookmark.publish(bookmark.count(), |slot| {
            slot.store_all(0, &[self.chunk, self.offset as u32]);
            slot.store_all(2, &self.position.encode());
        });
        // Partner: `Writer::may_reuse`.
        self.ring.cursor.store_release(cursor::CHUNK, self.chunk);
    }

    /// How many events the writer has dropped, and when it last did.
    fn drops(&self) -> Option<(u64, u64)> {
        let [low, high, time_low, time_high, counted] = self.ring.drops().latest()?;
        // Partner: `Writer::count_nested`.
        let nested = self.ring.descriptor.load_acquire(descriptor::NESTED);
        // Negative while an interrupted handler is publishing an older count.
        let uncounted = nested.wrapping_sub(counted).cast_signed().max(0);
        Some((join(low, high).wrapping_add(uncounted as u64), join(time_low, time_high)))
    }

    fn step(&mut self, take: Take, out: &mut [u8]) -> Step {
        let geometry = self.ring.geometry;
        // Partner: the store in `Writer::open_chunk`. The commit word of any chunk but the
        // newest is then final.
        let head = self.ring.descriptor.load_acquire(descriptor::HEAD);
        let behind = geometry.distance(self.chunk, head);
        if behind > geometry.chunks {
            return self.move_to(geometry.after(head, geometry.wrap() - geometry.chunks));
        }
        let is_open = behind == 1;
        if behind == 0 || is_open && take == Take::Whole {
            return Step::NothingNew;
        }

        let source = self.ring.chunk(self.chunk);
        // Partners: the stores of the tag in `Writer::open_chunk` and of the commit word in
        // `Writer::finish`.
        let is_ready = source.load_acquire(chunk::TAG) == self.chunk + 1;
        let end = (source.load_acquire(chunk::COMMIT) >> 16) as usize;
        let is_valid = is_ready && end <= geometry.chunk_words();
        let present = end.min(source.bytes() / 4);
        let words = if is_valid { present.saturating_sub(self.offset) } else { 0 };
        source.copy_out(self.offset, &mut out[..words * 4]);
        let knows_owner = self.offset != chunk::RECORDS && self.owner != Owner::None;
        let owner = match words == 0 || knows_owner {
            true => self.owner,
            false => Owner::decode(source.load_all(chunk::OWNER)),
        };
        // Partner: the fence in `Writer::open_chunk`.
        fence(Acquire);
        let head = self.ring.descriptor.load(descriptor::HEAD);
        if geometry.distance(self.chunk, head) > geometry.chunks {
            // Torn. Leave a chunk's lead, or the writer would tear the next copy as well.
            return self.move_to(geometry.after(head, geometry.wrap() - geometry.chunks + 1));
        }

        let next = (!is_open).then(|| geometry.after(self.chunk, 1));
        let lacks_mark =
            self.offset == chunk::RECORDS && !out.starts_with(&record::MARK.to_le_bytes());
        if words > 0 && lacks_mark || !is_valid && (is_ready || !is_open) {
            self.abandon_chunk();
        } else if words > 0 {
            self.offset = end;
            return Step::Copied { words, owner, next };
        }
        next.map_or(Step::NothingNew, |next| self.move_to(next))
    }

    fn move_to(&mut self, number: u32) -> Step {
        (self.chunk, self.offset) = (number, chunk::RECORDS);
        Step::MovedOn
    }

    /// Skips what the chunk holds or will hold, since its records can no longer be numbered.
    fn abandon_chunk(&mut self) {
        let past_end = self.ring.geometry.chunk_words() + 1;
        self.damaged_chunks += u64::from(self.offset != past_end);
        self.offset = past_end;
    }

    fn seal<'b>(&mut self, buffer: &'b mut [u8], words: usize, owner: Owner) -> Piece<'b> {
        let piece = Piece::seal(buffer, words, self.index, owner, &mut self.position);
        if piece.damaged {
            self.abandon_chunk();
        }
        piece
    }

    /// A piece with only the mark that the writer has had no occasion to write.
    fn trailing_loss<'b>(&mut self, buffer: &'b mut [u8], dropped: u64, time: u64) -> Piece<'b> {
        let owner = match Owner::decode(self.ring.descriptor.load_all(descriptor::OWNER)) {
            Owner::None => self.owner,
            current => current,
        };
        let time = time.max(self.position.time);
        let counts = [split(time), split(self.position.stored), split(dropped)];
        put_words(&mut buffer[Piece::HEADER_BYTES..], &[record::MARK]);
        put_words(&mut buffer[Piece::HEADER_BYTES + 4..], counts.as_flattened());
        self.seal(buffer, record::MARK_WORDS, owner)
    }
}
