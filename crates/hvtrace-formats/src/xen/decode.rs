//! Turns one CPU's records into events.
//!
//! Records have no checksum, so damage shows only as nonsense: an id of the wrong shape, or a time
//! far from its neighbours'. Reading then resumes at the next record that makes sense.

use std::ops::Range;

use hvtrace_model::{Batch, Saved, Ticks};
use serde::{Deserialize, Serialize};

use super::id;
use super::record::{ID_MASK, MAX_BYTES, Record, TIMED, double_word, header, is_regular, word};
use crate::ChunkDecoder;

/// A step this small needs no second look: it is a tenth of a second of a TSC.
const SMALL: Ticks = 1 << 28;
/// Times this close can be neighbours without more proof: some seconds of a TSC.
const NEAR: Ticks = 1 << 34;
/// A jump that no later record confirms is believed up to here: some days of a TSC.
const FAR: Ticks = 1 << 50;
/// The records consulted about a doubtful one.
const WITNESSES: usize = 16;

// The headers of most records that 64-bit guests cause.
const PRIVOP: u32 = header(id::PV_EMULATE_PRIVOP | id::WIDE, true, 2);
const SHORT_HYPERCALL: u32 = header(id::PV_HYPERCALL, true, 1);
const LONGER_HYPERCALL: u32 = header(id::PV_HYPERCALL, true, 2);
const ENTRY: u32 = header(id::VMENTRY, true, 0);
const EXIT: u32 = header(id::VMEXIT | id::WIDE, true, 3);
const SVM_EXIT: u32 = header(id::SVM_EXIT | id::WIDE, true, 3);
const RDTSC: u32 = header(id::RDTSC, false, 2);

/// For each class and subclass: whether its ids are regular, and not those of windows and losses.
static IS_ORDINARY: [bool; 1 << 16] = {
    let (mut table, mut index) = ([false; 1 << 16], 0);
    while index < 1 << 16 {
        table[index as usize] = is_regular(index << 12) && index >> 4 != id::WINDOW >> 16;
        index += 1;
    }
    table
};

/// Pushes an event, after the loss that it reports if it is a loss record.
pub(super) fn push(batch: &mut Batch, bytes: &[u8], time: Ticks, id: u32, payload: Range<usize>) {
    if id == id::LOST_RECORDS {
        let words = &bytes[payload.clone()];
        batch.push_loss(double_word(words, 2), time, word(words, 0).map(u64::from));
    }
    batch.push(time, id, payload);
}

/// The first time that an event in `bytes` has.
pub(super) fn first_time(bytes: &[u8]) -> Option<Ticks> {
    Record::all_from(bytes, 0)
        .filter(|record| record.id != id::PADDING)
        .find_map(|record| record.time)
}

/// The records that need no thought: the hot loop. It ends at the first that does, or near the end
/// of the bytes. Its times never go back.
pub(super) struct Ordinary<'a> {
    bytes: &'a [u8],
    at: usize,
    pub time: Ticks,
}

