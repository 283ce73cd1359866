//! Where a file keeps its attributes, records and features. A pipe has only records.

use std::ops::Range;

use linux_perf_data::Feature;

use super::bytes::Bytes;
use crate::input::Cost;
use crate::{Input, Result};

const PIPE_HEADER_BYTES: u64 = 16;
/// An offset and a size.
const SECTION_BYTES: u64 = 16;
/// No `perf_event_attr` is shorter.
const LEAST_ATTRIBUTE_BYTES: u64 = 64;

/// Whether the file is big-endian; `None` if it is no `perf.data`.
pub(super) fn byte_order(head: &[u8]) -> Option<bool> {
    match head.first_chunk()? {
        b"PERFILE2" => Some(false),
        b"2ELIFREP" => Some(true),
        _ => None,
    }
}

#[derive(Default)]
pub(super) struct Header {
    pub big_endian: bool,
    /// It may reach past the end of a file that is cut.
    pub records: Range<u64>,
    /// Each `perf_event_attr`, and then its ids, as a pipe has them.
    pub attributes: Vec<Vec<u8>>,
    pub features: Vec<(Feature, Range<u64>)>,
}

impl Header {
    pub fn read(input: &Input) -> Result<Self> {
        let big_endian =
            byte_order(input.head()).ok_or_else(|| input.invalid("it lacks perf's signature"))?;
        let mut bytes = Bytes { rest: &input.head()[8..], big_endian };
        if bytes.u64() == Some(PIPE_HEADER_BYTES) {
            let records = PIPE_HEADER_BYTES..input.len();
            return Ok(Self { big_endian, records, ..Self::default() });
        }
        Self::of_file(bytes, input)
            .ok_or_else(|| input.invalid("the header of this perf.data is cut or damaged"))
    }

    fn of_file(mut bytes: Bytes<'_>, input: &Input) -> Option<Self> {
        let big_endian = bytes.big_endian;
        let entry_bytes = bytes.u64()?;
        let attributes = attributes(section(&mut bytes)?, entry_bytes, big_endian, input)?;
        let mut records = section(&mut bytes)?;
        let _event_types = section(&mut bytes)?;
        let feature_bits = [bytes.u64()?, bytes.u64()?, bytes.u64()?, bytes.u64()?];

        let mut features = Vec::new();
        // perf writes the size of its records, and the features, as it ends.
        if records.is_empty() {
            records.end = input.len();
            input.diagnostics().truncated(input.len(), || "perf did not finish the file".into());
        } else {
            features = feature_sections(feature_bits, records.end, big_endian, input);
        }
        Some(Self { big_endian, records, attributes, features })
    }
}

fn section(bytes: &mut Bytes<'_>) -> Option<Range<u64>> {
    let offset = bytes.u64()?;
    Some(offset..offset.checked_add(bytes.u64()?)?)
}

/// The bytes of a section, if all are there and the file's budget lets them be held.
pub(super) fn contents(section: &Range<u64>, input: &Input) -> Option<Vec<u8>> {
    let length = section.end - section.start;
    input.afford(length, Cost::Parsed).ok()?;
    let mut bytes = Vec::new();
    input.read_into(section.start, length as usize, &mut bytes).then_some(bytes)
}

/// Each entry of the table is an attribute, and then the section that has its ids.
fn attributes(
    table: Range<u64>,
    entry_bytes: u64,
    big_endian: bool,
    input: &Input,
) -> Option<Vec<Vec<u8>>> {
    if entry_bytes < LEAST_ATTRIBUTE_BYTES + SECTION_BYTES {
        return None;
    }
    let mut attributes = Vec::new();
    let mut id_bytes = 0;
    for entry in contents(&table, input)?.chunks_exact(usize::try_from(entry_bytes).ok()?) {
        let mut entry = Bytes { rest: entry, big_endian };
        let attribute = entry.take(entry_bytes - SECTION_BYTES)?;
        let ids = contents(&section(&mut entry)?, input)?;
        // All entries might point to the same ids.
        id_bytes += ids.len() as u64;
        if id_bytes > input.len() {
            return None;
        }
        attributes.push([attribute, &ids].concat());
    }
    Some(attributes)
}

/// The table at `offset` has a section for each bit that is set.
fn feature_sections(
    bits: [u64; 4],
    mut offset: u64,
    big_endian: bool,
    input: &Input,
) -> Vec<(Feature, Range<u64>)> {
    let mut sections = Vec::new();
    for number in (0..256).filter(|&number| bits[number / 64] >> (number % 64) & 1 != 0) {
        let entry = input.array_at::<{ SECTION_BYTES as usize }>(offset);
        let found = entry.and_then(|entry| section(&mut Bytes { rest: &entry, big_endian }));
        let Some(found) = found.filter(|section| section.end <= input.len()) else {
            input.diagnostics().truncated(input.len(), || {
                format!("the file is cut at offset {}; perf describes its events last", input.len())
            });
            break;
        };
        sections.push((Feature(number as u32), found));
        offset += SECTION_BYTES;
    }
    sections
}
