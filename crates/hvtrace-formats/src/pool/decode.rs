//! From the pieces of one ring to a [`Batch`].

use std::ops::Range;

use hvtrace::{Item, Owner, Piece};
use hvtrace_model::{Batch, Mark, Saved, Source, TaskKey};
use serde::{Deserialize, Serialize};

use crate::ChunkDecoder;

#[derive(Serialize, Deserialize)]
pub(super) struct Decoder {
    pid: u32,
    /// The thread that the last [`Mark::Writer`] named.
    writer: Option<u32>,
    /// Whether the batch's next sequence number follows from what was read.
    in_step: bool,
}

impl Decoder {
    pub fn new(source: &Source) -> Self {
        Self { pid: super::catalog::pid_of(source), writer: None, in_step: false }
    }

    /// Pushes the records of `piece`, which lies in `bytes`. Returns the bytes that made no sense.
    fn push(&mut self, piece: &Piece<'_>, bytes: &[u8], batch: &mut Batch) -> usize {
        let skipped = piece.first_seq().saturating_sub(batch.tally().next_seq);
        if self.in_step && skipped > 0 {
            batch.push_loss(None, piece.first_time, Some(skipped));
        }
        self.in_step = true;
        batch.set_seq(piece.first_seq());
        let mut new_writer = match piece.owner {
            Owner::Thread { tid, .. } if self.writer != Some(tid) => Some(tid),
            _ => None,
        };
        let mut items = piece.items();
        for item in &mut items {
            match item {
                Item::Event(record) => {
                    if let Some(tid) = new_writer.take() {
                        self.writer = Some(tid);
                        batch.push_mark(record.time, Mark::Writer(TaskKey::new(self.pid, tid)));
                    }
                    let start = record.payload.as_ptr().addr() - bytes.as_ptr().addr();
                    batch.push(record.time, record.id.into(), start..start + record.payload.len());
                }
                Item::Loss(loss) => batch.push_loss(Some(loss.from), loss.until, Some(loss.count)),
            }
        }
        items.remaining_bytes()
    }

    fn push_all(&mut self, bytes: &[u8], chunk: Range<usize>, batch: &mut Batch) -> Option<usize> {
        let mut rest = bytes.get(chunk.clone())?;
        while !rest.is_empty() {
            let Some((piece, after)) = Piece::parse(rest) else {
                return Some(chunk.len() - rest.len());
            };
            rest = after;
            if let bad @ 1.. = self.push(&piece, bytes, batch) {
                return Some(chunk.len() - rest.len() - bad);
            }
        }
        None
    }
}

impl ChunkDecoder for Decoder {
    fn decode(&mut self, batch: &mut Batch, chunk: Range<usize>) -> Result<(), String> {
        let bytes = std::mem::take(&mut batch.bytes);
        let damage = self.push_all(&bytes, chunk, batch);
        batch.bytes = bytes;
        damage.map_or(Ok(()), |at| {
            self.reset();
            Err(format!("the record at byte {at} of a pool's chunk is malformed"))
        })
    }

    fn reset(&mut self) {
        (self.writer, self.in_step) = (None, false);
    }

    fn save(&self) -> Option<Saved> {
        Saved::of(self)
    }

    fn restore(&mut self, saved: &Saved) -> Option<()> {
        *self = saved.load()?;
        Some(())
    }
}
