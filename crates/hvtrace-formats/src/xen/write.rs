//! Writes a Xen trace back in xentrace's formats, for xenalyze and for older scripts.

use std::collections::BTreeMap;
use std::io::{self, Write};

use foldhash::HashMap;
use hvtrace_engine::InTimeOrder;
use hvtrace_model::{Entry, Event, EventType, Location, Mark, Origin, Ticks, Trace};

use super::fixed::PAYLOAD_BYTES;
use super::id;
use super::record::{ID_MASK, MAX_WORDS, header};
use super::source::{Release, Variant};
use super::windows::CPU_LIMIT;

/// The bytes of all CPUs together that start a new round of windows.
const ROUND_BYTES: usize = 1 << 20;

/// Calls `each` with the source and CPU of every Xen event, in time order. It tells the user of all that the
/// format cannot hold: other sources, gaps with no loss record, and bytes past `limit`.
fn each_event(
    trace: &Trace,
    limit: usize,
    mut accepts: impl FnMut(&Origin, &Entry<'_>) -> bool,
    mut each: impl FnMut(usize, u32, Event<'_>) -> io::Result<()>,
) -> io::Result<()> {
    let is_xen: Vec<_> =
        trace.sources().iter().map(|it| it.dialect == super::DIALECT.name).collect();
    if !is_xen.contains(&true) {
        return Err(io::Error::other("only Xen's events can be written in xentrace's formats"));
    }
    let (mut foreign, mut shortened, mut gaps) = (0u64, 0u64, 0u64);
    let (mut entries, mut after_gap) = (trace.entries(), vec![false; trace.tracks().len()]);
    while let Some((origin, entry)) = entries.next() {
        match entry {
            _ if !accepts(origin, &entry) => {}
            Entry::Event(event)
                if is_xen[origin.source] && event.id <= ID_MASK && origin.cpu < CPU_LIMIT =>
            {
                let reported =
                    std::mem::take(&mut after_gap[origin.track]) && event.id == id::LOST_RECORDS;
                gaps -= u64::from(reported);
                shortened += u64::from(event.payload.len() > limit);
                let payload = &event.payload[..event.payload.len().min(limit)];
                each(origin.source, origin.cpu, Event { payload, ..event })?;
            }
            Entry::Event(_) => foreign += 1,
            Entry::Mark(_, Mark::Lost(_)) if is_xen[origin.source] => {
                (after_gap[origin.track], gaps) = (true, gaps + 1);
            }
            Entry::Mark(..) => {}
        }
    }
    let tell = |count: u64, kind, what: &str| {
        if count > 0 {
            trace.diagnostics.note(kind, || format!("{what}: {count}"));
        }
    };
    tell(foreign, "not_xen", "events left out because they are not Xen's");
    tell(shortened, "words_dropped", &format!("events cut to the format's {} words", limit / 4));
    tell(
        gaps,
        "gaps_dropped",
        "gaps that the output does not show, as Xen logged no loss for them",
    );
    Ok(())
}

/// Whether Xen logs this event without a time.
fn is_untimed(id: u32) -> bool {
    matches!(id >> 12, 0x82 | 0x40f) || (0x10f004..0x110000).contains(&id)
}

/// The bytes that the fields of `event` cover, unless they have no end.
fn logged_bytes(event: &EventType) -> Option<usize> {
    let end = |location| match location {
        Location::Fixed { offset, size } => Some(offset as usize + size as usize),
        Location::Bits { offset, size, .. } => Some(offset as usize + usize::from(size)),
        Location::Constant(_) => Some(0),
        _ => None,
    };
    event.fields.iter().try_fold(0, |bytes, field| Some(end(field.location)?.max(bytes)))
}

#[derive(Default)]
struct Window {
    records: Vec<u8>,
    time: Option<Ticks>,
}

impl Window {
    fn push(&mut self, event: &Event<'_>) {
        let timed = self.time.replace(event.time) != Some(event.time) || !is_untimed(event.id);
        self.records.extend(header(event.id, timed, event.payload.len().div_ceil(4)).to_le_bytes());
        if timed {
            self.records.extend(event.time.to_le_bytes());
        }
        self.records.extend_from_slice(event.payload);
        self.records.resize(self.records.len().next_multiple_of(4), 0);
    }
}

/// xenalyze expects what xentrace does: a window for each CPU that has records, in order.
fn write_round(windows: &mut BTreeMap<u32, Window>, out: &mut dyn Write) -> io::Result<()> {
    for (&cpu, window) in windows.iter_mut().filter(|(_, window)| !window.records.is_empty()) {
        let words = [header(id::WINDOW, false, 2), cpu, window.records.len() as u32];
        out.write_all(words.map(u32::to_le_bytes).as_flattened())?;
        out.write_all(&std::mem::take(&mut window.records))?;
    }
    Ok(())
}

/// Writes the Xen events that `accepts` takes as xentrace does. What the format cannot hold is
/// told in the trace's diagnostics.
pub fn write(
    trace: &Trace,
    out: &mut dyn Write,
    accepts: impl FnMut(&Origin, &Entry<'_>) -> bool,
) -> io::Result<()> {
    let variants: Vec<_> = trace.sources().iter().map(Variant::of).collect();
    if variants.iter().any(|variant| variant.fixed && variant.release == Release::V3_1) {
        let advice = "Xen 3.1's HVM records would be misread in today's format; use xentrace-fixed";
        return Err(io::Error::other(advice));
    }
    let (mut windows, mut pending) = (BTreeMap::<u32, Window>::new(), 0);
    let mut sizes = HashMap::default();
    each_event(trace, 4 * MAX_WORDS, accepts, |source, cpu, mut event| {
        // A fixed record's unused words would be taken for another layout.
        if variants[source].fixed {
            let size =
                || logged_bytes(trace.sources()[source].schema.get(event.id, PAYLOAD_BYTES)?);
            let size = sizes.entry((source, event.id)).or_insert_with(size);
            event.payload =
                size.and_then(|size| event.payload.get(..size)).unwrap_or(event.payload);
        }
        windows.entry(cpu).or_default().push(&event);
        pending += 12 + event.payload.len();
        if pending >= ROUND_BYTES {
            pending = 0;
            write_round(&mut windows, out)?;
        }
        Ok(())
    })?;
    if windows.is_empty() {
        // An empty window keeps the file recognisable.
        return out
            .write_all([header(id::WINDOW, false, 2), 0, 0].map(u32::to_le_bytes).as_flattened());
    }
    write_round(&mut windows, out)
}

/// As [`write()`], in the man page's records, packed to 36 bytes.
pub fn write_fixed(
    trace: &Trace,
    out: &mut dyn Write,
    accepts: impl FnMut(&Origin, &Entry<'_>) -> bool,
) -> io::Result<()> {
    let mut out = io::BufWriter::with_capacity(1 << 16, out);
    each_event(trace, PAYLOAD_BYTES, accepts, |_, cpu, event| {
        let mut record = [0; 16 + PAYLOAD_BYTES];
        record[..4].copy_from_slice(&cpu.to_le_bytes());
        record[4..12].copy_from_slice(&event.time.to_le_bytes());
        record[12..16].copy_from_slice(&event.id.to_le_bytes());
        record[16..][..event.payload.len()].copy_from_slice(event.payload);
        out.write_all(&record)
    })?;
    out.flush()
}
