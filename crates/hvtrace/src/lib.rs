//! Event tracing for hypervisors, kernels and processes, without `std`, allocation or locks.
//!
//! Events go into a *pool*: one region of shared memory that describes itself and holds a ring
//! for each writer. A reader copies them out while the producer runs, or from a memory dump.
//!
//! ```
//! use core::sync::atomic::AtomicU32;
//! use hvtrace::{Config, Geometry, Item, Owner, Pool, PoolReader, Region, Switches, Take, Tracer};
//!
//! hvtrace::events! {
//!     pub mod ev {
//!         groups { sched = 0, trap = 1 }
//!         enums { Reason: u8 { Hypercall = 0, DataAbort = 1 } }
//!         declare { vm(id = 1, name = "linux"); }
//!         events {
//!             sched: enter(vm: u16, vcpu: u16) => guest_entry(vm = vm, vcpu = vcpu);
//!             trap: exit(reason: Reason, pc: Hex<u64>) => guest_exit(reason = reason);
//!         }
//!     }
//! }
//!
//! static MEMORY: [AtomicU32; 16384] = [const { AtomicU32::new(0) }; 16384];
//! static SWITCHES: Switches = Switches::new();
//!
//! let clock = || 1000; // Or `hvtrace::clock::Native`.
//! let geometry = Geometry { rings: 1, chunks: 8, chunk_bytes: 4096 };
//! let config = Config::new("demo", &[ev::SCHEMA], geometry, &clock).private(&SWITCHES);
//! let mut pool = Pool::create(Region::new(&MEMORY), &config)?;
//! let cpu0 = Tracer::new(pool.writer(Owner::cpu(0, 0)).unwrap(), pool.switches(), clock);
//!
//! hvtrace::trace!(cpu0, ev::enter(1, 0));
//! hvtrace::trace!(cpu0, ev::exit(ev::Reason::Hypercall, 0x8_0000));
//!
//! let reader = PoolReader::open(Region::new(&MEMORY))?;
//! let mut buffer = vec![0; reader.piece_bytes()];
//! let piece = reader.oldest(0).unwrap().read(Take::All, &mut buffer).unwrap();
//! let Some(Item::Event(first)) = piece.items().next() else { panic!() };
//! assert_eq!((first.id, first.time, first.payload), (ev::enter::ID, 1000, &[1, 0, 0, 0][..]));
//! # Ok::<(), hvtrace::Error>(())
//! ```
#![no_std]
#![warn(missing_docs)]

#[cfg(feature = "process")]
extern crate std;

pub mod clock;
mod commit;
mod error;
pub mod field;
mod header;
mod hooks;
mod journal;
pub mod kernel;
mod layout;
mod macros;
mod name;
mod owner;
mod piece;
mod pool;
#[cfg(feature = "process")]
pub mod process;
mod reader;
mod region;
mod ring_reader;
#[doc(hidden)]
pub mod schema;
mod sink;
mod store;
mod switches;
mod tasks;
#[allow(missing_docs, reason = "public only for the macros")]
mod text;
mod writer;

pub use clock::Clock;
pub use error::{Error, SchemaError};
pub use header::{Control, Header, MAGIC, Policy};
pub use layout::{Geometry, Layout, MAX_EVENT_ID, MAX_PAYLOAD_BYTES};
pub use name::Name;
pub use owner::Owner;
#[doc(hidden)]
pub use piece::Position;
pub use piece::{Item, Items, Loss, Piece, Record};
pub use pool::{Config, Describe, Pool};
pub use reader::PoolReader;
pub use region::Region;
pub use ring_reader::{RingReader, Take};
pub use sink::{Sink, Tracer};
pub use switches::{Change, Group, Settings, Switches};
pub use tasks::{ANY_THREAD, TaskRule, Tasks};
pub use writer::{Pause, Writer};

/// False if the feature `off` has compiled tracing out. Guard the pool's set-up with it.
pub const ENABLED: bool = !cfg!(feature = "off");

/// What the macros expand to.
#[doc(hidden)]
pub mod __private {
    pub use crate::text::{Block, EnumDef, EventDef, Meaning, Text};
}
