//! Pools: the shared memory that the `hvtrace` tracer logs into.
//!
//! A pool is read from its own file, from a memory dump, from a [`stream`], or from the chunks that a recorder copied
//! out of it, which are [`hvtrace::Piece`]s laid end to end.

mod backlog;
mod catalog;
mod decode;
mod dump;
mod image;
mod masking;
mod records;
mod rings;
mod scan;
mod scattered;
pub mod stream;
mod wraps;

pub use backlog::Backlog;
pub(crate) use catalog::is_ringless_place;
pub use catalog::{Catalog, name_thread, place_of};
pub use image::schemas_in_image;
pub(crate) use masking::TASKS;
pub use masking::{Masking, describe_masks};
pub use records::OwnedPiece;
pub use scan::{Found, find, split_offset};
pub use scattered::gather as gather_scattered;
pub use wraps::Unwrapper;

use crate::{Confidence, Encoding, Format};

/// A pool's file, or a memory dump with pools in it. The setting `offset` chooses one.
pub const FORMAT: Format = Format {
    name: "pool",
    description: "a tracer's pool, its saved stream, or a raw memory dump that holds pools",
    // A dump has no signature: `open_input` searches one only if no other format claims it.
    probe: |input| match input.head().starts_with(&hvtrace::MAGIC) {
        true => Confidence::Certain,
        false => Confidence::No,
    },
    open: dump::open,
};

/// The chunks that a recorder takes from a pool.
pub const ENCODING: Encoding =
    Encoding { name: "pool", decoder: |source, _| Box::new(decode::Decoder::new(source)) };
