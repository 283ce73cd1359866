//! The part of a pool that never changes.

use crate::region::{join, put_words, split, words_of};
use crate::{Error, Geometry, Layout, Name};

/// The first bytes of every pool.
pub const MAGIC: [u8; 8] = *b"HVTRPOOL";
const VERSION: u32 = 1;
/// The checksum covers the header from here on.
const CHECKED: usize = 16;
const CLOCK: usize = 80;
const PROVIDER: usize = 96;

/// What a writer does when its ring is full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Policy {
    /// Reuse the oldest chunk: a flight recorder, with any number of read-only readers.
    Overwrite,
    /// Drop and count new events until the one reader makes room.
    Discard,
    /// Wait for the one reader. Past the limit, act as `Discard` until it makes room.
    Wait {
        /// The longest wait, in microseconds.
        limit_us: u32,
    },
}

impl Policy {
    /// `overwrite`, `discard` or `wait`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Overwrite => "overwrite",
            Self::Discard => "discard",
            Self::Wait { .. } => "wait",
        }
    }
}

/// How the mask is changed from outside the producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Control {
    /// Writers test switches in the pool, so a change acts at once. For processes.
    Shared = 0,
    /// The switches are private; the producer polls a mailbox in the pool for requests.
    Mailbox = 1,
    /// The switches are private, and only the producer changes them.
    Locked = 2,
}

/// What a pool says about itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Header {
    /// The producer's name.
    pub provider: Name<64>,
    /// The producing process, or 0.
    pub pid: u32,
    /// The clock's name, such as `tsc`, `cntvct` or `monotonic`.
    pub clock: Name<16>,
    /// Ticks a second, or 0 if unknown.
    pub hz: u64,
    /// The clock's reading when the pool was made.
    pub created: u64,
    /// What writers do when a ring is full.
    pub policy: Policy,
    /// How the mask is changed.
    pub control: Control,
    /// Whether it is a [kernel's pool](crate::Config::kernel).
    pub is_kernel: bool,
    /// The number and size of the rings.
    pub geometry: Geometry,
    /// The alignment of the parts that can be mapped with different rights.
    pub page_bytes: u32,
    /// The length of the schema's text.
    pub schema_bytes: u32,
    /// The CRC-32 of the schema's text.
    #[doc(hidden)]
    pub schema_crc: u32,
    /// One more than the highest event id.
    #[doc(hidden)]
    pub id_limit: u32,
}

impl Header {
    /// The size of a header in a pool.
    pub const BYTES: usize = 192;

    /// Checks and decodes the header at the start of `bytes`.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        if !bytes.starts_with(&MAGIC) {
            return Err(Error::NotAPool);
        }
        let too_small = Error::TooSmall { needed: Self::BYTES, available: bytes.len() };
        let bytes: &[u8; Self::BYTES] = bytes.first_chunk().ok_or(too_small)?;
        let [_, _, version, crc, rings, chunks, chunk_bytes, page_bytes, rest @ ..] =
            words_of::<20>(bytes);
        let [schema_bytes, id_limit, policy, control, limit_us, pid, rest @ ..] = rest;
        let [hz_low, hz_high, schema_crc, flags, created_low, created_high] = rest;
        if version != VERSION {
            return Err(Error::Version(version));
        }
        if crc != crc32(bytes[CHECKED..].iter().copied()) {
            return Err(Error::Checksum("header"));
        }
        let invalid =
            |what, value: u32| Error::Invalid { what, value: value.into(), expected: "0 to 2" };
        let policies = [Policy::Overwrite, Policy::Discard, Policy::Wait { limit_us }];
        let controls = [Control::Shared, Control::Mailbox, Control::Locked];
        let header = Self {
            provider: Name::from_bytes(&bytes[PROVIDER..]),
            pid,
            clock: Name::from_bytes(&bytes[CLOCK..]),
            hz: join(hz_low, hz_high),
            created: join(created_low, created_high),
            policy: *policies.get(policy as usize).ok_or(invalid("the policy", policy))?,
            control: *controls.get(control as usize).ok_or(invalid("the control", control))?,
            is_kernel: flags & 1 != 0,
            geometry: Geometry { rings, chunks, chunk_bytes },
            page_bytes,
            schema_bytes,
            schema_crc,
            id_limit,
        };
        header.layout().map(|_| header)
    }

    /// Every valid header in a memory dump, with its offset.
    pub fn find(dump: &[u8]) -> impl Iterator<Item = (usize, Self)> {
        let candidates = dump.array_windows().enumerate().filter(|(_, bytes)| **bytes == MAGIC);
        candidates.filter_map(|(at, _)| Some((at, Self::parse(&dump[at..]).ok()?)))
    }

    /// The header as a pool stores it.
    #[doc(hidden)]
    pub fn to_bytes(&self) -> [u8; Self::BYTES] {
        let (policy, limit_us) = match self.policy {
            Policy::Overwrite => (0, 0),
            Policy::Discard => (1, 0),
            Policy::Wait { limit_us } => (2, limit_us),
        };
        let Geometry { rings, chunks, chunk_bytes } = self.geometry;
        let mut bytes = [0; Self::BYTES];
        put_words(&mut bytes[16..], &[rings, chunks, chunk_bytes, self.page_bytes]);
        put_words(&mut bytes[32..], &[self.schema_bytes, self.id_limit, policy]);
        put_words(&mut bytes[44..], &[self.control as u32, limit_us, self.pid]);
        put_words(&mut bytes[56..], &split(self.hz));
        put_words(&mut bytes[64..], &[self.schema_crc, self.is_kernel.into()]);
        put_words(&mut bytes[72..], &split(self.created));
        bytes[CLOCK..][..16].copy_from_slice(&self.clock.0);
        bytes[PROVIDER..][..64].copy_from_slice(&self.provider.0);
        let crc = crc32(bytes[CHECKED..].iter().copied());
        put_words(&mut bytes[8..], &[VERSION, crc]);
        bytes[..8].copy_from_slice(&MAGIC);
        bytes
    }

    /// Where the pool's parts lie. Fails if a size is out of range.
    pub fn layout(&self) -> Result<Layout, Error> {
        let shared = self.control == Control::Shared;
        Layout::new(
            self.geometry,
            self.page_bytes,
            self.schema_bytes,
            self.id_limit,
            shared,
            self.is_kernel,
        )
    }
}

/// The CRC-32 of zlib, without a table: it runs once for each pool.
pub(crate) fn crc32(bytes: impl Iterator<Item = u8>) -> u32 {
    let step = |crc: u32, _| (crc >> 1) ^ (0xedb8_8320 * (crc & 1));
    !bytes.fold(!0, |crc, byte| (0..8).fold(crc ^ u32::from(byte), step))
}
