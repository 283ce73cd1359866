//! Reads the fixed records that xentrace's man page describes: CPU, time, id and five words.
//!
//! The page gives no padding rule. Packed, a record has 36 bytes; as a C structure it has 40, with
//! four after the CPU. Four at the end are accepted too.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use hvtrace_model::{Batch, Cursor, Place, Ticks, Trace, Track};

use super::evidence::Evidence;
use super::record::{ID_MASK, double_word, is_regular, word};
use super::windows::CPU_LIMIT;
use super::{decode, id};
use crate::{Confidence, Input, OpenOptions, Result};

pub(super) const PAYLOAD_BYTES: usize = 20;
/// The records that are read, and indexed, together.
const BLOCK_RECORDS: usize = 1024;

#[derive(Clone, Copy)]
struct Layout {
    size: usize,
    /// The index of the time's first word.
    time: usize,
}

struct Fixed {
    cpu: u32,
    time: Ticks,
    id: u32,
    payload: Range<usize>,
}

impl Layout {
    const ALL: [Self; 3] =
        [Self { size: 36, time: 1 }, Self { size: 40, time: 2 }, Self { size: 40, time: 1 }];

    /// Each whole record of `bytes`; `None` for one that makes no sense.
    fn records(self, bytes: &[u8]) -> impl Iterator<Item = Option<Fixed>> {
        bytes.chunks_exact(self.size).enumerate().map(move |(index, record)| {
            let start = index * self.size + 4 * (self.time + 3);
            Some(Fixed {
                cpu: word(record, 0).filter(|&cpu| cpu < CPU_LIMIT)?,
                time: double_word(record, self.time)?,
                id: word(record, self.time + 2).filter(|id| (1..=ID_MASK).contains(id))?,
                payload: start..start + PAYLOAD_BYTES,
            })
        })
    }

    /// The layout under which most of the first records are Xen's, and what percentage that is.
    fn best(head: &[u8]) -> (Self, usize) {
        let score = |layout: Self| {
            let regular = layout.records(head).flatten().filter(|record| is_regular(record.id));
            (layout, 100 * regular.count() / (head.len() / layout.size).max(1))
        };
        let scores = Self::ALL.into_iter().rev().map(score);
        let best =
            scores.max_by_key(|&(layout, score)| (score, head.len().is_multiple_of(layout.size)));
        best.unwrap_or((Self::ALL[0], 0))
    }

    fn read_block(self, input: &Input, block: u32, bytes: &mut Vec<u8>) -> u64 {
        let length = BLOCK_RECORDS * self.size;
        let offset = u64::from(block) * length as u64;
        input.read_into(offset, length, bytes);
        offset
    }
}

pub(super) fn probe(input: &Input) -> Confidence {
    match Layout::best(input.head()).1 {
        90.. => Confidence::Likely,
        50.. => Confidence::Possible,
        _ => Confidence::No,
    }
}

pub(super) fn open(input: &Input, options: &OpenOptions) -> Result<Trace> {
    let layout = Layout::best(input.head()).0;
    let (mut blocks, mut evidence) = (BTreeMap::<u32, Vec<u32>>::new(), Evidence::default());
    let mut bytes = Vec::new();
    for block in 0..input.len().div_ceil((BLOCK_RECORDS * layout.size) as u64) as u32 {
        let start = layout.read_block(input, block, &mut bytes);
        for (offset, record) in (start..).step_by(layout.size).zip(layout.records(&bytes)) {
            let Some(record) = record else {
                let message =
                    || format!("at offset {offset}: a record with no valid CPU or id is skipped");
                input.diagnostics().damage("bad_record", offset, message);
                continue;
            };
            let own = blocks.entry(record.cpu).or_default();
            if own.last() != Some(&block) {
                own.push(block);
            }
            if !evidence.is_convincing() {
                evidence.add_fixed(record.id, &bytes[record.payload]);
            }
        }
    }
    if blocks.is_empty() {
        return Err(input.invalid("it has no fixed xentrace record of 36 or 40 bytes"));
    }
    if !input.len().is_multiple_of(layout.size as u64) {
        let message = || {
            format!("it ends inside a record of {} bytes; every whole one was read", layout.size)
        };
        input.diagnostics().truncated(input.len(), message);
    }
    let variant = evidence.conclude(input, options, true)?;
    let (mut trace, source) = super::new_trace(input, super::FIXED_FORMAT.name, &variant);
    for (cpu, blocks) in blocks {
        let (input, blocks) = (input.clone(), Arc::<[u32]>::from(blocks));
        trace.add_track(Track::new(source, Place::Cpu(cpu), move || CpuCursor {
            input: input.clone(),
            layout,
            cpu,
            blocks: Arc::clone(&blocks),
            next: 0,
        }));
    }
    Ok(trace)
}

struct CpuCursor {
    input: Input,
    layout: Layout,
    cpu: u32,
    /// The blocks that have a record of this CPU.
    blocks: Arc<[u32]>,
    next: usize,
}

impl Cursor for CpuCursor {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        let Some(&block) = self.blocks.get(self.next) else { return false };
        self.next += 1;
        let mut bytes = std::mem::take(&mut batch.bytes);
        self.layout.read_block(&self.input, block, &mut bytes);
        for record in self.layout.records(&bytes).flatten() {
            if record.cpu == self.cpu && !matches!(record.id, id::PADDING | id::WINDOW) {
                decode::push(batch, &bytes, record.time, record.id, record.payload);
            }
        }
        batch.bytes = bytes;
        true
    }
}
