//! The encoding that holds any entries, in columns.
//!
//! Entries with one id and one payload length have one *shape*. Payloads are grouped by shape, so
//! that like bytes lie together and compress well, and yet each stays whole, so that decoding
//! copies none. Shape numbers and time steps are stored a byte plane at a time.

use std::cell::RefCell;
use std::ops::Range;

use foldhash::HashMap;
use hvtrace_model::{Batch, Entry, EventType, Mark, Ticks};

use super::frame::{u32_at, u64_at};
use crate::{ChunkDecoder, Encoding};

/// The encoding of [`super::Writer::entry`].
pub const PACKED: Encoding = Encoding { name: "packed", decoder: |_, _| Box::new(Unpacker) };

const HEADER_BYTES: usize = 17;
const SHAPE_BYTES: usize = 12;
/// The most rows in one frame. It bounds what a small file can make a reader allocate.
pub(super) const MAX_ROWS: usize = 1 << 16;
/// Ids of rows that are no entry: they set the next sequence number, or add to it.
const SET_SEQ: u32 = u32::MAX;
const ADD_SEQ: u32 = u32::MAX - 1;

struct Group {
    id: u32,
    length: u32,
    rows: u32,
    payloads: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Packer {
    groups: Vec<Group>,
    group_of: HashMap<(u32, u32), u16>,
    shapes: Vec<u16>,
    steps: Vec<u64>,
    first_time: Ticks,
    time: Ticks,
    /// What the reader will number the next event, where that is simple to know.
    next_seq: Option<u64>,
    payload_bytes: usize,
}

impl Packer {
    /// Rows so far. The caller takes them before there are [`MAX_ROWS`].
    pub fn rows(&self) -> usize {
        self.shapes.len()
    }

    pub fn payload_bytes(&self) -> usize {
        self.payload_bytes
    }

    pub fn push(&mut self, entry: &Entry<'_>) {
        match *entry {
            Entry::Event(event) => {
                match self.next_seq.map(|expected| event.seq.wrapping_sub(expected)) {
                    Some(0) => {}
                    Some(skipped) => self.row(event.time, ADD_SEQ, &skipped.to_le_bytes()),
                    None => self.row(event.time, SET_SEQ, &event.seq.to_le_bytes()),
                }
                self.next_seq = Some(event.seq.wrapping_add(1));
                self.row(event.time, event.id.min(EventType::ID_LIMIT - 1), event.payload);
            }
            Entry::Mark(time, mark) => {
                if matches!(mark, Mark::Lost(_) | Mark::LostBefore(_)) {
                    self.next_seq = None;
                }
                let (id, argument) = mark.encode();
                self.row(time, id, &argument.to_le_bytes());
            }
        }
    }

    fn row(&mut self, time: Ticks, id: u32, payload: &[u8]) {
        if self.shapes.is_empty() {
            (self.first_time, self.time) = (time, time);
        }
        let length = payload.len() as u32;
        let shape = *self.group_of.entry((id, length)).or_insert_with(|| {
            self.groups.push(Group { id, length, rows: 0, payloads: Vec::new() });
            (self.groups.len() - 1) as u16
        });
        let group = &mut self.groups[usize::from(shape)];
        group.rows += 1;
        group.payloads.extend_from_slice(payload);
        self.payload_bytes += payload.len();
        self.shapes.push(shape);
        self.steps.push(time.wrapping_sub(self.time));
        self.time = time;
    }

