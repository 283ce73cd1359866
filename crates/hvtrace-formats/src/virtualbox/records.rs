//! Walks a log's records, and finds the next whole one after damage.

use foldhash::HashMap;
use hvtrace_model::{EventType, Transfer};

use super::catalog::{Catalog, Descriptor, Item};
use super::{
    BYTE_ORDER_MARK, DESCRIPTOR_MAGIC, EVENT_MAGIC, HEADER_MAGIC, ITEM_MAGIC, VERSION, number,
};
use crate::{Input, Result};

const READ_BYTES: usize = 256 << 10;
const MAX_DATA_BYTES: u64 = Transfer::MAX_BYTES as u64;
const MAX_TEXT_BYTES: u64 = 64 << 10;
const MAX_ITEMS: u64 = 1024;
/// All descriptors together. They are stored in the metadata of a `.hvt` file.
const MAX_CATALOG_BYTES: u64 = 2 << 20;

enum Fault {
    Cut,
    Bad(String),
}

/// An event whose payload [`Records::next`] has appended.
pub struct Record {
    pub offset: u64,
    pub seq: u64,
    pub time: u64,
    pub number: u32,
}

#[derive(Clone)]
struct Window {
    input: Input,
    start: u64,
    bytes: Vec<u8>,
    /// The bytes of texts and tables so far. Damaged records can claim the same ones again and again.
    claimed: u64,
}

impl Window {
    fn get(&mut self, offset: u64, length: u64) -> Result<&[u8], Fault> {
        if offset + length > self.input.len() {
            return Err(Fault::Cut);
        }
        if offset < self.start || offset + length > self.start + self.bytes.len() as u64 {
            self.input.read_into(offset, READ_BYTES.max(length as usize), &mut self.bytes);
            self.start = offset;
        }
        self.bytes[(offset - self.start) as usize..].get(..length as usize).ok_or(Fault::Cut)
    }

    fn array<const N: usize>(&mut self, offset: u64) -> Result<[u8; N], Fault> {
        self.get(offset, N as u64)?.try_into().or(Err(Fault::Cut))
    }

    /// The text at `offset`, which moves past it.
    fn text(&mut self, offset: &mut u64, length: u64) -> Result<String, Fault> {
        if length > MAX_TEXT_BYTES {
            return Err(Fault::Bad(format!(
                "a text of {length} bytes is over the limit of 64 KiB"
            )));
        }
        *offset += length;
        self.claimed += length;
        Ok(String::from_utf8_lossy(self.get(*offset - length, length)?).into_owned())
    }

    /// Where the next record may start, from `offset` on.
    fn search(&mut self, mut offset: u64) -> Option<u64> {
        let is_magic = |bytes: &[u8]| bytes == EVENT_MAGIC || bytes == DESCRIPTOR_MAGIC;
        loop {
            let length = self.input.len().checked_sub(offset).filter(|&rest| rest >= 8)?.min(4096);
            if let Some(at) = self.get(offset, length).ok()?.windows(8).position(is_magic) {
                return Some(offset + at as u64);
            }
            offset += length - 7;
        }
    }
}

#[derive(Clone)]
pub struct Records {
    window: Window,
    offset: u64,
    /// What has been declared up to `offset`.
    pub catalog: Catalog,
    catalog_bytes: u64,
    /// The size of each item of each descriptor, 0 where each event gives it.
    layouts: HashMap<u32, Vec<u32>>,
    last_seq: u64,
    sizes: Vec<u64>,
}

