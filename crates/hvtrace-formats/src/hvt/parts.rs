//! The body of a chunk frame: the producer's chunks, with the recorder's marks between them.

use std::ops::Range;

use hvtrace_model::{Batch, Mark, TaskKey, Ticks};
use serde::{Deserialize, Serialize};

use super::frame::{u32_at, u64_at};

const DATA: u32 = 0;
const MARK: u32 = 1;
const LOSS: u32 = 2;
const STANDING: u32 = 3;
const LENGTH_BITS: u32 = 28;
/// Stands for a time, a count or a thread that is not known.
const ABSENT: u64 = u64::MAX;

/// The marks that are in force at some point of a track. A reader that missed them, through
/// damage or by starting in the middle, catches up from this.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    masked: u32,
    losing: u32,
    writer: Option<TaskKey>,
}

impl Standing {
    pub fn apply(&mut self, mark: Mark) {
        match mark {
            Mark::Masked(true) => self.masked = self.masked.saturating_add(1),
            Mark::Masked(false) => self.masked = self.masked.saturating_sub(1),
            Mark::Losing => self.losing = self.losing.saturating_add(1),
            Mark::Lost(_) => self.losing = self.losing.saturating_sub(1),
            Mark::Writer(task) => self.writer = Some(task),
            Mark::LostBefore(_) | Mark::Complete => {}
        }
    }

    /// Pushes the marks that lead from `self` to `next`.
    pub fn catch_up(self, next: Self, time: Ticks, batch: &mut Batch) {
        let steps = [
            (next.masked.saturating_sub(self.masked), Mark::Masked(true)),
            (next.losing.saturating_sub(self.losing), Mark::Losing),
            (self.masked.saturating_sub(next.masked), Mark::Masked(false)),
            (self.losing.saturating_sub(next.losing), Mark::Lost(None)),
        ];
        for (count, mark) in steps {
            (0..count).for_each(|_| batch.push_mark(time, mark));
        }
        if let Some(task) = next.writer.filter(|_| next.writer != self.writer) {
            batch.push_mark(time, Mark::Writer(task));
        }
    }

    fn to_bytes(self) -> [u8; 10] {
        let depth = |count: u32| count.try_into().unwrap_or(u8::MAX);
        let writer = self.writer.map_or(ABSENT, |task| Mark::Writer(task).encode().1);
        let mut bytes = [depth(self.masked), depth(self.losing), 0, 0, 0, 0, 0, 0, 0, 0];
        bytes[2..].copy_from_slice(&writer.to_le_bytes());
        bytes
    }

    fn from_bytes(bytes: &[u8]) -> Self {
        let writer = present(u64_at(bytes, 2)).map(|n| TaskKey::new((n >> 32) as u32, n as u32));
        Self { masked: bytes[0].into(), losing: bytes[1].into(), writer }
    }
}

pub enum Part {
    /// Where one of the producer's chunks lies in the body.
    Data(Range<usize>),
    Mark(Ticks, Mark),
    Loss {
        since: Option<Ticks>,
        until: Ticks,
        count: Option<u64>,
    },
    Standing {
        before: Standing,
        after: Standing,
    },
    /// Of a later version.
    Unknown,
}

/// The part at `*at`, which is moved past it.
pub fn read(body: &[u8], at: &mut usize) -> Result<Part, String> {
    let cut = || format!("its part at byte {at} runs past its end");
    let word = u32_at(body.get(*at..*at + 4).ok_or_else(cut)?, 0);
    let range = *at + 4..*at + 4 + (word & ((1 << LENGTH_BITS) - 1)) as usize;
    let bytes = body.get(range.clone()).ok_or_else(cut)?;
    *at = range.end;
    Ok(match (word >> LENGTH_BITS, bytes.len()) {
        (DATA, _) => Part::Data(range),
        (MARK, 20..) => Mark::decode(u32_at(bytes, 8), u64_at(bytes, 12))
            .map_or(Part::Unknown, |mark| Part::Mark(u64_at(bytes, 0), mark)),
        (LOSS, 24..) => Part::Loss {
            since: present(u64_at(bytes, 0)),
            until: u64_at(bytes, 8),
            count: present(u64_at(bytes, 16)),
        },
        (STANDING, 20..) => Part::Standing {
            before: Standing::from_bytes(bytes),
            after: Standing::from_bytes(&bytes[10..]),
        },
        (MARK | LOSS | STANDING, _) => return Err(format!("its part before byte {at} is short")),
        _ => Part::Unknown,
    })
}

/// The marks in force before and after a body.
pub fn standing(body: &[u8]) -> (Standing, Standing) {
    let mut at = 0;
    while at < body.len() {
        match read(body, &mut at) {
            Ok(Part::Standing { before, after }) => return (before, after),
            Ok(_) => {}
            Err(_) => break,
        }
    }
    Default::default()
}

fn present(number: u64) -> Option<u64> {
    (number != ABSENT).then_some(number)
}

fn write(body: &mut Vec<u8>, kind: u32, fill: impl FnOnce(&mut Vec<u8>)) {
    let start = body.len();
    body.extend([0; 4]);
    fill(body);
    let word = kind << LENGTH_BITS | (body.len() - start - 4) as u32;
    body[start..start + 4].copy_from_slice(&word.to_le_bytes());
}

pub fn write_data(body: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>)) {
    write(body, DATA, fill);
}

/// Writes what comes before a chunk of `bytes`, for one that is not copied into `body`.
pub fn announce_data(body: &mut Vec<u8>, bytes: usize) {
    body.extend((DATA << LENGTH_BITS | bytes as u32).to_le_bytes());
}

pub fn write_mark(body: &mut Vec<u8>, time: Ticks, mark: Mark) {
    let (id, argument) = mark.encode();
    write(body, MARK, |body| {
        body.extend(time.to_le_bytes());
        body.extend(id.to_le_bytes());
        body.extend(argument.to_le_bytes());
    });
}

pub fn write_loss(body: &mut Vec<u8>, since: Option<Ticks>, until: Ticks, count: Option<u64>) {
    let numbers = [since.unwrap_or(ABSENT), until, count.unwrap_or(ABSENT)];
    write(body, LOSS, |body| body.extend(numbers.into_iter().flat_map(u64::to_le_bytes)));
}

pub fn write_standing(body: &mut Vec<u8>, before: Standing, after: Standing) {
    if (before, after) != Default::default() {
        write(body, STANDING, |body| body.extend([before.to_bytes(), after.to_bytes()].concat()));
    }
}
