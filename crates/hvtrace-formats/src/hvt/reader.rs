//! Opens a `.hvt` file as a trace, whole or in part.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use hvtrace_model::{Batch, Cursor, Place, Saved, Source, Ticks, Trace, Track};
use serde::de::DeserializeOwned;

use super::catalog::{Catalog, ChunkInfo, TrackFrames, read_frame};
use super::decode::TrackDecoder;
use super::frame::{HEADER_BYTES, Header, kind};
use super::metadata::{self, RECORDING, Recording};
use super::part::{Part, PartCursor};
use crate::batch_limit::limit_batches;
use crate::input::Cost;
use crate::{Input, Result, interpreters};

/// The most JSON that is parsed for one file.
const METADATA_BYTES: usize = 256 << 20;

/// A file whose index and metadata have been read.
pub struct Reader {
    input: Input,
    recording: Recording,
    sources: BTreeMap<u16, Arc<Source>>,
    tracks: Vec<Arc<TrackFrames>>,
}

impl Reader {
    /// Reads the index, or makes one if the file's own is missing or damaged.
    pub fn new(input: &Input) -> Result<Self> {
        let mut catalog = Catalog::of(input)?;
        if !catalog.ended && catalog.metadata.is_empty() && catalog.tracks.is_empty() {
            return Err(input.invalid("it holds no whole frame: it is cut, or no .hvt file"));
        }
        let mut budget = input.budget().bytes(Cost::Unpacked).min(METADATA_BYTES as u64) as usize;
        let copies = catalog.metadata.remove(&RECORDING).unwrap_or_default();
        let recording: Recording = latest(input, &copies, &mut budget).unwrap_or_default();
        recording.report(input.diagnostics());
        for track in catalog.tracks.values() {
            catalog.metadata.entry(track.label.source).or_default();
        }
        let source = |(number, copies): (u16, Vec<_>)| {
            let source = latest(input, &copies, &mut budget);
            let missing = || metadata::missing_source(number, input.diagnostics());
            (number, Arc::new(source.unwrap_or_else(missing)))
        };
        let sources = catalog.metadata.into_iter().map(source).collect();
        let tracks: Vec<_> = catalog.tracks.into_values().map(Arc::new).collect();
        super::cost::check_chunks(input, &sources, &tracks)?;
        Ok(Self { input: input.clone(), recording, sources, tracks })
    }

    /// Each track's place and chunks.
    pub fn index(&self) -> impl Iterator<Item = (Place, &[ChunkInfo])> {
        self.tracks.iter().map(|track| (track.place(), track.chunks.as_slice()))
    }

    /// The whole trace.
    pub fn trace(&self) -> Trace {
        self.assemble(|file| {
            let chunks = 0..file.frames.chunks.len();
            move || file.cursor(chunks.clone())
        })
    }

    /// The entries of some chunks, on the whole trace's timeline. Of the other chunks, only those
    /// back to the event before are read, and the first ones where clocks have to be related.
    ///
    /// Parts that cover a file have each of its events and losses once. They are not for
    /// analyses, which need the state that came before, and an encoding that stores no sequence
    /// numbers counts them afresh.
    pub fn part(&self, mut part: Part) -> Trace {
        if self.recording.timeline.is_none() && self.sources.len() > 1 {
            part.times = 0..=Ticks::MAX;
        }
        // The timeline depends on the first events, so tracks are whole until it is laid out.
        let chosen = Arc::new(OnceLock::<Part>::new());
        let trace = self.assemble(|file| {
            let chosen = Arc::clone(&chosen);
            move || {
                let (all, open) = (&file.frames.chunks, |chunks| file.cursor(chunks));
                match chosen.get() {
                    Some(part) => part.enter(all, open),
                    None => PartCursor::enter(0..all.len(), open),
                }
            }
        });
        chosen.get_or_init(|| part);
        limit_batches(&trace, &self.input)
    }

