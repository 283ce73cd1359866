//! Clocks of fewer than 64 bits, whose producer logged them as they are.
//!
//! A pool does not say how wide its clock is. So a wrap is known by its shape: the time falls from
//! just under a power of two to just over zero, by a step like the ring's others.

use hvtrace::{Header, Item, Piece, Position};

use super::records::{OwnedPiece, PieceBuilder, mark_at, record_bytes, record_id, word_at};

/// The processors' own counters, which do not wrap.
const WIDE_CLOCKS: [&str; 5] = ["tsc", "cntvct", "cntpct", "riscv-time", "monotonic"];
const SHORTEST_PERIOD: u64 = 1 << 12;

/// Makes the times of one pool's pieces go on past each wrap of its clock.
#[derive(Clone, Debug)]
pub struct Unwrapper {
    created: u64,
    may_wrap: bool,
    /// The highest reading so far.
    highest: u64,
    has_wrapped: bool,
    rings: Vec<RingClock>,
}

#[derive(Clone, Copy, Debug, Default)]
struct RingClock {
    /// The last reading, or `None` before the first.
    reading: Option<u64>,
    /// Whether that reading is an event's. The wait for the first event is no usual step.
    has_begun: bool,
    /// What is added to a reading.
    offset: u64,
    last_step: u64,
    /// Without `last_step`, so that one damaged time vouches for nothing.
    longest_step: u64,
}

impl Unwrapper {
    /// For the pool with this header.
    pub fn new(header: &Header) -> Self {
        Self {
            created: header.created,
            may_wrap: !WIDE_CLOCKS.contains(&header.clock.as_str()),
            highest: header.created,
            has_wrapped: false,
            rings: vec![RingClock::default(); header.geometry.rings as usize],
        }
    }

    /// The ticks after which the clock wraps, once it has been seen to.
    pub fn period(&self) -> Option<u64> {
        self.likely_period().filter(|_| self.has_wrapped)
    }

    fn likely_period(&self) -> Option<u64> {
        let period = self.highest.checked_add(1)?.checked_next_power_of_two()?;
        (period >= SHORTEST_PERIOD).then_some(period)
    }

    /// What a user should know, if the clock has wrapped.
    pub fn warning(&self, header: &Header) -> Option<String> {
        let bits = self.period()?.ilog2();
        Some(format!(
            "the clock of `{}` wraps at {bits} bits, so its times were continued past each wrap; \
             a ring that was silent for a whole period is early from then on. Widen the clock in \
             the producer",
            header.provider
        ))
    }

    /// Starts `ring` again, as if the clock had wrapped `periods` times before it.
    pub(super) fn rewind(&mut self, ring: u32, periods: u64) {
        let offset = periods.saturating_mul(self.period().unwrap_or(0));
        self.rings[ring as usize] = RingClock { offset, ..RingClock::default() };
    }

    /// Takes a ring's next piece. Returns it with its times corrected, unless they are right.
    pub fn correct(&mut self, piece: &Piece<'_>) -> Option<OwnedPiece> {
        let ring = piece.ring as usize;
        let clock = self.rings.get_mut(ring).filter(|_| self.may_wrap)?;
        // Events that were lost or skipped at the start may have lasted any number of periods.
        let is_from_start =
            piece.first_seq() == 0 && matches!(piece.items().next()?, Item::Event(_));
        let before = *clock.reading.get_or_insert(match is_from_start {
            true => self.created,
            false => first_time(piece)?,
        });
        let start = Position { time: before.saturating_add(clock.offset), ..piece.start() };

        // The usual case needs no look at the records: no time is low enough to follow a wrap.
        let top = before.max(piece.last_time);
        if !self.has_wrapped && piece.first_time >= top / 2 {
            let since = if clock.has_begun { before } else { piece.first_time };
            let mean_step = piece.last_time.saturating_sub(since) / u64::from(piece.events.max(1));
            clock.longest_step = clock.longest_step.max(mean_step);
            clock.has_begun = true;
            clock.reading = Some(piece.last_time);
            self.highest = self.highest.max(top);
            return None;
        }
        let corrected = self.retimed(piece, start);
        (self.rings[ring].offset > 0).then_some(corrected)
    }

    fn retimed(&mut self, piece: &Piece<'_>, start: Position) -> OwnedPiece {
        let ring = piece.ring as usize;
        let mut builder = PieceBuilder::new();
        let mut logged = piece.start();
        let mut high_half = start.time >> 32;
        let mut rest = &piece.as_bytes()[Piece::HEADER_BYTES..];
        while let Some(length) = record_bytes(word_at(rest, 0))
            && let Some((record, after)) = rest.split_at_checked(length)
        {
            rest = after;
            let mark = mark_at(record);
            let low_half = u64::from(word_at(record, 4));
            logged =
                mark.unwrap_or(Position { time: logged.time >> 32 << 32 | low_half, ..logged });
            let time = self.advance(ring, logged.time);
            if mark.is_some() || time >> 32 != high_half {
                builder.mark(Position { time, ..logged });
                high_half = time >> 32;
            }
            if mark.is_none() {
                let id = record_id(word_at(record, 0));
                builder.event(id as u16, time, &record[8..]);
                logged.stored = logged.stored.wrapping_add(1);
            }
        }
        builder.finish(piece.ring, piece.owner, &mut { start })
    }

    /// Takes a ring's next reading, and returns the time that it stands for.
    fn advance(&mut self, ring: usize, reading: u64) -> u64 {
        self.highest = self.highest.max(reading);
        let period = self.likely_period().unwrap_or(u64::MAX);
        let clock = &mut self.rings[ring];
        let before = clock.reading.replace(reading).unwrap_or(reading);
        let mut step = reading.saturating_sub(before);
        if reading < before && period != u64::MAX {
            let around = period - (before - reading);
            let is_wrap = if self.has_wrapped {
                // A small step back is an event that was given an earlier time.
                around < period - period / 8
            } else {
                let usual = (period / 64).max(clock.longest_step.saturating_mul(2));
                around <= usual.min(period / 2) && clock.last_step < period / 2
            };
            if is_wrap {
                self.has_wrapped = true;
                clock.offset = clock.offset.saturating_add(period);
                step = around;
            }
        }
        if std::mem::replace(&mut clock.has_begun, true) && step > 0 {
            clock.longest_step = clock.longest_step.max(clock.last_step);
            clock.last_step = step;
        }
        reading.saturating_add(clock.offset)
    }
}

fn first_time(piece: &Piece<'_>) -> Option<u64> {
    Some(match piece.items().next()? {
        Item::Event(event) => event.time,
        Item::Loss(loss) => loss.until,
    })
}
