//! hvtrace's own file, which is also what it sends over pipes and TCP. `docs/reference/format.md` gives
//! the bytes.
//!
//! ```
//! use hvtrace_engine::InTimeOrder;
//! use hvtrace_formats::{Input, OpenOptions, hvt, open_input};
//! use hvtrace_model::{DECLARED, Entry, Event, Place, Source};
//!
//! let mut writer = hvt::Writer::new(Vec::new(), hvt::Codec::Lz4)?;
//! let source = writer.add_source(&Source::new("demo", DECLARED))?;
//! let track = writer.add_track(source, Place::Cpu(0), hvt::PACKED.name)?;
//! writer.entry(track, &Entry::Event(Event { time: 100, seq: 0, id: 1, payload: b"ping" }))?;
//! writer.loss(track, None, 250, Some(3))?;
//! let bytes = writer.finish()?;
//!
//! let trace = open_input(&Input::from_bytes("demo.hvt", bytes), &OpenOptions::default())?;
//! let totals = trace.activities(|_, _, _| {});
//! assert_eq!((totals.events(), totals.lost()), (1, 3));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod catalog;
mod codec;
mod cost;
mod decode;
mod description;
mod excerpt;
mod frame;
mod live;
mod metadata;
mod opening;
mod packed;
mod part;
mod parts;
mod reader;
mod relay;
pub(crate) mod reseal;
mod sink;
mod stream;
mod write_trace;
mod writer;

pub use catalog::ChunkInfo;
pub use codec::Codec;
pub use excerpt::write_excerpt;
pub use live::{Live, LiveConsumer};
pub use packed::PACKED;
pub use part::Part;
pub use reader::Reader;
pub use relay::{Call, relay};
pub use stream::{Item, Stream};
pub use write_trace::write_trace;
pub use writer::{SourceId, TrackId, Writer};

use crate::{Confidence, Format, Input};

/// The registry's entry.
pub const FORMAT: Format = Format {
    name: "hvt",
    description: "hvtrace's own file",
    probe,
    open: |input, _| Ok(Reader::new(input)?.trace()),
};

fn probe(input: &Input) -> Confidence {
    if input.head().starts_with(&frame::SIGNATURE) {
        Confidence::Certain
    } else if frame::find(input.head()).is_some() {
        Confidence::Likely
    } else {
        Confidence::No
    }
}
