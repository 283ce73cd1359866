//! One pass over a file, to find which bytes are whose slots, and what is missing between them.
//!
//! Slots have no checksum, so damage shows only as a header that makes no sense. The search for the
//! next good slot goes byte by byte, because bytes may have been dropped.

use hvtrace_model::Ticks;

use super::header::{Header, MAX_CPUS};
use super::id;
use super::slot::{BYTES, Framing, Slot};
use crate::Input;

const PIECE: usize = 128 << 10;
/// Slots in a row that must make sense before reading resumes.
const WITNESSES: usize = 4;
/// A slot of an unknown class, or with unknown flags, is believed this close to the one before.
const NEAR: u32 = 1 << 24;
/// A buffer's count of its slots can be off by a few.
const COUNT_SLACK: u64 = 16;

/// Whole slots, with nothing missing among them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Extent {
    pub start: u64,
    pub end: u64,
    pub after_gap: bool,
    /// What its first TIME slot says.
    pub anchor: Option<Ticks>,
}

/// The buffers of one CPU, or of all where they share them.
#[derive(Clone, Debug, Default)]
struct Stream {
    extents: Vec<Extent>,
    sequence: Option<u32>,
    gap: bool,
}

pub(super) struct Index {
    framing: Framing,
    streams: Vec<Stream>,
    /// A bit for each CPU that a slot names.
    named_cpus: u64,
    seen: Box<[bool; id::COUNT]>,
}

impl Index {
    /// The CPUs that logged anything.
    pub fn cpus(&self) -> impl Iterator<Item = u32> {
        (0..MAX_CPUS).filter(|&cpu| match self.framing.buffer_per_cpu {
            true => !self.extents(cpu).is_empty(),
            false => self.named_cpus >> cpu & 1 != 0,
        })
    }

    pub fn extents(&self, cpu: u32) -> &[Extent] {
        &self.streams[self.stream_of(cpu)].extents
    }

    /// Whether the file has an event with this id.
    pub fn has(&self, id: u32) -> bool {
        self.seen[id as usize]
    }

    fn stream_of(&self, cpu: u32) -> usize {
        if self.framing.buffer_per_cpu { cpu as usize } else { 0 }
    }
}

struct Scan<'a> {
    input: &'a Input,
    index: Index,
    cpus: u32,
    /// The extent that is being read, and its stream.
    open: Option<(usize, Extent)>,
    /// The offset and the time of the latest TIME slot.
    time: Option<(u64, Ticks)>,
    clock: u32,
    /// Where the latest buffer says that it ends.
    promised_end: u64,
    /// The halves of the headers of regular slots so far, but for the CONTROL class.
    familiar_tops: Box<[bool; 1 << 16]>,
    familiar_ids: Box<[bool; 1 << 16]>,
}

pub(super) fn build(input: &Input, header: &Header) -> Index {
    let index = Index {
        framing: header.framing(),
        streams: vec![Stream::default(); MAX_CPUS as usize],
        named_cpus: 0,
        seen: Box::new([false; id::COUNT]),
    };
    let cpus = header.cpus().unwrap_or(MAX_CPUS);
    let mut scan = Scan {
        input,
        index,
        cpus,
        open: None,
        time: None,
        clock: 0,
        promised_end: 0,
        familiar_tops: Box::new([false; _]),
        familiar_ids: Box::new([false; _]),
    };
    let (mut at, mut bytes) = (header.first_slot(), Vec::new());
    loop {
        input.read_into(at, PIECE, &mut bytes);
        let (slots, _) = bytes.as_chunks();
        if slots.is_empty() {
            break;
        }
        let taken = scan.take(at, slots);
        at += (taken * BYTES) as u64;
        if taken < slots.len() {
            at = scan.skip(at, &mut bytes);
        }
    }
    scan.close(at);
    if at != input.len() || scan.promised_end > at + COUNT_SLACK * BYTES as u64 {
        input.diagnostics().truncated(input.len(), || {
            let place = if at > input.len() { "the system page" } else { "a buffer" };
            format!(
                "the file ends at offset {}, inside {place}; what comes before is read",
                input.len()
            )
        });
    }
    scan.index
}

