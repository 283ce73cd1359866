//! `print` for traces that need more than a line for each record: those of devices, and those whose
//! records have headers to show.

use std::collections::BTreeMap;
use std::io;

use anyhow::{Context, Result};
use hvtrace_analysis::Selection;
use hvtrace_engine::InTimeOrder;
use hvtrace_model::{DeviceReader, Entry, Event, Operation, Origin, Selector, Topic, Trace};

use super::Args;
use super::device_lines::Lines;
use super::printer::Printer;
use crate::output::CANNOT_WRITE;

/// Lines wait for an earlier transfer to become whole until they take this much memory.
const MAX_WAITING_BYTES: usize = 256 << 20;

/// Whether the plain path will not do.
pub fn is_needed(trace: &Trace, args: &Args) -> bool {
    let has_headers = trace.sources().iter().any(|source| source.schema.header_fields.is_some());
    let has_devices = trace.how_to_enable(Topic::Devices).is_some();
    has_headers || !args.raw && has_devices || args.devices.is_filter()
}

pub fn print(
    trace: &Trace,
    args: &Args,
    selector: Selector,
    printer: &mut Printer<'_>,
) -> Result<()> {
    let (options, limit) = (args.devices.options()?, args.limit.unwrap_or(u64::MAX));
    let lines = Lines { trace, options: &options, dump: args.dump };
    let mut queue = Queue { lines: &lines, limit, waiting: BTreeMap::new(), bytes: 0 };
    let (mut selection, mut entries) = (Selection::new(trace, selector), trace.entries());
    let mut reader = DeviceReader::new(trace, args.dump);
    while let Some((origin, entry)) = entries.next() {
        let selected = selection.accepts(origin, &entry);
        let is_part = !args.raw && reader.take(origin, &entry, selected);
        queue.release(&mut reader, printer).context(CANNOT_WRITE)?;
        if printer.events() >= limit {
            return Ok(());
        } else if is_part
            || !selected
            || args.devices.is_filter() && matches!(entry, Entry::Event(_))
        {
            continue;
        } else if reader.oldest_open().is_some() {
            queue.add(reader.position(), Line::of(origin, entry));
        } else {
            lines.entry(printer, origin, &entry).context(CANNOT_WRITE)?;
        }
    }
    reader.finish();
    queue.release(&mut reader, printer).context(CANNOT_WRITE)?;
    options.note_unmatched(trace, reader.devices());
    Ok(())
}

enum Line {
    Operation(Operation),
    /// An event's payload is kept beside it.
    Entry(Origin, Entry<'static>, Vec<u8>),
}

impl Line {
    fn of(origin: &Origin, entry: Entry<'_>) -> Self {
        match entry {
            Entry::Mark(time, mark) => Self::Entry(*origin, Entry::Mark(time, mark), Vec::new()),
            Entry::Event(Event { time, seq, id, payload }) => Self::Entry(
                *origin,
                Entry::Event(Event { time, seq, id, payload: &[] }),
                payload.into(),
            ),
        }
    }

    fn bytes(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Operation(operation) => {
                    operation.transfer.as_ref().map_or(0, |it| it.data.len())
                }
                Self::Entry(.., payload) => payload.len(),
            }
    }
}

/// Keeps lines in the order of their first records.
struct Queue<'a> {
    lines: &'a Lines<'a>,
    limit: u64,
    /// By position in the trace. One record may mean several operations.
    waiting: BTreeMap<u64, Vec<Line>>,
    bytes: usize,
}

impl Queue<'_> {
    fn add(&mut self, position: u64, line: Line) {
        self.bytes += line.bytes();
        self.waiting.entry(position).or_insert_with(|| Vec::with_capacity(1)).push(line);
    }

    /// Takes the reader's operations, and prints all that no open transfer comes before.
    fn release(
        &mut self,
        reader: &mut DeviceReader<'_>,
        printer: &mut Printer<'_>,
    ) -> io::Result<()> {
        while let Some(operation) = reader.pop() {
            let (options, name) = (self.lines.options, reader.devices().name(operation.device));
            if !(operation.selected && options.shows(name) && options.covers(&operation)) {
                continue;
            } else if self.waiting.is_empty()
                && operation.transfer.is_none()
                && reader.oldest_open().is_none()
            {
                self.write(&Line::Operation(operation), reader, printer)?;
            } else {
                self.add(operation.position, Line::Operation(operation));
            }
        }
        let barrier = reader.oldest_open().map_or(u64::MAX, |open| open.position);
        while let Some(first) = self.waiting.first_entry()
            && (*first.key() < barrier || self.bytes > MAX_WAITING_BYTES)
        {
            for line in first.remove() {
                self.bytes -= line.bytes();
                self.write(&line, reader, printer)?;
            }
        }
        Ok(())
    }

    fn write(
        &self,
        line: &Line,
        reader: &DeviceReader<'_>,
        printer: &mut Printer<'_>,
    ) -> io::Result<()> {
        match line {
            _ if printer.events() >= self.limit => Ok(()),
            Line::Operation(operation) => {
                self.lines.operation(printer, reader.devices(), operation)
            }
            Line::Entry(origin, Entry::Event(event), payload) => {
                self.lines.entry(printer, origin, &Entry::Event(Event { payload, ..*event }))
            }
            Line::Entry(origin, mark, _) => self.lines.entry(printer, origin, mark),
        }
    }
}
