//! The HTML that systrace writes: a viewer of some megabytes, and then each trace in a script
//! element of its own.

use std::io::Read;
use std::ops::Range;

use super::Input;
use super::decompress::Unpacker;
use crate::Result;

const SECTION_START: &[u8] = b"<script class=\"trace-data\" type=\"application/text\">";
const SECTION_END: &[u8] = b"</script>";
/// A page has three or four.
const MOST_SECTIONS: usize = 16;

/// The contents of the page's data sections; none if `input` is no such page.
pub(crate) fn sections(input: &Input) -> Result<Vec<Input>> {
    let mut sections = Vec::new();
    if !is_html(input.head()) {
        return Ok(sections);
    }
    let mut unpacker = Unpacker::within(input.budget());
    let mut offset = 0;
    while sections.len() < MOST_SECTIONS
        && let Some(range) = next_section(input, offset)
    {
        let stream = input.reader_at(range.start).take(range.end - range.start);
        let log = input.diagnostics();
        let store = unpacker.unpack(input.name(), stream, log)?;
        sections.push(Input::new(input.name(), None, store, input.budget(), log.clone()));
        offset = range.end;
    }
    Ok(sections)
}

fn is_html(head: &[u8]) -> bool {
    let start = head[..head.len().min(256)].to_ascii_lowercase();
    memchr::memmem::find(&start, b"<html").is_some()
        || memchr::memmem::find(&start, b"<!doctype html").is_some()
}

fn next_section(input: &Input, offset: u64) -> Option<Range<u64>> {
    let start = input.find(SECTION_START, offset)? + SECTION_START.len() as u64;
    let end = input.find(SECTION_END, start).unwrap_or(input.len());
    Some(start..end)
}
