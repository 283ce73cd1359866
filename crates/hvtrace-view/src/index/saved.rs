//! An index as a file: the pages, then each row's leaves, the layout as JSON, and a trailer.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::Index;
use super::layout::Layout;
use super::row::{LEAF_SPANS, Level, PAGE_SPANS, Row};
use super::store::Page;
use super::summary::{Kind, Shares, Span, Summary};

/// Where the leaves start, where the layout does, and the checksum of both.
type Trailer = [[u8; 8]; 3];

impl Index {
    /// Completes the file, which holds the pages already.
    pub fn save(&self) -> io::Result<()> {
        let leaves_at = self.file.metadata()?.len();
        let (mut at, mut checksum, mut bytes) = (leaves_at, crc32fast::Hasher::new(), Vec::new());
        let mut append = |bytes: &[u8]| -> io::Result<u64> {
            checksum.update(bytes);
            self.file.write_all_at(bytes, at)?;
            at += bytes.len() as u64;
            Ok(at)
        };
        let mut layout_at = leaves_at;
        for row in &self.rows {
            bytes.clear();
            write_row(row, &mut bytes);
            layout_at = append(&bytes)?;
        }
        let end = append(&serde_json::to_vec(&self.layout)?)?;
        let trailer: Trailer =
            [leaves_at, layout_at, checksum.finalize().into()].map(u64::to_le_bytes);
        self.file.write_all_at(trailer.as_flattened(), end)?;
        // The pages have no checksum, so they must be on the disk before the file gets its name.
        self.file.sync_data()
    }

    /// `None` if the file is not whole.
    pub fn load(file: File) -> Option<Self> {
        let end = file.metadata().ok()?.len().checked_sub(size_of::<Trailer>() as u64)?;
        let mut trailer = Trailer::default();
        file.read_exact_at(trailer.as_flattened_mut(), end).ok()?;
        let [leaves_at, layout_at, checksum] = trailer.map(u64::from_le_bytes);
        let mut bytes = vec![0; end.checked_sub(leaves_at)?.try_into().ok()?];
        file.read_exact_at(&mut bytes, leaves_at).ok()?;
        if u64::from(crc32fast::hash(&bytes)) != checksum {
            return None;
        }
        let (leaves, layout) = bytes.split_at_checked(layout_at.checked_sub(leaves_at)? as usize)?;
        let layout: Layout = serde_json::from_slice(layout).ok()?;
        let kinds = layout.layers.iter().flat_map(|it| it.rows.iter().map(|&row| (row, it.kind)));
        let mut kinds: Vec<_> = kinds.collect();
        kinds.sort_unstable_by_key(|&(row, _)| row);
        let mut words = leaves.as_chunks().0.iter().copied().map(u64::from_le_bytes);
        let rows =
            kinds.iter().map(|&(_, kind)| read_row(kind, &mut words)).collect::<Option<_>>()?;
        Some(Self { layout, rows, file })
    }
}

fn write_row(row: &Row, out: &mut Vec<u8>) {
    let mut put = |words: &[u64]| words.iter().for_each(|word| out.extend(word.to_le_bytes()));
    put(&[row.root().count]);
    row.pages.iter().for_each(|page| put(&[page.offset, page.length.into()]));
    for &Summary { start, end, count, busy, peak } in &row.levels[0].summaries {
        put(&[start, end, count, busy, peak.start, peak.end, peak.key]);
    }
    for Shares(slots) in &row.levels[0].shares {
        put(&slots.map(|(key, ticks)| u64::from(key) << 32 | u64::from(ticks.to_bits())));
    }
}

fn take<const N: usize>(words: &mut impl ExactSizeIterator<Item = u64>) -> Option<[u64; N]> {
    (words.len() >= N).then(|| std::array::from_fn(|_| words.next().unwrap_or(0)))
}

fn read_row(kind: Kind, words: &mut impl ExactSizeIterator<Item = u64>) -> Option<Row> {
    let spans = words.next()? as usize;
    let page = |[offset, length]: [u64; 2]| Page { offset, length: length as u16 };
    let summary = |[start, end, count, busy, from, until, key]: [u64; 7]| Summary {
        start,
        end,
        count,
        busy,
        peak: Span { start: from, end: until, key },
    };
    let shares =
        |slots: [u64; 5]| Shares(slots.map(|it| ((it >> 32) as u32, f32::from_bits(it as u32))));
    let (pages, leaves) = (spans.div_ceil(PAGE_SPANS), spans.div_ceil(LEAF_SPANS));
    let pages = (0..pages).map(|_| take(words).map(page)).collect::<Option<_>>()?;
    let is_sound =
        |it: &Summary| it.start <= it.end && it.peak.start <= it.peak.end && it.count > 0;
    let summaries = (0..leaves).map(|_| take(words).map(summary).filter(is_sound));
    let summaries = summaries.collect::<Option<_>>()?;
    let with_shares = if kind.has_shares() { leaves } else { 0 };
    let shares = (0..with_shares).map(|_| take(words).map(shares)).collect::<Option<_>>()?;
    Some(Row::new(kind, Level { summaries, shares }, pages))
}
