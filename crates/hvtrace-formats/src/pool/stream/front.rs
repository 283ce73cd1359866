//! The front of a streamed pool, put together again: its header, schema, owners and history.

use std::collections::BTreeMap;

use hvtrace::{Header, Layout, PoolReader, Region};

use super::frame::Frame;
use crate::pool::records::{set_word, word_at};
use crate::pool::scan::SCHEMA_OFFSET;

/// The header, the status and the largest schema.
const MOST_DESCRIPTION_BYTES: usize = SCHEMA_OFFSET + (4 << 20);
const DESCRIPTOR_BYTES: usize = 128;
const HISTORY_SLOTS: usize = 32;

/// The parts of a description that have come so far, by their offset in the pool.
#[derive(Debug, Default)]
pub(super) struct Parts {
    parts: BTreeMap<usize, Vec<u8>>,
    bytes: usize,
}

impl Parts {
    /// Takes a frame of the description, and returns the front if that completes it.
    pub fn add(&mut self, frame: Frame) -> Option<Front> {
        let offset = frame.argument as usize * 4;
        if offset >= MOST_DESCRIPTION_BYTES || self.bytes > MOST_DESCRIPTION_BYTES {
            *self = Self::default();
            return None;
        }
        self.bytes += frame.body.len();
        self.bytes -= self.parts.insert(offset, frame.body).map_or(0, |earlier| earlier.len());
        let header = Header::parse(self.parts.get(&0)?).ok()?;
        let schema = SCHEMA_OFFSET..SCHEMA_OFFSET + header.schema_bytes as usize;
        if self.bytes < schema.end {
            return None;
        }
        let mut bytes: Vec<u8> = std::mem::take(self).parts.into_values().flatten().collect();
        if crc32fast::hash(&bytes[schema.clone()]) != header.schema_crc {
            return None;
        }
        let layout = header.layout().ok()?;
        bytes.truncate(schema.end);
        bytes
            .resize(layout.descriptor_bytes().end + 4 + HISTORY_SLOTS * layout.settings_bytes(), 0);
        Some(Front { bytes, header, layout, entry: Vec::new(), entry_number: 0, last_change: None })
    }
}

/// All of a pool that lies before its chunks.
#[derive(Debug)]
pub(super) struct Front {
    bytes: Vec<u8>,
    header: Header,
    layout: Layout,
    /// The start of a change of settings that takes several frames, and the producer's number for it.
    entry: Vec<u8>,
    entry_number: u32,
    last_change: Option<u32>,
}

impl Front {
    pub fn reader(&self) -> PoolReader<'_> {
        PoolReader::open(Region::from_bytes(&self.bytes)).expect("its header has been checked")
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    pub fn schema(&self) -> String {
        let text = &self.bytes[SCHEMA_OFFSET..][..self.header.schema_bytes as usize];
        String::from_utf8_lossy(text).into_owned()
    }

    /// Takes the status from a repeated description. Returns false if that is of another pool.
    pub fn refresh(&mut self, frame: &Frame) -> bool {
        let Some((header, status)) = frame.body.split_at_checked(Header::BYTES) else {
            return true;
        };
        if frame.argument != 0 {
            return true;
        }
        let is_same = header == &self.bytes[..Header::BYTES];
        if is_same {
            self.bytes[Header::BYTES..][..status.len()].copy_from_slice(status);
        }
        is_same
    }

    /// Notes whose ring a frame is of.
    pub fn set_owner(&mut self, frame: &Frame) {
        let descriptor =
            self.layout.descriptor_bytes().start + frame.ring as usize * DESCRIPTOR_BYTES;
        set_word(&mut self.bytes, descriptor + 8, 1 | u32::from(frame.level) << 8);
        set_word(&mut self.bytes, descriptor + 12, frame.argument);
    }

    /// Takes a frame of settings. Changes are numbered anew, so that a lost one leaves no hole.
    pub fn add_settings(&mut self, frame: &Frame) {
        let number = word_at(&frame.body, 0);
        if frame.argument == 0 {
            self.entry.clear();
            self.entry_number = number;
        }
        let is_next =
            number == self.entry_number && frame.argument as usize * 4 == self.entry.len();
        if !is_next || self.last_change.is_some_and(|last| number <= last) {
            return;
        }
        self.entry.extend(frame.body.iter().skip(4));
        let entry_bytes = self.layout.settings_bytes();
        if self.entry.len() >= entry_bytes {
            let history = self.layout.descriptor_bytes().end;
            let count = word_at(&self.bytes, history);
            let slot = history + 4 + count as usize % HISTORY_SLOTS * entry_bytes;
            self.bytes[slot..][..entry_bytes].copy_from_slice(&self.entry[..entry_bytes]);
            set_word(&mut self.bytes, history, count.wrapping_add(1));
            self.last_change = Some(number);
        }
    }
}
