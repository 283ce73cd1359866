//! The file's preamble, and the header that starts each frame.

use hvtrace_model::{Diagnostics, Place, Ticks};

use super::codec;

pub const SIGNATURE: [u8; 8] = *b"\x89HVT\r\n\x1a\n";
pub const PREAMBLE_BYTES: usize = 16;
const VERSION: u32 = 1;

pub const MAGIC: [u8; 4] = *b"\xf7HVF";
pub const HEADER_BYTES: usize = 64;
/// The largest body, compressed or not.
pub const MAX_BODY_BYTES: usize = 64 << 20;
/// Tracks are numbered below this.
pub const MAX_TRACKS: usize = 1 << 16;

/// The values of [`Header::kind`]. A reader skips any other.
pub mod kind {
    pub const METADATA: u8 = 1;
    pub const TRACK_BEGIN: u8 = 2;
    pub const CHUNK: u8 = 3;
    pub const TRACK_END: u8 = 4;
    pub const INDEX: u8 = 5;
    pub const END: u8 = 6;
}

pub fn preamble() -> [u8; PREAMBLE_BYTES] {
    let mut bytes = [0; PREAMBLE_BYTES];
    bytes[..8].copy_from_slice(&SIGNATURE);
    bytes[8..12].copy_from_slice(&VERSION.to_le_bytes());
    let checksum = crc32fast::hash(&bytes[..12]);
    bytes[12..].copy_from_slice(&checksum.to_le_bytes());
    bytes
}

/// Whether `bytes` start with a sound preamble. One of another version is an error.
pub fn has_preamble(bytes: &[u8]) -> Result<bool, String> {
    if bytes.len() < PREAMBLE_BYTES
        || !bytes.starts_with(&SIGNATURE)
        || crc32fast::hash(&bytes[..12]) != u32_at(bytes, 12)
    {
        return Ok(false);
    }
    match u32_at(bytes, 8) {
        VERSION => Ok(true),
        other => Err(format!(
            "it is a .hvt file of version {other}, and this hvtrace reads version {VERSION}; \
             use a newer hvtrace"
        )),
    }
}

/// An encoding's name, padded with NULs.
pub type EncodingName = [u8; 11];

/// What every frame of a track repeats, so that each can be read without the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Label {
    pub source: u16,
    pub track: u32,
    pub ring: bool,
    pub number: u32,
    pub encoding: EncodingName,
}

impl Label {
    pub fn place(&self) -> Place {
        if self.ring { Place::Ring(self.number) } else { Place::Cpu(self.number) }
    }

    pub fn encoding(&self) -> &[u8] {
        self.encoding.split(|&byte| byte == 0).next().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub kind: u8,
    pub codec: u8,
    pub label: Label,
    pub stored_bytes: u32,
    pub plain_bytes: u32,
    /// The number of chunks that the track had before this frame.
    pub ordinal: u32,
    pub first: Ticks,
    pub last: Ticks,
    pub body_checksum: u32,
}

impl Header {
    pub fn new(kind: u8) -> Self {
        Self { kind, ..Self::default() }
    }

    /// The size of the whole frame.
    pub fn frame_bytes(&self) -> usize {
        HEADER_BYTES + self.stored_bytes as usize
    }

    pub fn is_of_track(&self) -> bool {
        matches!(self.kind, kind::TRACK_BEGIN | kind::CHUNK | kind::TRACK_END)
    }

