//! The lines of devices' operations, and of records with headers.

use std::io;

use hvtrace_analysis::devices::Options;
use hvtrace_model::{
    Access, DeviceAction, Devices, Entry, Event, Operation, Origin, Trace, Transfer, Value,
};

use super::buffer::Buffer;
use super::printer::Printer;
use super::values::Syntax;
use crate::render::Time;

const NAME_COLUMNS: usize = 20;
const DUMP_ROW: usize = 16;

/// Writes `name key=value ...`, or the same as JSON.
struct Pairs<'a> {
    out: &'a mut Buffer,
    syntax: Syntax,
    /// Spaces that are owed before the first pair of a line of text.
    padding: usize,
    is_first: bool,
}

impl<'a> Pairs<'a> {
    fn new(out: &'a mut Buffer, syntax: Syntax, name: &str, id: u32) -> Self {
        let start = out.len();
        syntax.name(out, name);
        let padding = NAME_COLUMNS.saturating_sub(out.len() - start);
        if syntax == Syntax::Json {
            out.put(",\"id\":");
            out.decimal(id.into());
        }
        Self { out, syntax, padding, is_first: false }
    }

    fn begin_fields(&mut self) {
        if self.syntax == Syntax::Json {
            self.out.put(",\"fields\":{");
            self.is_first = true;
        }
    }

    fn add(&mut self, key: &str, value: Value<'_>) {
        match self.syntax {
            Syntax::Text => {
                self.out.put(&[b' '; NAME_COLUMNS + 1][..=std::mem::take(&mut self.padding)])
            }
            Syntax::Json if std::mem::take(&mut self.is_first) => {}
            Syntax::Json => self.out.put(","),
        }
        self.syntax.name(self.out, key);
        self.out.put(if self.syntax == Syntax::Text { "=" } else { ":" });
        self.syntax.value(self.out, value);
    }

    fn word(&mut self, key: &str, word: &str) {
        self.add(key, Value::Enum(0, Some(word)));
    }

    fn hex(&mut self, key: &str, number: impl Into<Option<u64>>) {
        number.into().into_iter().for_each(|number| self.add(key, Value::Hex(number)));
    }

    fn decimal(&mut self, key: &str, number: Option<impl Into<u64>>) {
        number.into_iter().for_each(|number| self.add(key, Value::Unsigned(number.into())));
    }

    /// Text has the direction in the event's name.
    fn direction(&mut self, write: bool) {
        if self.syntax == Syntax::Json {
            self.add("write", Value::Bool(write));
        }
    }

    fn end(self) {
        self.out.put(if self.syntax == Syntax::Json { "}}\n" } else { "\n" });
    }
}

pub struct Lines<'a> {
    pub trace: &'a Trace,
    pub options: &'a Options,
    pub dump: bool,
}

