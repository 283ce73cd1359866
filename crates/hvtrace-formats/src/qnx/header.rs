//! The text at the start of a file: `TRACE_KEY::value`, with nothing between the pairs.

use memchr::memmem;

use super::slot::Framing;
use crate::{Input, Result};

pub(super) const BEGIN: &[u8] = b"TRACE_HEADER_BEGIN::";
const END: &[u8] = b"TRACE_HEADER_END::";
pub(super) const PREFIX: &str = "TRACE_";
/// A slot has six bits for its CPU.
pub(super) const MAX_CPUS: u32 = 64;

pub(super) struct Header {
    pub text: String,
    pub pairs: Vec<(String, String)>,
    /// The offset of the system page.
    end: u64,
}

impl Header {
    pub fn read(input: &Input) -> Result<Self> {
        let text = input.head().strip_prefix(BEGIN).ok_or_else(|| {
            input.invalid("at offset 0: no TRACE_HEADER_BEGIN, with which a .kev file starts")
        })?;
        let length = memmem::find(text, END).ok_or_else(|| {
            input.invalid(format!(
                "no TRACE_HEADER_END in the first {} bytes: the header is cut short or damaged",
                input.head().len()
            ))
        })?;
        let text = String::from_utf8_lossy(&text[..length]).into_owned();
        Ok(Self { pairs: pairs(&text), text, end: (BEGIN.len() + length + END.len()) as u64 })
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.pairs.iter().find(|pair| pair.0 == key).map(|pair| pair.1.trim())
    }

    pub fn number(&self, key: &str) -> Option<u64> {
        self.get(key)?.parse().ok()
    }

    pub fn cpus(&self) -> Option<u32> {
        self.number("CPU_NUM").filter(|cpus| (1..=MAX_CPUS.into()).contains(cpus)).map(|n| n as u32)
    }

    /// The offset of the first slot. A copy of the target's system page comes before it.
    pub fn first_slot(&self) -> u64 {
        self.end.saturating_add(self.number("SYSPAGE_LEN").unwrap_or(0))
    }

    pub fn framing(&self) -> Framing {
        Framing {
            big_endian: self.get("BIG_ENDIAN") == Some("TRUE")
                || self.get("LITTLE_ENDIAN") == Some("FALSE"),
            buffer_per_cpu: self.number("VER_MAJOR").is_some_and(|version| version >= 2),
        }
    }
}

/// Keys without their prefix, in the order of the text.
pub(super) fn pairs(text: &str) -> Vec<(String, String)> {
    let is_key = |key: &str| key.bytes().all(|byte| byte.is_ascii_graphic() && byte != b':');
    let mut pairs = Vec::<(String, String)>::new();
    for piece in text.split(PREFIX).skip(1) {
        match (piece.split_once("::").filter(|pair| is_key(pair.0)), pairs.last_mut()) {
            (Some((key, value)), _) => pairs.push((key.into(), value.into())),
            // A value, such as a file's name, may hold the prefix too.
            (None, Some((_, value))) => value.extend([PREFIX, piece]),
            (None, None) => {}
        }
    }
    pairs.iter_mut().for_each(|(_, value)| value.truncate(value.trim_end_matches('\n').len()));
    pairs
}