    pub fn to_bytes(self) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        let mut put = |at: usize, field: &[u8]| bytes[at..at + field.len()].copy_from_slice(field);
        put(0, &MAGIC);
        put(4, &[self.kind, self.codec]);
        put(6, &self.label.source.to_le_bytes());
        put(8, &self.stored_bytes.to_le_bytes());
        put(12, &self.plain_bytes.to_le_bytes());
        put(16, &self.label.track.to_le_bytes());
        put(20, &self.ordinal.to_le_bytes());
        put(24, &self.label.number.to_le_bytes());
        put(28, &[self.label.ring.into()]);
        put(29, &self.label.encoding);
        put(40, &self.first.to_le_bytes());
        put(48, &self.last.to_le_bytes());
        put(56, &self.body_checksum.to_le_bytes());
        let checksum = crc32fast::hash(&bytes[..60]);
        bytes[60..].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    /// The header at the start of `bytes`, if it is whole, sound and within the limits.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let bytes: &[u8; HEADER_BYTES] = bytes.first_chunk()?;
        if !bytes.starts_with(&MAGIC) || crc32fast::hash(&bytes[..60]) != u32_at(bytes, 60) {
            return None;
        }
        let header = Self {
            kind: bytes[4],
            codec: bytes[5],
            label: Label {
                source: u16::from_le_bytes([bytes[6], bytes[7]]),
                track: u32_at(bytes, 16),
                ring: bytes[28] != 0,
                number: u32_at(bytes, 24),
                encoding: *bytes[29..].first_chunk()?,
            },
            stored_bytes: u32_at(bytes, 8),
            plain_bytes: u32_at(bytes, 12),
            ordinal: u32_at(bytes, 20),
            first: u64_at(bytes, 40),
            last: u64_at(bytes, 48),
            body_checksum: u32_at(bytes, 56),
        };
        let fits = header.stored_bytes.max(header.plain_bytes) as usize <= MAX_BODY_BYTES;
        (fits && (header.label.track as usize) < MAX_TRACKS).then_some(header)
    }

    /// Whether `stored` is this frame's body, unharmed.
    pub fn matches(&self, stored: &[u8]) -> bool {
        stored.len() == self.stored_bytes as usize && crc32fast::hash(stored) == self.body_checksum
    }

    /// Replaces `plain` with the decompressed body, or reports why it cannot.
    pub fn unpack(
        &self,
        offset: u64,
        stored: &[u8],
        plain: &mut Vec<u8>,
        log: &Diagnostics,
    ) -> bool {
        let outcome = codec::decompress(self.codec, stored, self.plain_bytes as usize, plain);
        outcome.map_err(|cause| self.report(offset, "bad_frame", &cause, log)).is_ok()
    }

    /// Reports that the frame at `offset` is not as it was written.
    pub fn report_checksum(&self, offset: u64, log: &Diagnostics) {
        self.report(offset, "bad_checksum", "its checksum is wrong", log);
    }

    pub fn report(&self, offset: u64, name: &'static str, cause: &str, log: &Diagnostics) {
        log.damage(name, offset, || match (self.kind, self.label.place()) {
            (kind::CHUNK, place) => {
                let (Place::Cpu(number) | Place::Ring(number)) = place;
                let owner = if self.label.ring { "ring" } else { "CPU" };
                format!(
                    "the chunk of {owner} {number} at offset {offset} is damaged: {cause}; \
                     its time counts as unknown"
                )
            }
            (kind::METADATA, _) => format!("the metadata at offset {offset} is damaged: {cause}"),
            (kind::INDEX, _) => format!("the index at offset {offset} is damaged: {cause}"),
            _ => format!("the frame at offset {offset} is damaged: {cause}"),
        });
    }
}

/// Where the first sound header in `bytes` starts.
pub fn find(bytes: &[u8]) -> Option<usize> {
    memchr::memmem::find_iter(bytes, &MAGIC).find(|&at| Header::parse(&bytes[at..]).is_some())
}

pub fn report_skipped(from: u64, to: u64, log: &Diagnostics) {
    log.damage("bad_bytes", from, || {
        format!("{} bytes from offset {from} are no frame, and were skipped", to - from)
    });
}

pub fn report_cut(whole_until: u64, log: &Diagnostics) {
    log.truncated(whole_until, || {
        format!(
            "the file is cut, or its writer did not finish; it is whole up to offset {whole_until}"
        )
    });
}

/// # Panics
/// If `bytes` is too short: callers check its length first.
pub fn u32_at(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(*bytes[at..].first_chunk().expect("the length was checked"))
}

/// # Panics
/// As [`u32_at`].
pub fn u64_at(bytes: &[u8], at: usize) -> u64 {
    u64::from_le_bytes(*bytes[at..].first_chunk().expect("the length was checked"))
}
