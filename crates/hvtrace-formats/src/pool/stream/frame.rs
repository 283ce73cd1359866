//! The frames of a stream. `docs/reference/format-stream.md` describes them.

use crate::pool::records::word_at;

/// The most bytes between two zeros that can be a frame.
const MOST_BYTES: usize = 253;
const HEAD_BYTES: usize = 12;
const CHECKSUM_BYTES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Description,
    Settings,
    Records,
    More,
    Quiet,
    End,
    /// Of a later version.
    Unknown,
}

/// A frame whose checksum is right.
#[derive(Clone, Debug)]
pub(super) struct Frame {
    pub kind: Kind,
    pub level: u8,
    pub ring: u32,
    pub number: u32,
    pub argument: u32,
    pub body: Vec<u8>,
}

impl Frame {
    fn decode(encoded: &mut [u8]) -> Option<Self> {
        let length = cobs::decode_in_place(encoded).ok()?;
        if length < HEAD_BYTES + CHECKSUM_BYTES || length % 4 != 0 {
            return None;
        }
        let (checked, checksum) = encoded[..length].split_at(length - CHECKSUM_BYTES);
        if crc32fast::hash(checked) != word_at(checksum, 0) {
            return None;
        }
        let kind = match checked[0] {
            1 => Kind::Description,
            2 => Kind::Settings,
            3 => Kind::Records,
            4 => Kind::More,
            5 => Kind::Quiet,
            6 => Kind::End,
            _ => Kind::Unknown,
        };
        Some(Self {
            kind,
            level: checked[1],
            ring: word_at(checked, 0) >> 16,
            number: word_at(checked, 4),
            argument: word_at(checked, 8),
            body: checked[HEAD_BYTES..].to_vec(),
        })
    }
}

/// Cuts bytes into frames. Whatever else is on the line, such as a console's text, is skipped.
#[derive(Clone, Debug, Default)]
pub(super) struct Deframer {
    /// The bytes since the last zero, up to one more than a frame can have.
    encoded: Vec<u8>,
}

impl Deframer {
    /// Takes bytes from the front of `bytes` until they complete a frame, or there are no more.
    pub fn next(&mut self, bytes: &mut &[u8]) -> Option<Frame> {
        loop {
            let length = bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len());
            let room = MOST_BYTES + 1 - self.encoded.len();
            self.encoded.extend_from_slice(&bytes[..length.min(room)]);
            let Some(rest) = bytes.get(length + 1..) else {
                *bytes = &[];
                return None;
            };
            *bytes = rest;
            let may_be_frame = (HEAD_BYTES..=MOST_BYTES).contains(&self.encoded.len());
            let frame = if may_be_frame { Frame::decode(&mut self.encoded) } else { None };
            self.encoded.clear();
            if frame.is_some() {
                return frame;
            }
        }
    }
}
