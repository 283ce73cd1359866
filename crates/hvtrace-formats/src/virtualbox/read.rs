//! A log as a trace: one track, in the order of the file.

use foldhash::HashMap;
use hvtrace_model::{Batch, Cursor, Diagnostics, Place, Trace, Track};

use super::dbgf::Known;
use super::records::{Record, Records};
use super::{FORMAT, Grouping, meaning, number};
use crate::{Input, OpenOptions, Result};

const BATCH_BYTES: usize = 64 << 10;

pub(super) fn open(input: &Input, _: &OpenOptions) -> Result<Trace> {
    let (mut trace, log) = (input.new_trace(FORMAT.name), input.diagnostics().clone());
    let start = Records::new(input)?;
    // A descriptor may come anywhere before its first event.
    let (mut survey, mut payload) = (start.clone(), Vec::new());
    while survey.next(&mut payload).is_some() {
        payload.clear();
    }
    let mut source = survey.catalog.source();
    let known = source.schema.iter().filter_map(|it| Some((it.id, Known::of(it)?.0)));
    let known: HashMap<_, _> = known.collect();
    let interpreters = meaning::interpreters(&mut source, &log);
    let source = trace.add_source(source, interpreters);
    trace.add_track(Track::new(source, Place::Ring(0), move || Reader {
        records: start.clone(),
        known: known.clone(),
        log: log.clone(),
        next_seq: 1,
        last_ring_id: 0,
    }));
    Ok(trace)
}

struct Reader {
    records: Records,
    known: HashMap<u32, Known>,
    log: Diagnostics,
    next_seq: u64,
    last_ring_id: u64,
}

impl Reader {
    /// If events were lost just before this one: how many, where that is known.
    fn loss_before(&mut self, record: &Record, payload: &[u8]) -> Option<Option<u64>> {
        let (big_endian, &Record { offset, seq, .. }) = (self.records.catalog.big_endian, record);
        let expected = std::mem::replace(&mut self.next_seq, seq.wrapping_add(1));
        if seq != expected {
            self.log.damage("sequence_gap", offset, || {
                format!("offset {offset}: event {seq} stands where event {expected} should")
            });
            return Some(seq.checked_sub(expected));
        }
        match self.known.get(&record.number)? {
            Known::Lost => {
                let count = number(payload.get(Grouping::BYTES..)?.get(..8)?, big_endian);
                Some(Some(count).filter(|&count| count != u64::MAX))
            }
            known if known.has_ring_id() => {
                let id = Grouping::of(payload, big_endian)?.group;
                let before = std::mem::replace(&mut self.last_ring_id, id);
                (id < before).then(|| {
                    self.log.note("ring_overrun", || {
                        format!(
                            "ring overrun: VirtualBox lost events and reordered others, as event {seq} \
                             first shows; raise VBoxInternal/DBGF/TracerRingBufSz"
                        )
                    });
                    None
                })
            }
            _ => None,
        }
    }
}

impl Cursor for Reader {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        batch.bytes.clear();
        while batch.bytes.len() < BATCH_BYTES {
            let start = batch.bytes.len();
            let Some(record) = self.records.next(&mut batch.bytes) else { return false };
            if let Some(count) = self.loss_before(&record, &batch.bytes[start..]) {
                batch.push_loss(None, record.time, count);
            }
            batch.set_seq(record.seq);
            batch.push(record.time, record.number, start..batch.bytes.len());
        }
        true
    }
}