    fn assemble<C: Cursor + 'static, F: Fn() -> C + Send + Sync + 'static>(
        &self,
        opener: impl Fn(StoredTrack) -> F,
    ) -> Trace {
        let mut trace = self.input.new_trace("hvt");
        let mut numbers = BTreeMap::new();
        for (&number, source) in &self.sources {
            let mut source = Source::clone(source);
            let interpreters = interpreters(&mut source, self.input.diagnostics());
            numbers.insert(number, trace.add_source(source, interpreters));
        }
        for frames in &self.tracks {
            let number = frames.label.source;
            let (input, source) = (self.input.clone(), Arc::clone(&self.sources[&number]));
            let open = opener(StoredTrack { input, frames: Arc::clone(frames), source });
            trace.add_track(Track::new(numbers[&number], frames.place(), open));
        }
        match &self.recording.timeline {
            Some(clock) => trace.already_on(clock.clone()),
            None => trace.recorded_together(),
        }
    }
}

fn latest<T: DeserializeOwned>(
    input: &Input,
    copies: &[(u64, Header)],
    budget: &mut usize,
) -> Option<T> {
    copies.iter().rev().find_map(|(offset, header)| {
        *budget = budget.checked_sub(header.plain_bytes as usize)?;
        let frame = read_frame(input, *offset, header)?;
        metadata::parse(header, *offset, &frame[HEADER_BYTES..], input.diagnostics())
    })
}

struct StoredTrack {
    input: Input,
    frames: Arc<TrackFrames>,
    source: Arc<Source>,
}

impl StoredTrack {
    fn cursor(&self, chunks: Range<usize>) -> FileCursor {
        let Self { input, frames, source } = self;
        let start = if chunks.start == 0 { 0 } else { frames.chunks[chunks.start].ordinal };
        let decoder = TrackDecoder::new(&frames.label, source, start, input.diagnostics());
        FileCursor { input: input.clone(), frames: Arc::clone(frames), chunks, decoder }
    }
}

pub(super) struct FileCursor {
    input: Input,
    frames: Arc<TrackFrames>,
    /// Those of `frames.chunks` that are still to be read.
    chunks: Range<usize>,
    decoder: TrackDecoder,
}

impl FileCursor {
    fn read(&mut self, chunk: ChunkInfo, frame: &mut Vec<u8>, batch: &mut Batch) {
        self.input.read_into(chunk.offset, chunk.bytes as usize, frame);
        let label = self.frames.label;
        let expected = |header: &Header| {
            (header.kind, header.label, header.ordinal) == (kind::CHUNK, label, chunk.ordinal)
                && header.plain_bytes == chunk.plain_bytes
                && header.matches(&frame[HEADER_BYTES..])
        };
        match Header::parse(frame).filter(expected) {
            Some(header) => {
                self.decoder.frame(&header, chunk.offset, &frame[HEADER_BYTES..], batch)
            }
            None => {
                let header = Header { label, ..Header::new(kind::CHUNK) };
                header.report_checksum(chunk.offset, self.input.diagnostics());
                self.decoder.skip(chunk.ordinal);
            }
        }
    }
}

impl Cursor for FileCursor {
    fn next_batch(&mut self, batch: &mut Batch) -> bool {
        thread_local!(static FRAME: RefCell<Vec<u8>> = RefCell::default());
        if let Some(index) = self.chunks.next() {
            FRAME.with_borrow_mut(|frame| self.read(self.frames.chunks[index], frame, batch));
            return true;
        }
        let at_end = self.chunks.end == self.frames.chunks.len();
        if let Some((offset, chunks)) = self.frames.end.filter(|_| at_end) {
            self.decoder.expect(chunks, offset);
        }
        self.decoder.end(!at_end || self.frames.end.is_some(), batch);
        false
    }

    fn save(&self) -> Option<Saved> {
        Saved::of(&(self.chunks.start, self.decoder.save()?))
    }

    fn restore(&mut self, saved: &Saved) -> Option<()> {
        let decoder;
        (self.chunks.start, decoder) = saved.load()?;
        self.decoder.restore(&decoder)
    }
}