impl Records {
    /// Reads the header.
    pub fn new(input: &Input) -> Result<Self> {
        let Some(header) = input.array_at::<64>(0).filter(|it| it.starts_with(HEADER_MAGIC)) else {
            return Err(input
                .invalid("it does not start with the 64-byte header of a VirtualBox trace log"));
        };
        let is_marked = |&order: &bool| number(&header[8..12], order) == u64::from(BYTE_ORDER_MARK);
        let big_endian = [false, true].into_iter().find(is_marked);
        let big_endian = big_endian.ok_or_else(|| input.invalid("offset 8: no byte order mark"))?;
        let version = number(&header[12..16], big_endian);
        if version != u64::from(VERSION) {
            return Err(input.invalid(format!("offset 12: only version 1 is known, not {version}")));
        }
        let (pointer_bytes, size_bytes) = (header[24], header[25]);
        if ![pointer_bytes, size_bytes].iter().all(|width| matches!(width, 2 | 4 | 8)) {
            return Err(input.invalid(format!(
                "offset 24: pointers and sizes cannot be {pointer_bytes} and {size_bytes} bytes wide"
            )));
        }
        let (mut window, mut offset) =
            (Window { input: input.clone(), start: 0, bytes: Vec::new(), claimed: 0 }, 64);
        let description = window.text(&mut offset, number(&header[20..24], big_endian));
        let description = description.or(Err(
            input.invalid("offset 20: the description's length is wrong, or the file is cut")
        ))?;
        let (start, descriptors) = (number(&header[32..40], big_endian), Vec::new());
        let catalog =
            Catalog { description, start, big_endian, pointer_bytes, size_bytes, descriptors };
        let (layouts, sizes) = Default::default();
        window.bytes = Vec::new();
        Ok(Self { window, offset, catalog, catalog_bytes: 0, layouts, last_seq: 0, sizes })
    }

    /// The next event. Its payload is appended to `payload`.
    pub fn next(&mut self, payload: &mut Vec<u8>) -> Option<Record> {
        while self.offset < self.window.input.len() {
            let at = self.offset;
            let outcome = self.window.array(at).and_then(|magic| match &magic {
                EVENT_MAGIC => self.event(payload).map(Some),
                DESCRIPTOR_MAGIC => self.descriptor().map(|()| None),
                // Its descriptors would give the same numbers other meanings.
                HEADER_MAGIC => {
                    self.offset = self.window.input.len();
                    Err(Fault::Bad("another log starts; split the file to read it".into()))
                }
                _ => Err(Fault::Bad("no record starts".into())),
            });
            match outcome {
                Ok(None) => {}
                Ok(record) => return record,
                Err(fault) => self.recover(at, fault),
            }
        }
        None
    }

    fn recover(&mut self, at: u64, fault: Fault) {
        let is_hopeless = self.window.claimed > self.window.input.len() + 8 * MAX_CATALOG_BYTES;
        let next = if is_hopeless { None } else { self.window.search(self.offset + 1) };
        let log = self.window.input.diagnostics();
        self.offset = next.unwrap_or(self.window.input.len());
        let cause = match (fault, next) {
            (Fault::Cut, None) => {
                return log
                    .truncated(at, || format!("the file ends inside the record at offset {at}"));
            }
            (Fault::Cut, Some(_)) => "a record claims to run past the end of the file".into(),
            (Fault::Bad(cause), _) => cause,
        };
        let skipped = self.offset - at;
        log.damage("bad_record", at, || {
            format!("offset {at}: {cause}; {skipped} bytes are skipped")
        });
    }

