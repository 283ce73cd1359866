//! What a format supplies in order to be listed in the registry.

use std::ops::Range;

use hvtrace_model::{Batch, Diagnostics, Interpreters, Place, Saved, Source, Trace};

use crate::{Input, OpenOptions, Result};

/// How sure a format is that a file is its own. The surest wins; of equals, the first listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Confidence {
    /// It is not.
    No,
    /// Nothing speaks against it.
    Possible,
    /// It has no signature, but its first records make sense.
    Likely,
    /// It has the format's signature.
    Certain,
}

/// A format that can be read.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    /// As `--input-format` names it.
    pub name: &'static str,
    /// A few words for `--help`.
    pub description: &'static str,
    /// Judges a file by its content, mostly by [`Input::head`]. It reports no diagnostics.
    pub probe: fn(&Input) -> Confidence,
    /// Opens a file, starting from [`Input::new_trace`]. It may be given any bytes at all.
    pub open: fn(&Input, &OpenOptions) -> Result<Trace>,
}

/// Gives meaning to the events of a [`Source`] that was stored in a `.hvt` file.
#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    /// The [`Source::dialect`].
    pub name: &'static str,
    /// Makes the interpreters, and may complete the source. The source is not to be trusted.
    pub interpreters: fn(&mut Source, &Diagnostics) -> Interpreters,
}

/// A producer's own encoding, in which a recorder stores chunks without decoding them.
#[derive(Clone, Copy, Debug)]
pub struct Encoding {
    /// As a `.hvt` file names it.
    pub name: &'static str,
    /// Makes a decoder for one track.
    pub decoder: fn(&Source, Place) -> Box<dyn ChunkDecoder>,
}

/// Decodes the chunks of one track, in order. The first may be from the middle of a recording.
pub trait ChunkDecoder: Send {
    /// Pushes the records of `batch.bytes[chunk]` on `batch`. It may append to `batch.bytes`, but
    /// must leave the rest alone: other chunks are there. An error says what is wrong and where in
    /// the chunk; the records pushed before it are kept, and the rest becomes a gap.
    fn decode(&mut self, batch: &mut Batch, chunk: Range<usize>) -> Result<(), String>;

    /// Chunks were lost from the file before the next one. The caller marks that gap, so forget
    /// whatever would count it again or date the next record wrongly.
    fn reset(&mut self) {}

    /// What it remembers from one chunk to the next. One that remembers anything must say so here.
    fn save(&self) -> Option<Saved> {
        Some(Saved::default())
    }

    /// Makes a new decoder remember what another of the same track has saved.
    fn restore(&mut self, _saved: &Saved) -> Option<()> {
        Some(())
    }

    /// Whether the producer's buffers are made for the recording, so that even a loss before the
    /// first event lies within it.
    fn starts_empty(&self) -> bool {
        false
    }
}