impl Lines<'_> {
    /// An entry that is part of no operation.
    pub fn entry(
        &self,
        printer: &mut Printer<'_>,
        origin: &Origin,
        entry: &Entry<'_>,
    ) -> io::Result<()> {
        match entry {
            Entry::Event(event)
                if self.trace.sources()[origin.source].schema.header_fields.is_some() =>
            {
                self.record(printer, origin, event)
            }
            _ => printer.entry(origin, entry),
        }
    }

    /// A record as it is stored. In JSON, what its header says stands beside its `fields`.
    fn record(
        &self,
        printer: &mut Printer<'_>,
        origin: &Origin,
        event: &Event<'_>,
    ) -> io::Result<()> {
        let schema = &self.trace.sources()[origin.source].schema;
        let Some(known) = schema.get(event.id, event.payload.len()) else {
            return printer.entry(origin, &Entry::Event(*event));
        };
        let own = known.fields.len().saturating_sub(schema.header_fields.unwrap_or(0).into());
        let (own, header) = known.fields.split_at(own);
        printer.line(origin, event.time, event.seq, |out, syntax| {
            let mut pairs = Pairs::new(out, syntax, &known.name, event.id);
            for (fields, is_own) in [(header, false), (own, true)] {
                if is_own {
                    pairs.begin_fields();
                }
                for field in fields {
                    let value = field.read(event.payload, schema.big_endian);
                    value.into_iter().for_each(|value| pairs.add(&field.name, value));
                }
            }
            pairs.end();
        })
    }

    pub fn operation(
        &self,
        printer: &mut Printer<'_>,
        devices: &Devices,
        operation: &Operation,
    ) -> io::Result<()> {
        let known = self.trace.sources()[operation.origin.source].schema.get(operation.event, 0);
        let mut is_text = false;
        printer.line(&operation.origin, operation.time, operation.seq, |out, syntax| {
            is_text = syntax == Syntax::Text;
            let mut pairs =
                Pairs::new(out, syntax, known.map_or("", |it| &it.name), operation.event);
            pairs.begin_fields();
            pairs.word("device", devices.name(operation.device));
            self.action(&mut pairs, devices, operation);
            pairs.decimal("length", operation.length());
            pairs.decimal("vcpu", operation.vcpu);
            match operation.ticks {
                Some(ticks) if is_text => {
                    pairs.word(
                        "duration",
                        &Time::new(&self.trace.clock).duration(ticks).replace(' ', ""),
                    );
                }
                ticks => pairs.decimal("duration", ticks),
            }
            if let Some(transfer) = &operation.transfer {
                let is_part = Some(transfer.received) != operation.length();
                pairs.decimal("captured", (is_part || !is_text).then_some(transfer.received));
                if transfer.is_cut_short() || !is_text {
                    pairs.add("cut_short", Value::Bool(transfer.is_cut_short()));
                }
                if self.dump && !is_text {
                    pairs.add("data", Value::Bytes(&transfer.data));
                }
            }
            pairs.end();
        })?;
        let Some(transfer) = operation.transfer.as_ref().filter(|_| self.dump) else {
            return Ok(());
        };
        if transfer.received > transfer.data.len() as u64 {
            self.trace.diagnostics.note("long_transfer", || {
                format!("--dump shows the first {} MiB of a transfer", Transfer::MAX_BYTES >> 20)
            });
        }
        let start =
            if let DeviceAction::Dma { address, .. } = operation.action { address } else { 0 };
        if is_text { dump(printer, start, &transfer.data) } else { Ok(()) }
    }

    fn action(&self, pairs: &mut Pairs<'_>, devices: &Devices, operation: &Operation) {
        match operation.action {
            DeviceAction::Named(_) | DeviceAction::Ended | DeviceAction::Prelude => {}
            DeviceAction::Switched(on) => pairs.add("on", Value::Bool(on)),
            DeviceAction::Region { bus, region, length, bar, ref name, .. } => {
                pairs.word("space", bus.name());
                pairs.decimal("region", Some(region));
                pairs.hex("length", length);
                pairs.decimal("bar", bar);
                name.iter().for_each(|name| pairs.word("name", name));
            }
            DeviceAction::Mapped { bus, region, address, length } => {
                pairs.word("space", bus.name());
                pairs.decimal("region", Some(region));
                pairs.hex("address", address);
                pairs.hex("length", length);
            }
            DeviceAction::Unmapped { bus, region } => {
                bus.into_iter().for_each(|bus| pairs.word("space", bus.name()));
                pairs.decimal("region", Some(region));
            }
            DeviceAction::Access(Access { bus, write, size, value, count, requested, .. }) => {
                let place = operation.place;
                let register =
                    self.options.registers.find(devices.name(operation.device), bus, place, write);
                pairs.word("space", bus.name());
                pairs.direction(write);
                pairs.hex("address", place.address);
                if let Some((region, offset)) = place.within {
                    let is_shown = place.address.is_none() || pairs.syntax == Syntax::Json;
                    pairs.decimal("region", is_shown.then_some(region));
                    pairs.hex("offset", offset);
                }
                register.iter().for_each(|register| pairs.word("register", &register.name()));
                pairs.decimal("size", size);
                pairs.hex("value", value);
                let bits = register.zip(value).map(|(register, value)| register.fields(value));
                bits.iter()
                    .filter(|bits| !bits.is_empty())
                    .for_each(|bits| pairs.word("bits", bits));
                pairs.decimal("count", count);
                pairs.decimal("requested", requested);
            }
            DeviceAction::Irq { line, level } => {
                pairs.decimal("line", Some(line));
                pairs.word("level", level.name());
            }
            DeviceAction::Msi { address, value } => {
                pairs.hex("address", address);
                pairs.hex("value", u64::from(value));
            }
            DeviceAction::Dma { address, write, .. } => {
                pairs.direction(write);
                pairs.hex("address", address);
            }
        }
    }
}

/// Sixteen bytes a row, each row under its address. A `*` stands for rows like the one before.
fn dump(printer: &mut Printer<'_>, start: u64, data: &[u8]) -> io::Result<()> {
    let (rows, mut before, mut is_skipping) = (data.len().div_ceil(DUMP_ROW), &data[..0], false);
    for (index, row) in data.chunks(DUMP_ROW).enumerate() {
        let is_repeat = row == std::mem::replace(&mut before, row) && index + 1 < rows;
        match (is_repeat, std::mem::replace(&mut is_skipping, is_repeat)) {
            (true, true) => {}
            (true, false) => printer.text(|out| out.put("    *\n"))?,
            (false, _) => printer.text(|out| {
                out.put(format!("    {:08x} ", start.wrapping_add((index * DUMP_ROW) as u64)));
                for column in 0..DUMP_ROW {
                    out.put(if column % 8 == 0 { "  " } else { " " });
                    match row.get(column) {
                        Some(&byte) => out.hex_bytes(&[byte]),
                        None => out.put("  "),
                    }
                }
                out.put("  |");
                row.iter().for_each(|&byte| {
                    out.put([if matches!(byte, b' '..=b'~') { byte } else { b'.' }])
                });
                out.put("|\n");
            })?,
        }
    }
    Ok(())
}