impl Ordinary<'_> {
    /// Gives `take` each record's time and id, and its payload's offset and bytes. Counts them.
    #[inline(always)]
    pub fn for_each(&mut self, mut take: impl FnMut(Ticks, u32, usize, &[u8])) -> u64 {
        let (mut rest, mut latest, mut count) = (&self.bytes[self.at..], self.time, 0);
        while let Some(record) = rest.first_chunk::<MAX_BYTES>() {
            let Some((header, stamp)) = word(record, 0).zip(double_word(record, 1)) else { break };
            macro_rules! step {
                ($header:expr) => {{
                    let timed = $header & TIMED != 0;
                    let time = std::hint::select_unpredictable(timed, stamp, latest);
                    if time.checked_sub(latest).is_none_or(|step| step >= SMALL) {
                        break;
                    }
                    let start = 4 + 8 * usize::from(timed);
                    let end = start + 4 * ($header >> 28 & 7) as usize;
                    let offset = self.bytes.len() - rest.len() + start;
                    take(time, $header & ID_MASK, offset, &record[start..end]);
                    (rest, latest, count) = (&rest[end..], time, count + 1);
                }};
            }
            // With a constant header, a record's meaning and length are known at compile time, and
            // the next record's load need not wait for this one's.
            match header {
                PRIVOP => step!(PRIVOP),
                SHORT_HYPERCALL => step!(SHORT_HYPERCALL),
                LONGER_HYPERCALL => step!(LONGER_HYPERCALL),
                ENTRY => step!(ENTRY),
                EXIT => step!(EXIT),
                SVM_EXIT => step!(SVM_EXIT),
                RDTSC => step!(RDTSC),
                _ if IS_ORDINARY[((header & ID_MASK) >> 12) as usize] => step!(header),
                _ => break,
            }
        }
        (self.at, self.time) = (self.bytes.len() - rest.len(), latest);
        count
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Decoder {
    /// The time of the latest event, which the next one shares if it has none.
    time: Ticks,
    /// Whether `time` came from this CPU's records so far.
    dated: bool,
    /// Damage was met, and no good record since.
    searching: bool,
    /// Bytes were skipped, and that gap is not yet marked.
    skipped: bool,
}

/// How far [`Decoder::run`] got.
pub(super) struct Progress {
    /// The offset of the first byte not used: the start of a record that is not whole.
    pub end: usize,
    /// The offset of the first damage.
    pub damage: Option<usize>,
}

impl Decoder {
    /// A decoder that gives `time` to events that come before any with a time of their own.
    pub fn starting_at(time: Ticks) -> Self {
        Self { time, ..Self::default() }
    }

    /// Says that the next byte starts a record, and whether some before it were `skipped`.
    pub fn realign(&mut self, skipped: bool) {
        self.searching = false;
        self.skipped |= skipped;
    }

    /// Whether damage was met, and no good record since.
    pub fn is_searching(&self) -> bool {
        self.searching
    }

    /// Pushes the events of `bytes[at..]`, where `bytes` stands for the batch's own.
    pub fn run(&mut self, bytes: &[u8], at: usize, batch: &mut Batch) -> Progress {
        self.run_with(bytes, at, batch, |ordinary, batch| {
            ordinary.for_each(
                #[inline(always)]
                |time, id, at, payload| batch.push(time, id, at..at + payload.len()),
            );
        })
    }

    /// As [`Decoder::run`], but `take` is offered each run of ordinary records. Those that it leaves
    /// are pushed.
    #[inline]
    pub fn run_with(
        &mut self,
        bytes: &[u8],
        mut at: usize,
        batch: &mut Batch,
        mut take: impl FnMut(&mut Ordinary<'_>, &mut Batch),
    ) -> Progress {
        let mut damage = None;
        loop {
            if self.searching {
                let Some(found) = (at..bytes.len()).find(|&at| self.resumes_at(bytes, at)) else {
                    return Progress { end: bytes.len().saturating_sub(MAX_BYTES).max(at), damage };
                };
                (at, self.searching) = (found, false);
            }
            if self.dated && !self.skipped {
                let mut ordinary = Ordinary { bytes, at, time: self.time };
                take(&mut ordinary, batch);
                (at, self.time) = (ordinary.at, ordinary.time);
            }
            let Some(record) = Record::at(bytes, at) else { return Progress { end: at, damage } };
            if !self.is_credible(bytes, &record) {
                damage.get_or_insert(at);
                (at, self.searching, self.skipped) = (at + 1, true, true);
                continue;
            }
            at = record.payload.end;
            if record.id != id::PADDING {
                self.dated |= record.time.is_some();
                self.time = record.time.unwrap_or(self.time);
                if std::mem::take(&mut self.skipped) {
                    batch.push_loss(None, self.time, None);
                }
                push(batch, bytes, self.time, record.id, record.payload);
            }
        }
    }

    fn is_near(&self, time: Ticks) -> bool {
        self.dated && time.abs_diff(self.time) < NEAR
    }

    fn is_credible(&self, bytes: &[u8], record: &Record) -> bool {
        let mut later = Record::all_from(bytes, record.payload.end).take(WITNESSES);
        match record.time {
            _ if record.id == 0 || record.id == id::WINDOW => false,
            _ if record.id == id::PADDING => true,
            Some(time) if self.dated && time.abs_diff(self.time) < SMALL => true,
            Some(time) => {
                let next = later.find_map(|next| next.time.filter(|_| is_regular(next.id)));
                let comes_back = |next: Ticks| {
                    next.abs_diff(self.time) < next.abs_diff(time)
                        && next.abs_diff(time) >= SMALL / 2
                        && !(self.time..=next).contains(&time)
                };
                match next {
                    Some(next) if self.dated && comes_back(next) => false,
                    _ if self.is_near(time) => true,
                    Some(next) if next.abs_diff(time) < NEAR => true,
                    _ if !is_regular(record.id) => !self.dated && record.payload.end == bytes.len(),
                    // A quiet CPU's times leap, but they do not come back.
                    Some(next) if self.dated => next.abs_diff(time) < next.abs_diff(self.time),
                    _ => !self.dated || time.abs_diff(self.time) < FAR,
                }
            }
            None if is_regular(record.id) => true,
            // An id from some other Xen is believed if the records after it stay in step.
            None => {
                let in_step = |next: Record| {
                    let dated = next.time.is_some_and(|time| !self.dated || self.is_near(time));
                    dated || next.payload.end == bytes.len() && is_regular(next.id)
                };
                record.id >> 12 != 0
                    && (record.payload.end == bytes.len() || later.take(4).any(in_step))
            }
        }
    }

    /// Whether a record surely starts at `at`: its time fits the one before or the one after.
    fn resumes_at(&self, bytes: &[u8], at: usize) -> bool {
        let mut records =
            Record::all_from(bytes, at).take(WITNESSES).take_while(|r| is_regular(r.id));
        records.next().and_then(|record| record.time).is_some_and(|time| {
            let fits_next = |next: Ticks| next > time && next - time < NEAR;
            self.is_near(time) || records.find_map(|record| record.time).is_some_and(fits_next)
        })
    }
}

impl ChunkDecoder for Decoder {
    fn decode(&mut self, batch: &mut Batch, chunk: Range<usize>) -> Result<(), String> {
        let all = std::mem::take(&mut batch.bytes);
        let bytes = &all[..chunk.end];
        if !self.dated {
            self.time = first_time(&bytes[chunk.start..]).unwrap_or(self.time);
        }
        self.realign(false);
        let Progress { end, damage } = self.run(bytes, chunk.start, batch);
        batch.bytes = all;
        match damage.or((end < chunk.end).then_some(end)) {
            None => Ok(()),
            Some(at) => {
                // The caller marks the gap.
                self.skipped = false;
                Err(format!("no valid Xen record at byte {}", at - chunk.start))
            }
        }
    }

    fn reset(&mut self) {
        self.dated = false;
    }

    fn save(&self) -> Option<Saved> {
        Saved::of(self)
    }

    fn restore(&mut self, saved: &Saved) -> Option<()> {
        *self = saved.load()?;
        Some(())
    }
}
