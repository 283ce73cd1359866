//! Reads one CPU's pages from the file.

use hvtrace_model::{Batch, Cursor, Mark, Saved};

use super::contents::Area;
use super::unpack::Unpacker;
use crate::Input;
use crate::ftrace::PageLayout;

/// What is read at once for all CPUs together. A window's reader takes a few batches of each CPU
/// too many, and every reader holds two.
const BYTES_FOR_ALL: usize = 4 << 20;
const LEAST_BATCH_BYTES: usize = 16 << 10;
const MOST_BATCH_BYTES: usize = 64 << 10;
/// trace-cmd packs ten pages at a time.
const CHUNK_LIMIT: usize = 16 << 20;

#[derive(Clone)]
pub(super) struct Pages {
    input: Input,
    cpu: u32,
    layout: PageLayout,
    batch_bytes: usize,
    shift: i64,
    at: u64,
    end: u64,
    unpacker: Option<Unpacker>,
    packed: Vec<u8>,
    /// The bytes that may still be unpacked.
    allowed: u64,
    /// Events that the kernel refused. Only its statistics show them, so they are put at the end.
    refused: u64,
    /// Something could not be read, and the gap ends with the next page that can.
    damaged: bool,
    cut_short: bool,
}

impl Pages {
    pub fn new(
        input: &Input,
        area: &Area,
        layout: PageLayout,
        shift: i64,
        refused: u64,
        allowed: u64,
    ) -> Self {
        // Packed data opens with a count of chunks, which its size leaves out.
        let at = area.offset.saturating_add(if area.packing.is_some() { 4 } else { 0 });
        Self {
            input: input.clone(),
            cpu: area.cpu,
            layout: PageLayout { page_bytes: area.page_bytes, ..layout },
            batch_bytes: MOST_BATCH_BYTES,
            shift,
            at,
            end: at.saturating_add(area.size),
            unpacker: area.packing.map(Unpacker::new),
            packed: Vec::new(),
            allowed,
            refused,
            damaged: false,
            cut_short: false,
        }
    }

    /// Reads less at once where there are many `cpus`.
    pub fn one_of(self, cpus: usize) -> Self {
        let batch_bytes = (BYTES_FOR_ALL / cpus).clamp(LEAST_BATCH_BYTES, MOST_BATCH_BYTES);
        Self { batch_bytes, ..self }
    }

    fn read_plain(&mut self, bytes: &mut Vec<u8>) {
        let pages = (self.batch_bytes / self.layout.page_bytes).max(1);
        let length = (self.end - self.at).min((pages * self.layout.page_bytes) as u64);
        match self.input.read_into(self.at, length as usize, bytes) {
            true => self.at += length,
            false => self.cut(),
        }
    }

    fn read_packed(&mut self, bytes: &mut Vec<u8>) {
        bytes.clear();
        // Some writers do include the count in the size.
        if self.end - self.at <= 8 {
            self.at = self.end;
            return;
        }
        let Some(header) = self.input.array_at::<8>(self.at) else { return self.cut() };
        let (at, cpu) = (self.at, self.cpu);
        let word = |bytes| crate::numbers::number(bytes, self.layout.big_endian) as usize;
        let (packed, size) = (word(&header[..4]), word(&header[4..]));
        if packed.max(size) > CHUNK_LIMIT || packed as u64 > self.end - at - 8 {
            self.input.diagnostics().damage("bad_chunk", at, || {
                format!(
                    "the chunk at offset {at} has an impossible size; the rest of CPU {cpu} is lost"
                )
            });
            (self.at, self.damaged) = (self.end, true);
            return;
        }
        let Some(allowed) = self.allowed.checked_sub(size as u64) else {
            self.input.diagnostics().damage("over_limit", at, || {
                format!("CPU {cpu} is not read from offset {at} on: {}", self.input.budget())
            });
            (self.at, self.damaged) = (self.end, true);
            return;
        };
        self.allowed = allowed;
        if !self.input.read_into(at + 8, packed, &mut self.packed) {
            return self.cut();
        }
        self.at += 8 + packed as u64;
        if !self
            .unpacker
            .as_mut()
            .is_some_and(|unpacker| unpacker.unpack(&self.packed, size, bytes))
        {
            self.input.diagnostics().damage("bad_chunk", at, || {
                format!(
                    "the chunk of CPU {cpu} at offset {at} cannot be decompressed, and is skipped"
                )
            });
            bytes.clear();
            self.damaged = true;
        }
    }

    fn cut(&mut self) {
        let (length, cpu) = (self.input.len(), self.cpu);
        self.input.diagnostics().truncated(self.at, || {
            format!("the file ends at offset {length}, before the end of CPU {cpu}'s events")
        });
        (self.at, self.cut_short) = (self.end, true);
    }

    fn decode(&mut self, batch: &mut Batch, offset: u64) {
        let length = batch.bytes.len();
        for start in (0..length).step_by(self.layout.page_bytes) {
            let page = start..length.min(start + self.layout.page_bytes);
            if self.damaged
                && let Some(time) = self.layout.start_time(&batch.bytes[page.clone()])
            {
                batch.push_loss(None, time.saturating_add_signed(self.shift), None);
                self.damaged = false;
            }
            let whole = page.len() == self.layout.page_bytes;
            if let Err(cause) = self.layout.decode_page(batch, page, self.shift)
                && (whole || !self.cut_short)
            {
                let (at, cpu) =
                    (offset + if self.unpacker.is_some() { 0 } else { start as u64 }, self.cpu);
                let message =
                    || format!("{cause} (CPU {cpu}, offset {at}); the rest of the page is skipped");
                self.input.diagnostics().damage("bad_page", at, message);
                self.damaged = true;
            }
        }
    }
}

impl Cursor for Pages {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        if self.at < self.end {
            let offset = self.at;
            match self.unpacker {
                Some(_) => self.read_packed(&mut batch.bytes),
                None => self.read_plain(&mut batch.bytes),
            }
            self.decode(batch, offset);
            return true;
        }
        let last = batch.tally().last;
        if self.refused > 0 {
            batch.push_loss(None, last, Some(self.refused));
        }
        if self.damaged || self.cut_short {
            // What this CPU did from here on is not known, however long the others go on.
            batch.push_mark(last, Mark::Losing);
        }
        false
    }

    fn save(&self) -> Option<Saved> {
        Saved::of(&(self.at, self.allowed, self.damaged, self.cut_short))
    }

    fn restore(&mut self, saved: &Saved) -> Option<()> {
        (self.at, self.allowed, self.damaged, self.cut_short) = saved.load()?;
        Some(())
    }
}
