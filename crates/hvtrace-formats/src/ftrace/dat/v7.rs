//! Version 7: a chain of option sections, which point to all the rest.

use std::collections::BTreeSet;

use hvtrace_model::Diagnostics;

use super::contents::{Area, BUFFER, Contents, LATENCY};
use super::scanner::{BLOCK_LIMIT, Scan, Scanner};
use super::unpack::{Packing, Unpacker};
use crate::Input;
use crate::ftrace::PageLayout;
use crate::input::{Budget, Cost};

const DONE: u64 = 0;
const HEADERS: u64 = 16;
const FTRACE_FORMATS: u64 = 17;
const EVENT_FORMATS: u64 = 18;
const STRINGS: u64 = 20;
const THREAD_NAMES: u64 = 21;
const BUFFER_TEXT: u64 = 22;

const PACKED: u64 = 1;
const SECTION_HEADER_BYTES: u64 = 16;

struct File<'a> {
    scanner: Scanner,
    packing: Option<Packing>,
    contents: &'a mut Contents,
    /// The sections read so far, so that no loop of offsets can be followed for ever.
    seen: BTreeSet<u64>,
    budget: Budget,
    /// What those sections have unpacked to.
    unpacked: u64,
}

pub(super) fn read(scanner: &mut Scanner, contents: &mut Contents, input: &Input) -> Scan<()> {
    let (diagnostics, budget) = (input.diagnostics(), input.budget());
    let packing = match scanner.string()?.as_str() {
        "none" => None,
        "zstd" => Some(Packing::Zstd),
        "zlib" => Some(Packing::Zlib),
        other => {
            return Err(format!("it is compressed with {other:?}; only zstd and zlib are known"));
        }
    };
    scanner.string()?;
    let mut next = scanner.number(8)?;
    let mut file = File {
        scanner: scanner.at(0),
        packing,
        contents,
        seen: BTreeSet::new(),
        budget,
        unpacked: 0,
    };
    let mut outcome = Ok(());
    while next != 0 && outcome.is_ok() {
        outcome = file.options(next, diagnostics).map(|following| next = following);
    }
    if outcome.is_err() || file.contents.areas.is_empty() {
        let found = file.salvage(scanner.offset());
        if let (true, Err(cause)) = (found, &outcome) {
            diagnostics.truncated(next, || {
                format!("the list of CPUs is missing ({cause}); pages were found without it, and their CPUs numbered in order")
            });
            return Ok(());
        }
    }
    outcome
}

impl File<'_> {
    /// The id, flags and size of the section at `offset`, and a scanner just past its header.
    fn header(&self, offset: u64) -> Scan<(u64, u64, u64, Scanner)> {
        let mut scanner = self.scanner.at(offset);
        let (id, flags, _description) =
            (scanner.number(2)?, scanner.number(2)?, scanner.number(4)?);
        Ok((id, flags, scanner.number(8)?, scanner))
    }

    fn section(&mut self, id: u64, offset: u64) -> Scan<Scanner> {
        let (found, flags, _, mut scanner) = self.header(offset)?;
        if found != id || !self.seen.insert(offset) {
            return Err(format!("offset {offset} does not hold a new section {id}"));
        }
        let Some(packing) = self.packing.filter(|_| flags & PACKED != 0) else {
            return Ok(scanner);
        };
        let (packed, size, mut plain) = (scanner.number(4)?, scanner.number(4)?, Vec::new());
        if self.unpacked + size > self.budget.bytes(Cost::Parsed) {
            return Err(format!("at offset {offset}, {}", self.budget));
        }
        self.unpacked += size;
        if size > BLOCK_LIMIT
            || !Unpacker::new(packing).unpack(scanner.bytes(packed)?, size as usize, &mut plain)
        {
            return Err(format!("the section at offset {offset} cannot be decompressed"));
        }
        Ok(scanner.within(plain))
    }

    /// Reads one section of options, and returns the offset of the next.
    fn options(&mut self, offset: u64, diagnostics: &Diagnostics) -> Scan<u64> {
        let mut options = self.section(DONE, offset)?;
        loop {
            let (id, size) = (options.number(2)?, options.number(4)?);
            let bytes = options.bytes(size)?.to_vec();
            let mut data = options.within(bytes);
            let outcome = match id {
                DONE => return data.number(8),
                BUFFER => self.buffer(&mut data),
                BUFFER_TEXT => return Err(LATENCY.into()),
                HEADERS..=THREAD_NAMES => data.number(8).and_then(|at| self.metadata(id, at)),
                _ => self.contents.take_option(id, &mut data, size),
            };
            if let Err(cause) = outcome {
                diagnostics
                    .damage("bad_option", offset, || format!("option {id} is left out: {cause}"));
            }
        }
    }

    fn metadata(&mut self, id: u64, offset: u64) -> Scan<()> {
        if !matches!(id, HEADERS | FTRACE_FORMATS | EVENT_FORMATS | STRINGS | THREAD_NAMES) {
            return Ok(());
        }
        let scanner = &mut self.section(id, offset)?;
        match id {
            HEADERS => self.contents.read_headers(scanner),
            FTRACE_FORMATS => self.contents.read_system("ftrace", scanner),
            EVENT_FORMATS => self.contents.read_systems(scanner),
            STRINGS => scanner.text(4).map(|text| self.contents.strings = text),
            _ => scanner.text(8).map(|text| self.contents.thread_names = text),
        }
    }

    fn buffer(&mut self, data: &mut Scanner) -> Scan<()> {
        let (section, instance, clock) = (data.number(8)?, data.string()?, data.string()?);
        let page_bytes = data.number(4)? as usize;
        if !PageLayout::SIZES.contains(&page_bytes) {
            return Err(format!("instance {instance:?} claims pages of {page_bytes} bytes"));
        }
        let flags = self.header(section)?.1;
        let packing = self.packing.filter(|_| flags & PACKED != 0);
        self.contents.clocks.insert(instance.clone(), clock);
        for _ in 0..data.number(4)? {
            let (cpu, offset, size) = (data.number(4)? as u32, data.number(8)?, data.number(8)?);
            self.contents.add_area(Area {
                instance: instance.clone(),
                cpu,
                offset,
                size,
                page_bytes,
                packing,
            })?;
        }
        Ok(())
    }

    /// The list of CPUs is written last, so a file that was cut has none. Sections lie end to end,
    /// though: this walks them from `offset`, and says whether it came to any pages.
    fn salvage(&mut self, mut offset: u64) -> bool {
        let had_areas = !self.contents.areas.is_empty();
        while let (false, Ok((id, flags, size, scanner))) = (had_areas, self.header(offset)) {
            if id == BUFFER {
                let page_bytes = self.contents.layout.page_bytes;
                let packing = self.packing.filter(|_| flags & PACKED != 0);
                // The size is filled in once the pages are written.
                let end = if size == 0 { u64::MAX } else { scanner.offset().saturating_add(size) };
                for (cpu, (offset, size)) in (0..).zip(super::salvage::runs(
                    scanner,
                    end,
                    page_bytes as u64,
                    packing.is_some(),
                )) {
                    let area =
                        Area { instance: String::new(), cpu, offset, size, page_bytes, packing };
                    if self.contents.add_area(area).is_err() {
                        break;
                    }
                }
                return !self.contents.areas.is_empty();
            }
            // One that was read already is refused, which is all that an error can mean here.
            let _ = self.metadata(id, offset);
            offset = offset.saturating_add(size).saturating_add(SECTION_HEADER_BYTES);
        }
        false
    }
}
