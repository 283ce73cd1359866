//! Turns one track's frames into batches, with a gap wherever records are missing.

use std::ops::Range;

use hvtrace_model::{Batch, Diagnostics, Entry, Mark, Saved, Source, Ticks};

use super::frame::{Header, Label};
use super::parts::{self, Part, Standing};
use crate::{ChunkDecoder, ENCODINGS, pool};

pub struct TrackDecoder {
    decoder: Option<Box<dyn ChunkDecoder>>,
    log: Diagnostics,
    next_ordinal: u32,
    /// Records are missing, and the gap will end at the next entry.
    missing: bool,
    /// The marks in force after the entries pushed so far.
    standing: Standing,
    /// The latest time of a recorder's mark, up to which the track is complete.
    complete: Ticks,
    /// It counts the events of threads without a ring. Older converters stored those as lost
    /// before the trace, which they never are.
    is_ringless: bool,
}

impl TrackDecoder {
    /// A decoder for the frames from `ordinal` on.
    pub fn new(label: &Label, source: &Source, ordinal: u32, log: &Diagnostics) -> Self {
        let encoding = ENCODINGS.iter().find(|it| it.name.as_bytes() == label.encoding());
        Self {
            decoder: encoding.map(|encoding| (encoding.decoder)(source, label.place())),
            log: log.clone(),
            next_ordinal: ordinal,
            missing: false,
            standing: Standing::default(),
            complete: 0,
            is_ringless: pool::is_ringless_place(source, label.place()),
        }
    }

    /// What it remembers of the frames so far.
    pub fn save(&self) -> Option<Saved> {
        let encoding = self.decoder.as_ref()?.save()?;
        Saved::of(&(encoding, self.next_ordinal, self.missing, self.standing, self.complete))
    }

    pub fn restore(&mut self, saved: &Saved) -> Option<()> {
        let encoding;
        (encoding, self.next_ordinal, self.missing, self.standing, self.complete) = saved.load()?;
        self.decoder.as_mut()?.restore(&encoding)
    }

    /// Pushes the entries of a chunk frame, whose checksums are right, on an empty `batch`.
    pub fn frame(&mut self, header: &Header, offset: u64, stored: &[u8], batch: &mut Batch) {
        if header.ordinal < self.next_ordinal {
            return header.report(offset, "bad_order", "it is repeated or out of order", &self.log);
        }
        self.expect(header.ordinal, offset);
        self.next_ordinal = header.ordinal.saturating_add(1);
        if !header.unpack(offset, stored, &mut batch.bytes, &self.log) {
            return self.lose();
        }
        if let Err(cause) = self.parts(header, offset, batch) {
            header.report(offset, "bad_chunk", &cause, &self.log);
            self.lose();
        }
    }

    /// Passes over the frame `ordinal`, whose damage has been reported.
    pub fn skip(&mut self, ordinal: u32) {
        if ordinal >= self.next_ordinal {
            self.next_ordinal = ordinal.saturating_add(1);
            self.lose();
        }
    }

    /// Says that `ordinal` frames of the track came before `offset`.
    pub fn expect(&mut self, ordinal: u32, offset: u64) {
        if ordinal > self.next_ordinal {
            self.log.damage("missing_chunk", offset, || {
                format!("chunks before offset {offset} are missing; their time counts as unknown")
            });
            self.skip(ordinal - 1);
        }
    }

    /// Ends the track. Unless it is `whole`, nothing is known of the time after its last entry.
    pub fn end(&mut self, whole: bool, batch: &mut Batch) {
        if self.missing || !whole {
            batch.push_mark(batch.tally().last.max(self.complete), Mark::Losing);
        }
    }

    fn lose(&mut self) {
        self.missing = true;
        if let Some(decoder) = &mut self.decoder {
            decoder.reset();
        }
    }

    fn parts(&mut self, header: &Header, offset: u64, batch: &mut Batch) -> Result<(), String> {
        let length = batch.bytes.len();
        let (before, after) = parts::standing(&batch.bytes);
        if before != self.standing {
            // Dated no later than the frame's first entry, whatever the index says of that.
            let time = batch.tally().last.max(self.complete);
            self.standing.catch_up(before, time, batch);
        }
        self.standing = after;
        let mut at = 0;
        while at < length {
            match parts::read(batch.bytes.get(..length).unwrap_or_default(), &mut at)? {
                Part::Data(chunk) => {
                    if let Err(cause) = self.data(&header.label, chunk, batch) {
                        header.report(offset, "bad_chunk", &cause, &self.log);
                        self.lose();
                    }
                }
                Part::Mark(time, mark) => {
                    self.end_gap(time, batch);
                    batch.push_mark(time, mark);
                    self.complete = self.complete.max(time);
                }
                Part::Loss { since, until, count } => {
                    self.end_gap(since.unwrap_or(until), batch);
                    self.recorded_loss(since, until, count, batch);
                }
                Part::Standing { .. } | Part::Unknown => {}
            }
        }
        Ok(())
    }

    /// A loss that the recorder saw happen is a gap, also on a track that has had no event.
    fn recorded_loss(
        &mut self,
        since: Option<Ticks>,
        until: Ticks,
        count: Option<u64>,
        batch: &mut Batch,
    ) {
        if batch.tally().events > 0 {
            return batch.push_loss(since, until, count);
        }
        // Without an event, only `complete` keeps the marks in order.
        let until = until.max(self.complete);
        let since = match (since, self.complete) {
            (None, 0) => until,
            (since, complete) => since.unwrap_or(0).max(complete),
        };
        batch.push_gap(since, until, count);
        self.complete = until;
    }

    fn data(
        &mut self,
        label: &Label,
        chunk: Range<usize>,
        batch: &mut Batch,
    ) -> Result<(), String> {
        let decoder = self.decoder.as_mut().ok_or_else(|| {
            format!("its encoding, {}, needs a newer hvtrace", label.encoding().escape_ascii())
        })?;
        let may_open_with_gap =
            batch.tally().events == 0 && (self.is_ringless || decoder.starts_empty());
        if !self.missing && !may_open_with_gap {
            return decoder.decode(batch, chunk);
        }
        // The gap ends at the chunk's first entry, which is known only once it is decoded.
        let mut ahead = Batch::default();
        ahead.restart(*batch.tally());
        ahead.bytes = batch.bytes[chunk.clone()].to_vec();
        let outcome = decoder.decode(&mut ahead, 0..chunk.len());
        for entry in ahead.iter() {
            self.end_gap(entry.time(), batch);
            match entry {
                Entry::Mark(until, Mark::LostBefore(count)) if may_open_with_gap => {
                    let since = if self.is_ringless { None } else { Some(0) };
                    self.recorded_loss(since, until, count, batch);
                }
                _ => batch.push_entry(&entry),
            }
        }
        outcome
    }

    fn end_gap(&mut self, until: Ticks, batch: &mut Batch) {
        if std::mem::take(&mut self.missing) {
            batch.push_gap(self.complete, until, None);
        }
    }
}
