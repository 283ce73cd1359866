//! A pool that its producer sends through a line of bytes, such as a UART.

pub(super) mod file;
mod frame;
mod front;

use std::collections::VecDeque;

use hvtrace::{Owner, PoolReader, Position};
use hvtrace_model::Ticks;

use super::Catalog;
use super::records::{
    MARK_BYTES, OwnedPiece, PieceBuilder, mark_at, record_bytes, set_word, word_at,
};
use frame::{Deframer, Frame, Kind};
use front::{Front, Parts};

/// Frames that are kept until the description has come: about 64 MiB. Older ones count as lost.
const MOST_EARLY_FRAMES: usize = 1 << 18;
/// A host whose first frame has this number has missed the start, and not merely met some noise.
const LATE_FRAME: u32 = 8;

/// What a stream says of one ring.
#[derive(Debug)]
pub enum Arrival {
    /// Its next events and losses.
    Piece(OwnedPiece),
    /// The producer has sent all that it held at this time.
    Quiet {
        /// The ring's index.
        ring: u32,
        /// By the pool's clock.
        time: Ticks,
    },
}

/// How far a stream has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Progress {
    /// More may come.
    #[default]
    Open,
    /// The producer has closed its pool, and is about to repeat the final counts.
    Closing,
    /// It has sent everything.
    Ended,
    /// The producer began again at about this byte of the stream. The rest is not read.
    Restarted(u64),
}

/// Turns the bytes of a stream into pieces.
#[derive(Debug, Default)]
pub struct Receiver {
    deframer: Deframer,
    /// Where the last frame ended, and how many bytes have been taken.
    frame_end: u64,
    bytes: u64,
    next_frame: Option<u32>,
    missing_frames: u64,
    has_joined_late: bool,
    /// The time in the first frame of a ring, or for a quiet ring at its end.
    first_time: Option<Ticks>,
    progress: Progress,
    parts: Parts,
    early_frames: VecDeque<Frame>,
    front: Option<Front>,
    /// How far each ring has been read, or `None` before its first frame.
    positions: Vec<Option<Position>>,
    large_event: Option<LargeEvent>,
    arrivals: Vec<Arrival>,
}

/// The start of an event that takes several frames.
#[derive(Debug)]
struct LargeEvent {
    ring: u32,
    /// The number of the frame that must bring more of it.
    next_frame: u32,
    bytes: Vec<u8>,
}

impl Receiver {
    /// Takes the line's next bytes, cut anywhere.
    pub fn push(&mut self, mut bytes: &[u8]) {
        self.bytes += bytes.len() as u64;
        while !matches!(self.progress, Progress::Restarted(_))
            && let Some(frame) = self.deframer.next(&mut bytes)
        {
            self.take(frame);
            self.frame_end = self.bytes - bytes.len() as u64;
        }
    }