    fn descriptor(&mut self) -> Result<(), Fault> {
        let big_endian = self.catalog.big_endian;
        let word = |bytes: &[u8; 32], at: usize| number(&bytes[at..at + 4], big_endian);
        let (head, mut at) = (self.window.array(self.offset)?, self.offset + 32);
        let (number, count) = (word(&head, 8) as u32, word(&head, 24));
        if self.layouts.contains_key(&number) || number >= EventType::ID_LIMIT {
            return Err(Fault::Bad(format!("descriptor number {number} is taken")));
        } else if count > MAX_ITEMS {
            return Err(Fault::Bad(format!("{count} items are over the limit of {MAX_ITEMS}")));
        }
        let id = self.window.text(&mut at, word(&head, 16))?;
        let description = self.window.text(&mut at, word(&head, 20))?;
        let (mut items, mut layout) = (Vec::new(), Vec::new());
        for _ in 0..count {
            let head: [u8; 32] = self.window.array(at)?;
            if !head.starts_with(ITEM_MAGIC) {
                return Err(Fault::Bad(format!("descriptor {number} lacks an item")));
            }
            at += 32;
            let name = self.window.text(&mut at, word(&head, 8))?;
            let description = self.window.text(&mut at, word(&head, 12))?;
            let (code, raw_bytes) = (word(&head, 16) as u32, word(&head, 20) as u32);
            let item = Item { name, description, code, raw_bytes };
            let unknown = || Fault::Bad(format!("item type {code} is not known"));
            layout.push(self.catalog.shape(&item).ok_or_else(unknown)?.1);
            items.push(item);
        }
        if self.catalog_bytes + at - self.offset > MAX_CATALOG_BYTES {
            return Err(Fault::Bad("the descriptors are over the limit of 2 MiB".into()));
        }
        let (severity, after) = (word(&head, 12) as u32, self.last_seq);
        self.catalog.descriptors.push(Descriptor {
            number,
            id,
            description,
            severity,
            items,
            after,
        });
        self.layouts.insert(number, layout);
        (self.catalog_bytes, self.offset) = (self.catalog_bytes + at - self.offset, at);
        Ok(())
    }

    fn event(&mut self, payload: &mut Vec<u8>) -> Result<Record, Fault> {
        let Catalog { big_endian, size_bytes, .. } = self.catalog;
        let head: [u8; 64] = self.window.array(self.offset)?;
        let field = |at: usize, size: usize| number(&head[at..at + size], big_endian);
        let (length, count, id) = (field(40, 4), field(44, 4), field(52, 4) as u32);
        if length > MAX_DATA_BYTES || count > MAX_ITEMS {
            return Err(Fault::Bad(format!(
                "an event of {length} bytes in {count} raw items is over the limit of 31 MiB in {MAX_ITEMS}"
            )));
        }
        self.window.claimed += count * u64::from(size_bytes);
        let table = self.window.get(self.offset + 64, count * u64::from(size_bytes))?;
        let start = self.offset + 64 + table.len() as u64;
        self.sizes.clear();
        self.sizes.extend(table.chunks(size_bytes.into()).map(|size| number(size, big_endian)));

        let Some(layout) = self.layouts.get(&id) else {
            return Err(Fault::Bad(format!("an event's descriptor, number {id}, is missing")));
        };
        let fixed = layout.iter().map(|&size| u64::from(size)).sum();
        let total = self.sizes.iter().copied().fold(fixed, u64::saturating_add);
        if total != length || layout.iter().filter(|&&size| size == 0).count() as u64 != count {
            return Err(Fault::Bad(format!(
                "an event's sizes do not fit its descriptor, number {id}"
            )));
        }
        let data = self.window.get(start, length)?;
        // The last word of `head` is left behind: it is uninitialised memory of the host.
        payload.extend(head[24..40].iter().chain(&head[48..52]));
        pack(data, layout, &self.sizes, big_endian, payload);
        let record =
            Record { offset: self.offset, seq: field(8, 8), time: field(16, 8), number: id };
        (self.offset, self.last_seq) = (start + length, record.seq);
        Ok(record)
    }
}

/// Appends the fixed items of `data`, and then the variable ones with their `sizes`.
fn pack(data: &[u8], layout: &[u32], sizes: &[u64], big_endian: bool, payload: &mut Vec<u8>) {
    if sizes.is_empty() {
        return payload.extend_from_slice(data);
    }
    for variable in [false, true] {
        let (mut rest, mut sizes) = (data, sizes.iter());
        for &fixed in layout {
            let size = if fixed == 0 { sizes.next().map_or(0, |&size| size as u32) } else { fixed };
            let item;
            (item, rest) = rest.split_at(size as usize);
            if variable && fixed == 0 {
                payload.extend(if big_endian { size.to_be_bytes() } else { size.to_le_bytes() });
                payload.extend_from_slice(item);
                payload.extend(&[0; 3][..item.len().wrapping_neg() % 4]);
            } else if !variable && fixed > 0 {
                payload.extend_from_slice(item);
            }
        }
    }
}
