//! A record as the spool stores it: time, id, length, maybe a number, and the payload.

use hvtrace_model::{Batch, EventType, Mark, Ticks};

/// The id of a loss that began after the event before it.
pub const LOSS: u32 = u32::MAX;
const HEADER_BYTES: usize = 16;
/// Set in the length of a row that has a number.
const NUMBERED: u32 = 1 << 31;

pub struct Row<'a> {
    pub time: Ticks,
    pub id: u32,
    /// An event's sequence number, a mark's argument, or the size of a loss.
    pub number: Option<u64>,
    pub payload: &'a [u8],
}

/// The size of the row that starts `bytes`, if they hold its header.
pub fn length(bytes: &[u8]) -> Option<usize> {
    let word = u32::from_le_bytes(*bytes.get(12..)?.first_chunk()?);
    Some(HEADER_BYTES + if word & NUMBERED == 0 { 0 } else { 8 } + (word & !NUMBERED) as usize)
}

impl<'a> Row<'a> {
    pub fn write(&self, out: &mut Vec<u8>) {
        let payload = &self.payload[..self.payload.len().min(!NUMBERED as usize)];
        let word = payload.len() as u32 | if self.number.is_some() { NUMBERED } else { 0 };
        out.extend(self.time.to_le_bytes());
        out.extend(self.id.to_le_bytes());
        out.extend(word.to_le_bytes());
        if let Some(number) = self.number {
            out.extend(number.to_le_bytes());
        }
        out.extend_from_slice(payload);
    }

    /// The row that starts `bytes` and its size, if they hold all of it.
    pub fn read(bytes: &'a [u8]) -> Option<(Self, usize)> {
        let length = length(bytes)?;
        let (time, rest) = bytes.get(..length)?.split_first_chunk()?;
        let (id, rest) = rest.split_first_chunk()?;
        let (word, rest) = rest.split_first_chunk()?;
        let (number, payload) = match u32::from_le_bytes(*word) & NUMBERED {
            0 => (None, rest),
            _ => rest.split_first_chunk().map(|(n, rest)| (Some(u64::from_le_bytes(*n)), rest))?,
        };
        let (time, id) = (u64::from_le_bytes(*time), u32::from_le_bytes(*id));
        Some((Self { time, id, number, payload }, length))
    }

    pub fn push_on(&self, batch: &mut Batch) {
        if self.id < EventType::ID_LIMIT {
            if let Some(seq) = self.number {
                batch.set_seq(seq);
            }
            batch.push_copy(self.time, self.id, self.payload);
        } else if self.id == LOSS {
            batch.push_loss(None, self.time, self.number);
        } else if let Some(mark) = self.number.and_then(|number| Mark::decode(self.id, number)) {
            batch.push_mark(self.time, mark);
        }
    }
}