    /// The pool without its chunks, once its description has come.
    pub fn pool(&self) -> Option<PoolReader<'_>> {
        self.front.as_ref().map(Front::reader)
    }

    /// What that description says of its events.
    pub fn catalog(&self) -> Option<Catalog> {
        self.front.as_ref().map(|front| Catalog::new(front.header(), &front.schema()))
    }

    /// What has come since the last call. Nothing comes before the description.
    pub fn take_arrivals(&mut self) -> Vec<Arrival> {
        std::mem::take(&mut self.arrivals)
    }

    /// How far the stream has come.
    pub fn progress(&self) -> Progress {
        self.progress
    }

    /// Whether any frame has come whole.
    pub fn has_frames(&self) -> bool {
        self.next_frame.is_some()
    }

    /// How many frames were lost or garbled between those that came.
    pub fn missing_frames(&self) -> u64 {
        self.missing_frames
    }

    fn take(&mut self, frame: Frame) {
        let skipped =
            self.next_frame.map_or(0, |next| frame.number.wrapping_sub(next).cast_signed());
        let is_other_pool = match &mut self.front {
            Some(front) if frame.kind == Kind::Description => !front.refresh(&frame),
            _ => false,
        };
        if skipped < 0 || is_other_pool {
            if self.front.is_some() {
                self.progress = Progress::Restarted(self.frame_end);
                return;
            }
            // Nothing of the earlier run can be read, so the new one takes its place.
            *self = Self { bytes: self.bytes, ..Self::default() };
        }
        self.has_joined_late |= self.next_frame.is_none() && frame.number >= LATE_FRAME;
        self.missing_frames += skipped.max(0) as u64;
        self.next_frame = Some(frame.number.wrapping_add(1));

        if self.front.is_some() {
            self.read(&frame);
        } else if frame.kind == Kind::Description {
            self.describe(frame);
        } else {
            if self.early_frames.len() == MOST_EARLY_FRAMES {
                self.early_frames.pop_front();
            }
            self.early_frames.push_back(frame);
        }
    }

    fn describe(&mut self, frame: Frame) {
        let Some(front) = self.parts.add(frame) else { return };
        self.positions = vec![None; front.header().geometry.rings as usize];
        self.front = Some(front);
        for frame in std::mem::take(&mut self.early_frames) {
            self.read(&frame);
        }
    }

    fn read(&mut self, frame: &Frame) {
        let Some(front) = &mut self.front else { return };
        let has_ring = (frame.ring as usize) < self.positions.len();
        match frame.kind {
            Kind::Settings => front.add_settings(frame),
            Kind::End if frame.argument == 0 => self.progress = Progress::Ended,
            Kind::End => self.progress = Progress::Closing,
            Kind::Records if has_ring => self.read_records(frame),
            Kind::More if has_ring => self.read_more(frame),
            Kind::Quiet if has_ring => self.read_quiet(frame),
            _ => {}
        }
    }

    fn read_records(&mut self, frame: &Frame) {
        let Some(mark) = mark_at(&frame.body).filter(|mark| self.is_new(frame, mark)) else {
            return;
        };
        self.first_time.get_or_insert(mark.time);
        let mut whole = 0;
        while let Some(length) = record_bytes(word_at(&frame.body, whole)) {
            if whole + length > frame.body.len() {
                self.large_event = Some(LargeEvent {
                    ring: frame.ring,
                    next_frame: frame.number.wrapping_add(1),
                    bytes: frame.body[whole..].to_vec(),
                });
                break;
            }
            whole += length;
        }
        self.add_piece(frame, &frame.body[..whole]);
    }

    /// An event that lacks a frame is left out, and the ring's next mark counts it as lost.
    fn read_more(&mut self, frame: &Frame) {
        let Some(mut event) = self.large_event.take() else { return };
        if event.ring != frame.ring || event.next_frame != frame.number {
            return;
        }
        event.bytes.extend(&frame.body);
        event.next_frame = frame.number.wrapping_add(1);
        match record_bytes(word_at(&event.bytes, 0)) {
            Some(length) if length > event.bytes.len() => self.large_event = Some(event),
            Some(length) => self.add_piece(frame, &event.bytes[..length]),
            None => {}
        }
    }

    /// The frame repeats the ring's last event, if that is small, and ends in a mark of its counts.
    fn read_quiet(&mut self, frame: &Frame) {
        let (repeated, end) = frame.body.split_at(frame.body.len().saturating_sub(MARK_BYTES));
        let Some(now) = mark_at(end) else { return };
        let first_time = *self.first_time.get_or_insert(now.time);
        let mut builder = PieceBuilder::new();
        if let Some(mut mark) = mark_at(repeated).filter(|mark| self.is_new(frame, mark)) {
            let mut event = repeated[MARK_BYTES..].to_vec();
            if self.has_joined_late && mark.time < first_time && event.len() >= 8 {
                // It may be hours old. It gives the state in which the recording found this CPU.
                mark.time = first_time;
                set_word(&mut event, 4, first_time as u32);
            }
            builder.mark(mark);
            builder.records(&event);
        }
        if self.is_new(frame, &now) {
            builder.mark(now);
        }
        self.finish_piece(frame, builder);
        self.arrivals.push(Arrival::Quiet { ring: frame.ring, time: now.time });
    }

    /// Whether the events after `mark` have yet to be read or counted.
    fn is_new(&self, frame: &Frame, mark: &Position) -> bool {
        self.positions[frame.ring as usize].is_none_or(|position| mark.stored >= position.stored)
    }

    fn add_piece(&mut self, frame: &Frame, records: &[u8]) {
        let mut builder = PieceBuilder::new();
        builder.records(records);
        self.finish_piece(frame, builder);
    }

    fn finish_piece(&mut self, frame: &Frame, builder: PieceBuilder) {
        let Some(front) = &mut self.front else { return };
        front.set_owner(frame);
        let start = Position { time: front.header().created, stored: 0, dropped: 0 };
        let position = self.positions[frame.ring as usize].get_or_insert(start);
        let made = builder.finish(frame.ring, Owner::cpu(frame.argument, frame.level), position);
        if made.piece().events > 0 || made.piece().lost > 0 {
            self.arrivals.push(Arrival::Piece(made));
        }
    }
}