impl Scan<'_> {
    fn slot(&self, bytes: &[u8; BYTES]) -> Slot {
        Slot::new(bytes, self.index.framing.big_endian)
    }

    #[inline]
    fn is_regular(&self, slot: Slot) -> bool {
        slot.is_regular() && slot.cpu() < self.cpus
    }

    /// Takes the slots at offset `start` up to the first that makes no sense, and counts them.
    fn take(&mut self, start: u64, slots: &[[u8; BYTES]]) -> usize {
        let mut count = 0;
        loop {
            if self.open.is_some() {
                count += match self.index.framing.big_endian {
                    true => self.familiar::<true>(&slots[count..]),
                    false => self.familiar::<false>(&slots[count..]),
                };
            }
            if let Some(last) = slots[..count].last() {
                self.clock = self.slot(last).clock;
            }
            let Some(slot) = slots.get(count).map(|bytes| self.slot(bytes)) else { return count };
            if !self.is_regular(slot) && !self.is_novel(slot) {
                return count;
            }
            self.index.named_cpus |= 1 << slot.cpu();
            self.index.seen[slot.id() as usize] = true;
            if self.is_regular(slot) && id::class(slot.id()) != id::CONTROL {
                self.familiar_tops[slot.top()] = true;
                self.familiar_ids[slot.bottom()] = true;
            }
            self.frame(start + (count * BYTES) as u64, slot);
            count += 1;
        }
    }

    /// Counts the first slots that teach nothing: nearly all, so this is the hot loop.
    fn familiar<const BIG_ENDIAN: bool>(&self, slots: &[[u8; BYTES]]) -> usize {
        let (tops, ids) = (&*self.familiar_tops, &*self.familiar_ids);
        let is_new = |slot: Slot| !(tops[slot.top()] & ids[slot.bottom()]);
        slots.iter().position(|bytes| is_new(Slot::new(bytes, BIG_ENDIAN))).unwrap_or(slots.len())
    }

    #[cold]
    fn is_novel(&self, slot: Slot) -> bool {
        let owned = slot.cpu() < self.cpus || self.index.framing.buffer_per_cpu;
        let near = slot.clock != 0 && slot.clock.abs_diff(self.clock) < NEAR;
        self.open.is_some() && id::class(slot.id()) != 0 && owned && near
    }

    #[inline(never)]
    fn frame(&mut self, at: u64, slot: Slot) {
        let (stream, big_endian) =
            (self.index.stream_of(slot.cpu()), self.index.framing.big_endian);
        // A buffer opens with TIME and BUFFER, in either order. Its first TIME is given to an
        // extent only once the slot after it has shown which buffer it belongs to.
        let opening = self.time.filter(|&(time_at, time)| {
            slot.id() == id::BUFFER && time_at + BYTES as u64 == at && time as u32 == slot.clock
        });
        match slot.id() {
            id::BUFFER => {
                let start = opening.map_or(at, |(time_at, _)| time_at);
                let [sequence, slots] = slot.words(big_endian);
                self.close(start);
                self.promised_end = start + u64::from(slots.min(1 << 16)) * BYTES as u64;
                let stream_state = &mut self.index.streams[stream];
                // A CPU's own buffers count from 1; a ring has overwritten those before the first.
                let first =
                    if self.index.framing.buffer_per_cpu { sequence.min(1) } else { sequence };
                let expected = stream_state.sequence.map_or(first, |last| last.wrapping_add(1));
                stream_state.gap |= sequence != expected;
                stream_state.sequence = Some(sequence);
                self.start(stream, start);
            }
            _ if self.open.is_none() => self.start(stream, at),
            _ => {}
        }
        if slot.id() == id::TIME {
            self.anchor(at);
            self.time = Some((at, slot.full_time(big_endian)));
        }
    }

    fn start(&mut self, stream: usize, start: u64) {
        self.open = Some((stream, Extent { start, end: start, after_gap: false, anchor: None }));
    }

    /// Dates the open extent by the latest TIME slot, if that is in it and lies before `end`.
    fn anchor(&mut self, end: u64) {
        if let (Some((_, extent)), Some((at, time))) = (&mut self.open, self.time)
            && (extent.start..end).contains(&at)
        {
            extent.anchor.get_or_insert(time);
        }
    }

    fn close(&mut self, end: u64) {
        self.anchor(end);
        let Some((stream, extent)) = self.open.take().filter(|(_, it)| it.start < end) else {
            return;
        };
        let stream = &mut self.index.streams[stream];
        let after_gap = std::mem::take(&mut stream.gap);
        match stream.extents.last_mut() {
            Some(last) if last.end == extent.start && !after_gap => {
                (last.end, last.anchor) = (end, last.anchor.or(extent.anchor));
            }
            _ => stream.extents.push(Extent { end, after_gap, ..extent }),
        }
    }

    /// Skips the nonsense at `start`, and returns the offset of the next good slot or of the end.
    #[cold]
    fn skip(&mut self, start: u64, bytes: &mut Vec<u8>) -> u64 {
        let interrupted = self.open.map(|(stream, _)| stream);
        self.close(start);
        let (mut at, mut blank) = (start, true);
        let next = loop {
            let last = !self.input.read_into(at, 4096, bytes);
            let limit = if last { bytes.len() } else { bytes.len() - WITNESSES * BYTES };
            let found = (0..limit).find_map(|skip| Some((skip, self.resumes(&bytes[skip..])?)));
            let skipped = found.map_or(limit, |(skip, _)| skip);
            blank &= bytes[..skipped].iter().all(|&byte| byte == 0);
            at += skipped as u64;
            if found.is_some() || last {
                break found.map(|(_, slot)| slot);
            }
        };
        // A file of a fixed size ends in zeros, and so may a buffer.
        if blank && next.is_none_or(|slot| matches!(slot.id(), id::TIME | id::BUFFER)) {
            return at;
        }
        self.input.diagnostics().damage("bad_record", start, || {
            format!("at offset {start}: no valid event; reading resumes at the next one, and the time between is unknown")
        });
        let resumed = next.map(|slot| self.index.stream_of(slot.cpu()));
        for stream in interrupted.into_iter().chain(resumed) {
            self.index.streams[stream].gap = true;
        }
        at
    }

    /// The slot that `bytes` start with, if they surely do.
    fn resumes(&self, bytes: &[u8]) -> Option<Slot> {
        let slots = || bytes.as_chunks().0.iter().take(WITNESSES).map(|bytes| self.slot(bytes));
        let first = slots().next()?;
        let fits = |slot: Slot| self.is_regular(slot) && slot.clock.abs_diff(first.clock) < 1 << 30;
        slots().all(fits).then_some(first)
    }
}
