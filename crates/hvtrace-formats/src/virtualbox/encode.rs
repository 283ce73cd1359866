//! Writes records that VirtualBox's own reader accepts: little-endian, with 64-bit sizes.

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};

use foldhash::HashMap;

use super::catalog::{Catalog, Descriptor, Item, RAW};
use super::dbgf::Known;
use super::{
    BYTE_ORDER_MARK, CLOSES, DESCRIPTOR_MAGIC, EVENT_MAGIC, Grouping, HEADER_MAGIC, ITEM_MAGIC,
    OPENS, VERSION,
};

/// The most that VirtualBox's reader takes.
const MAX_DESCRIPTION_BYTES: usize = 1023;
const MAX_NAME_BYTES: usize = 127;
const MAX_ITEMS: usize = 127;
const MAX_RAW_BYTES: u32 = (1 << 20) - 1;
const MAX_SEVERITY: u32 = 4;

/// One item of an event.
#[derive(Clone, Copy)]
pub enum Datum<'a> {
    /// The bits of any item but a raw one.
    Number(u64),
    Raw(&'a [u8]),
}

pub struct Encoder<'a> {
    out: BufWriter<&'a mut dyn Write>,
    widths: Catalog,
    /// For each descriptor, the size of each item, 0 where each event gives it.
    layouts: Vec<Vec<u32>>,
    ids: BTreeSet<String>,
    known: HashMap<Known, u32>,
    seq: u64,
}

fn clipped(description: &str) -> &str {
    &description[..description.floor_char_boundary(MAX_DESCRIPTION_BYTES)]
}

impl<'a> Encoder<'a> {
    pub fn new(out: &'a mut dyn Write, description: &str, start: u64) -> io::Result<Self> {
        let widths = Catalog { pointer_bytes: 8, size_bytes: 8, ..Catalog::default() };
        let (layouts, ids, known) = Default::default();
        let out = BufWriter::with_capacity(64 << 10, out);
        let mut encoder = Self { out, widths, layouts, ids, known, seq: 0 };
        let description = clipped(description);
        let words = [
            BYTE_ORDER_MARK,
            VERSION,
            0,
            description.len() as u32,
            u32::from_le_bytes([8, 8, 0, 0]),
            0,
        ];
        encoder.head(HEADER_MAGIC, words)?;
        encoder.out.write_all([start, 0, 0, 0].map(u64::to_le_bytes).as_flattened())?;
        encoder.out.write_all(description.as_bytes())?;
        Ok(encoder)
    }

    fn head(&mut self, magic: &[u8; 8], words: [u32; 6]) -> io::Result<()> {
        self.out.write_all(magic)?;
        self.out.write_all(words.map(u32::to_le_bytes).as_flattened())
    }

    /// Writes a descriptor, and returns its number here. One that breaks a rule is an error.
    pub fn declare(&mut self, descriptor: &Descriptor) -> io::Result<u32> {
        let Descriptor { id, description, severity, items, .. } = descriptor;
        let is_name = |name: &str| (1..=MAX_NAME_BYTES).contains(&name.len());
        let size = |item: &Item| {
            let (_, size) = self.widths.shape(item)?;
            (is_name(&item.name) && size <= MAX_RAW_BYTES).then_some(size)
        };
        let layout: Option<Vec<_>> = items.iter().map(size).collect();
        let is_valid = is_name(id) && items.len() <= MAX_ITEMS && *severity <= MAX_SEVERITY;
        let Some(layout) = layout.filter(|_| is_valid && self.ids.insert(id.clone())) else {
            return Err(io::Error::other(format!(
                "VirtualBox could not read the descriptor of {id:?}: it needs a unique id, names of 1 to \
                 127 bytes, under 128 items of under 1 MiB, and a known severity"
            )));
        };
        let (number, description) = (self.layouts.len() as u32, clipped(description));
        let [id_bytes, description_bytes, count] =
            [id.len(), description.len(), items.len()].map(|n| n as u32);
        self.head(DESCRIPTOR_MAGIC, [number, *severity, id_bytes, description_bytes, count, 0])?;
        write!(self.out, "{id}{description}")?;
        for Item { name, description, code, raw_bytes } in items {
            let (description, raw_bytes) =
                (clipped(description), if *code == RAW { *raw_bytes } else { 0 });
            self.head(
                ITEM_MAGIC,
                [name.len() as u32, description.len() as u32, *code, raw_bytes, 0, 0],
            )?;
            write!(self.out, "{name}{description}")?;
        }
        self.layouts.push(layout);
        Ok(number)
    }

    /// The number of an event of the tracer's or ours, declared if this is its first use.
    pub fn number_of(&mut self, known: Known) -> io::Result<u32> {
        if let Some(&number) = self.known.get(&known) {
            return Ok(number);
        }
        let number = self.declare(&known.descriptor())?;
        self.known.insert(known, number);
        Ok(number)
    }

    /// Writes an event. `data` must fit the items of descriptor `number`.
    pub fn event(
        &mut self,
        number: u32,
        time: u64,
        grouping: Grouping,
        data: &[Datum<'_>],
    ) -> io::Result<()> {
        let items = || self.layouts[number as usize].iter().map(|&size| size as usize).zip(data);
        let sizes = || {
            items().filter_map(|item| match item {
                (0, Datum::Raw(bytes)) => Some(bytes.len()),
                _ => None,
            })
        };
        let length = items().map(|(size, _)| size).chain(sizes()).sum::<usize>() as u32;
        let (out, Grouping { group, parent, flags }) = (&mut self.out, grouping);
        self.seq += 1;
        out.write_all(EVENT_MAGIC)?;
        out.write_all([self.seq, time, group, parent].map(u64::to_le_bytes).as_flattened())?;
        let words = [length, sizes().count() as u32, flags & (OPENS | CLOSES), number, 0, 0];
        out.write_all(words.map(u32::to_le_bytes).as_flattened())?;
        sizes().try_for_each(|size| out.write_all(&(size as u64).to_le_bytes()))?;
        items().try_for_each(|(size, datum)| match datum {
            Datum::Number(number) => out.write_all(&number.to_le_bytes()[..size]),
            Datum::Raw(bytes) => out.write_all(bytes),
        })
    }

    /// Says that `count` events were lost.
    pub fn loss(&mut self, time: u64, count: Option<u64>) -> io::Result<()> {
        let number = self.number_of(Known::Lost)?;
        self.event(number, time, Grouping::default(), &[Datum::Number(count.unwrap_or(u64::MAX))])
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.out.flush()
    }
}
