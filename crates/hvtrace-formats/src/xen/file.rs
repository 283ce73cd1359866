//! Reads the files that xentrace writes.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use hvtrace_model::{Activities, Batch, Cursor, Interpreter, Place, Saved, Ticks, Trace, Track};

use super::decode::{Decoder, Progress, first_time};
use super::evidence::{Evidence, may_hold_exits};
use super::interpret::Xen;
use super::record::{MAX_BYTES, Record, is_regular};
use super::windows::{self, Header, PIECE, Windows};
use crate::{Confidence, Input, OpenOptions, Result};

pub(super) fn probe(input: &Input) -> Confidence {
    let head = input.head();
    if Header::parse(head).is_some() {
        return Confidence::Certain;
    }
    // The start may be damaged, or cut off.
    let holds_records =
        |at| Record::all_from(head, at).take_while(|r| is_regular(r.id)).nth(8).is_some();
    if windows::find_header(head).is_some_and(holds_records) || holds_records(12) {
        Confidence::Possible
    } else {
        Confidence::No
    }
}

pub(super) fn open(input: &Input, options: &OpenOptions) -> Result<Trace> {
    let windows = windows::index(input);
    if windows.is_empty() && Header::parse(input.head()).is_none() {
        return Err(
            input.invalid("it has no window record, with which xentrace starts each CPU's data")
        );
    }
    let variant = weigh_exits(input, &windows).conclude(input, options, false)?;
    let (mut trace, source) = super::new_trace(input, super::FORMAT.name, &variant);
    let starts: Vec<_> = windows.values().map(|windows| start_time(input, windows)).collect();
    let earliest = starts.iter().flatten().copied().min().unwrap_or(0);
    // What is decoded ahead for all CPUs together should fit in the cache.
    let piece = ((2 << 20) / windows.len().max(1)).clamp(4096, PIECE);
    for ((cpu, windows), start) in windows.into_iter().zip(starts) {
        let (input, windows) = (input.clone(), Arc::<[_]>::from(windows));
        trace.add_track(Track::new(source, Place::Cpu(cpu), move || CpuCursor {
            input: input.clone(),
            windows: Arc::clone(&windows),
            next_window: 0,
            unread: 0..0,
            piece,
            decoder: Decoder::starting_at(start.unwrap_or(earliest)),
        }));
    }
    Ok(trace)
}

/// Replaces `bytes` with the start of `range`, and says whether that is all that can be read of it.
fn read_piece(input: &Input, range: &Range<u64>, piece: usize, bytes: &mut Vec<u8>) -> bool {
    let length = range.end - range.start;
    !input.read_into(range.start, length.min(piece as u64) as usize, bytes)
        || length <= piece as u64
}

/// The time of a CPU's first event that has one.
fn start_time(input: &Input, windows: &[Range<u64>]) -> Option<Ticks> {
    let mut bytes = Vec::new();
    windows.iter().find_map(|window| {
        let mut unread = window.clone();
        loop {
            let last = read_piece(input, &unread, 4096, &mut bytes);
            if let found @ Some(_) = first_time(&bytes) {
                return found;
            }
            unread.start +=
                Record::all_from(&bytes, 0).last().filter(|_| !last)?.payload.end as u64;
        }
    })
}

/// Reads exits until the vendor is plain.
fn weigh_exits(input: &Input, windows: &Windows) -> Evidence {
    let mut in_file_order: Vec<_> = windows.values().flatten().collect();
    in_file_order.sort_unstable_by_key(|window| window.start);
    let (mut evidence, mut bytes) = (Evidence::default(), Vec::new());
    for window in in_file_order {
        let mut pieces = (window.start..window.end).step_by(PIECE);
        let holds_exits = pieces.any(|start| {
            read_piece(input, &(start..window.end), PIECE, &mut bytes);
            may_hold_exits(&bytes)
        });
        let mut unread = if holds_exits { window.clone() } else { continue };
        loop {
            let last = read_piece(input, &unread, PIECE, &mut bytes);
            let start = unread.start;
            for record in Record::all_from(&bytes, 0) {
                unread.start = start + record.payload.end as u64;
                evidence.add(record.id, &bytes[record.payload]);
            }
            if evidence.is_convincing() {
                return evidence;
            }
            if last {
                break;
            }
        }
    }
    evidence
}

#[derive(Clone)]
struct CpuCursor {
    input: Input,
    windows: Arc<[Range<u64>]>,
    next_window: usize,
    /// The rest of the present window.
    unread: Range<u64>,
    piece: usize,
    decoder: Decoder,
}

impl Cursor for CpuCursor {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        self.next_piece(batch, |decoder, bytes, batch| decoder.run(bytes, 0, batch))
    }

    fn save(&self) -> Option<Saved> {
        Saved::of(&(self.next_window, &self.unread, &self.decoder))
    }

    fn restore(&mut self, saved: &Saved) -> Option<()> {
        (self.next_window, self.unread, self.decoder) = saved.load()?;
        Some(())
    }

    /// Ordinary records are interpreted as they are decoded, and never stored.
    fn next_activities(
        &mut self,
        batch: &mut Batch,
        interpreter: &mut dyn Interpreter,
        out: &mut Activities,
    ) -> bool {
        let Some(xen) = (interpreter as &mut dyn Any).downcast_mut::<Xen>() else {
            let has_more = self.next_batch(batch);
            interpreter.interpret_batch(batch, out);
            return has_more;
        };
        self.next_piece(batch, |decoder, bytes, batch| {
            let progress = decoder.run_with(bytes, 0, batch, |ordinary, batch| {
                xen.drain(batch, bytes, out);
                if ordinary.time >= batch.tally().last {
                    let count = xen.interpret_run(ordinary, out);
                    let mut tally = *batch.tally();
                    (tally.events, tally.last) = (tally.events + count, ordinary.time);
                    tally.next_seq = tally.next_seq.wrapping_add(count);
                    batch.restart(tally);
                }
            });
            xen.drain(batch, bytes, out);
            progress
        })
    }
}

impl CpuCursor {
    fn next_piece(
        &mut self,
        batch: &mut Batch,
        decode: impl FnOnce(&mut Decoder, &[u8], &mut Batch) -> Progress,
    ) -> bool {
        if self.unread.is_empty() {
            let Some(window) = self.windows.get(self.next_window) else { return false };
            (self.unread, self.next_window) = (window.clone(), self.next_window + 1);
        }
        let (mut bytes, start) = (std::mem::take(&mut batch.bytes), self.unread.start);
        let last = read_piece(&self.input, &self.unread, self.piece, &mut bytes);
        let progress = decode(&mut self.decoder, &bytes, batch);
        if let Some(at) = progress.damage {
            self.report(start + at as u64);
        }
        self.unread.start += progress.end as u64;
        if last {
            let ragged = !self.unread.is_empty();
            let cut =
                self.unread.end == self.input.len() && self.input.diagnostics().is_truncated();
            if ragged && !cut && !self.decoder.is_searching() {
                self.report(self.unread.start);
            }
            self.decoder.realign(ragged);
            self.unread = 0..0;
        }
        debug_assert!(last || progress.end + MAX_BYTES >= bytes.len());
        batch.bytes = bytes;
        true
    }

    fn report(&self, offset: u64) {
        self.input.diagnostics().damage("bad_record", offset, || {
            format!("at offset {offset}: no valid record; reading resumes at the next one, and the time between is unknown")
        });
    }
}