    /// Appends the rows as one chunk, and forgets them.
    pub fn take(&mut self, out: &mut Vec<u8>) {
        let all_bits = self.steps.iter().fold(1, |all, step| all | step);
        let step_bytes = all_bits.ilog2() / 8 + 1;
        out.extend((self.shapes.len() as u32).to_le_bytes());
        out.extend((self.groups.len() as u32).to_le_bytes());
        out.extend(self.first_time.to_le_bytes());
        out.push(step_bytes as u8);
        for group in &self.groups {
            out.extend([group.id, group.length, group.rows].into_iter().flat_map(u32::to_le_bytes));
        }
        for plane in 0..shape_bytes(self.groups.len()) {
            out.extend(self.shapes.iter().map(|shape| (shape >> (8 * plane)) as u8));
        }
        for plane in 0..step_bytes {
            out.extend(self.steps.iter().map(|step| (step >> (8 * plane)) as u8));
        }
        self.groups.drain(..).for_each(|group| out.extend_from_slice(&group.payloads));
        self.group_of.clear();
        self.shapes.clear();
        self.steps.clear();
        (self.next_seq, self.payload_bytes) = (None, 0);
    }
}

fn shape_bytes(shapes: usize) -> usize {
    if shapes > 256 { 2 } else { 1 }
}

/// A shape, and those of its payloads that are still to come.
struct Shape {
    id: u32,
    length: usize,
    next: usize,
    end: usize,
}

#[derive(Default)]
struct Columns {
    table: Vec<Shape>,
    shapes: Vec<u64>,
    steps: Vec<u64>,
}

impl Columns {
    /// Reads the chunk that starts at `base` in its batch, and returns its first time.
    fn load(&mut self, chunk: &[u8], base: usize, room: usize) -> Option<Ticks> {
        let (header, rest) = chunk.split_at_checked(HEADER_BYTES)?;
        let (rows, shapes) = (u32_at(header, 0) as usize, u32_at(header, 4) as usize);
        let step_bytes = usize::from(header[16]);
        if !(1..=room).contains(&rows) || shapes > rows || !(1..=8).contains(&step_bytes) {
            return None;
        }
        let (table, rest) = rest.split_at_checked(shapes * SHAPE_BYTES)?;
        let (shape_planes, rest) = rest.split_at_checked(rows * shape_bytes(shapes))?;
        let (step_planes, payloads) = rest.split_at_checked(rows * step_bytes)?;
        let mut next = base + chunk.len() - payloads.len();
        self.table.clear();
        for shape in table.chunks_exact(SHAPE_BYTES) {
            let (id, length) = (u32_at(shape, 0), u32_at(shape, 4) as usize);
            let end = next.checked_add(length.checked_mul(u32_at(shape, 8) as usize)?)?;
            if length > chunk.len() || id >= EventType::ID_LIMIT && length != 8 {
                return None;
            }
            self.table.push(Shape { id, length, next, end });
            next = end;
        }
        join_planes(shape_planes, rows, &mut self.shapes);
        join_planes(step_planes, rows, &mut self.steps);
        (next == base + chunk.len()).then(|| u64_at(header, 8))
    }

    fn push_rows(&mut self, mut time: Ticks, batch: &mut Batch) -> Option<()> {
        for (&shape, &step) in self.shapes.iter().zip(&self.steps) {
            let shape = self.table.get_mut(shape as usize)?;
            let payload = shape.next..shape.next + shape.length;
            if payload.end > shape.end {
                return None;
            }
            shape.next = payload.end;
            time = time.wrapping_add(step);
            if shape.id < EventType::ID_LIMIT {
                batch.push(time, shape.id, payload);
            } else {
                push_special(time, shape.id, u64_at(&batch.bytes, payload.start), batch);
            }
        }
        Some(())
    }
}

#[cold]
fn push_special(time: Ticks, id: u32, argument: u64, batch: &mut Batch) {
    match (id, Mark::decode(id, argument)) {
        (SET_SEQ, _) => batch.set_seq(argument),
        (ADD_SEQ, _) => batch.set_seq(batch.tally().next_seq.wrapping_add(argument)),
        (_, Some(mark)) => batch.push_mark(time, mark),
        (_, None) => {}
    }
}

fn join_planes(planes: &[u8], rows: usize, numbers: &mut Vec<u64>) {
    let (lowest, higher) = planes.split_at(rows);
    numbers.clear();
    numbers.extend(lowest.iter().map(|&byte| u64::from(byte)));
    for (plane, shift) in higher.chunks_exact(rows).zip((8..).step_by(8)) {
        numbers.iter_mut().zip(plane).for_each(|(n, &byte)| *n |= u64::from(byte) << shift);
    }
}

struct Unpacker;

impl ChunkDecoder for Unpacker {
    fn decode(&mut self, batch: &mut Batch, chunk: Range<usize>) -> Result<(), String> {
        // One for each thread stays in its cache, however many tracks there are.
        thread_local!(static COLUMNS: RefCell<Columns> = RefCell::default());
        COLUMNS.with_borrow_mut(|columns| {
            let room = MAX_ROWS.saturating_sub(batch.len());
            let time = columns.load(&batch.bytes[chunk.clone()], chunk.start, room);
            let time = time.ok_or("its columns do not fit its size")?;
            Ok(columns.push_rows(time, batch).ok_or("a row has no shape or no payload")?)
        })
    }
}
