//! VirtualBox's trace logs: a container that describes its own events, and in it the device events
//! of the DBGF tracer.

mod catalog;
mod dbgf;
mod encode;
mod meaning;
mod read;
mod records;
mod translate;
mod write;

pub use write::write;

use crate::numbers::number;
use crate::{Confidence, Dialect, Format};

/// Any log of IPRT's `RTTraceLog` writer.
pub const FORMAT: Format = Format {
    name: "virtualbox",
    description: "a trace log of VirtualBox",
    probe: |input| match input.head().starts_with(HEADER_MAGIC) {
        true => Confidence::Certain,
        false => Confidence::No,
    },
    open: read::open,
};

/// The DBGF tracer's events, found by their names.
pub const DIALECT: Dialect = Dialect { name: "virtualbox", interpreters: meaning::interpreters };

const HEADER_MAGIC: &[u8; 8] = b"GOLECART";
const DESCRIPTOR_MAGIC: &[u8; 8] = b"\0CSEDTVE";
const ITEM_MAGIC: &[u8; 8] = b"CSEDMETI";
const EVENT_MAGIC: &[u8; 8] = b"\0RKRMTVE";
/// How it is stored shows the byte order.
const BYTE_ORDER_MARK: u32 = 0xdead_c0de;
const VERSION: u32 = 1;

/// An event's flags: it opens its group, or closes it.
const OPENS: u32 = 1;
const CLOSES: u32 = 2;

/// How the description of a log that we made from other events starts.
const OUR_DESCRIPTION: &str = "hvtrace";

/// What an event's record says besides its time, type and items.
#[derive(Clone, Copy, Debug, Default)]
struct Grouping {
    group: u64,
    parent: u64,
    flags: u32,
}

impl Grouping {
    /// It takes this much of the start of a payload.
    const BYTES: usize = 20;

    fn of(payload: &[u8], big_endian: bool) -> Option<Self> {
        let bytes = payload.get(..Self::BYTES)?;
        let [group, parent, flags] = [0..8, 8..16, 16..20].map(|at| number(&bytes[at], big_endian));
        Some(Self { group, parent, flags: flags as u32 })
    }
}
