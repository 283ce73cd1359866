//! The Common Trace Format 1.8: a folder with a text that declares the types, and a stream of
//! packets for each track.

mod metadata;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use hvtrace_model::{Selector, Ticks, Trace, Value};

use crate::rows::{self, Row};
use metadata::Classes;

const MAGIC: u32 = 0xc1fc_1fc1;
/// The magic number, five 64-bit words of context, and the CPU.
const HEADER_BYTES: usize = 48;
const PACKET_BYTES: usize = 64 << 10;

struct Stream {
    path: PathBuf,
    cpu: u32,
    /// The open packet's events, and its span.
    events: Vec<u8>,
    span: Option<(Ticks, Ticks)>,
    discarded: u64,
}

impl Stream {
    /// Readers refuse a time that steps back.
    fn advance(&mut self, time: Ticks) -> Ticks {
        let (_, latest) = self.span.get_or_insert((time, time));
        *latest = time.max(*latest);
        *latest
    }

    /// The file is opened for each packet, because there may be thousands of streams.
    fn close_packet(&mut self) -> io::Result<()> {
        let Some((begin, end)) = self.span else { return Ok(()) };
        let bits = 8 * (HEADER_BYTES + self.events.len()) as u64;
        let context = [begin, end, bits, bits, self.discarded].map(u64::to_le_bytes);
        let packet =
            [&MAGIC.to_le_bytes(), context.as_flattened(), &self.cpu.to_le_bytes(), &self.events];
        File::options().create(true).append(true).open(&self.path)?.write_all(&packet.concat())?;
        self.events.clear();
        self.span = Some((end, end));
        Ok(())
    }

    /// A reader places a loss between the ends of two packets, so the gap gets an empty one.
    fn lose(&mut self, time: Ticks, count: u64) -> io::Result<()> {
        self.span.get_or_insert((time, time));
        self.close_packet()?;
        self.advance(time);
        self.discarded = self.discarded.wrapping_add(count);
        self.close_packet()
    }
}

/// As [`metadata`] declares it.
fn put(out: &mut Vec<u8>, value: Value<'_>) {
    match value {
        Value::Unsigned(n) | Value::Hex(n) | Value::Enum(n, _) => out.extend(n.to_le_bytes()),
        Value::Signed(n) => out.extend(n.to_le_bytes()),
        Value::Bool(on) => out.push(on.into()),
        Value::Float(x) => out.extend(x.to_le_bytes()),
        Value::Text(text) => {
            out.extend(String::from_utf8_lossy(text).bytes().filter(|&byte| byte != 0).chain([0]))
        }
        Value::Bytes(bytes) => {
            out.extend((bytes.len() as u32).to_le_bytes());
            out.extend(bytes);
        }
        Value::Array(items) => {
            out.extend((items.count() as u32).to_le_bytes());
            items.for_each(|item| put(out, item));
        }
    }
}

/// Writes the events into `folder`, which is empty. Losses are discarded events; one of unknown
/// size counts as a single event.
pub fn ctf(trace: &Trace, selector: &Selector, folder: &Path) -> io::Result<()> {
    let stream = |origin: hvtrace_model::Origin| Stream {
        path: folder.join(format!("stream_{}", origin.track)),
        cpu: origin.cpu,
        events: Vec::new(),
        span: None,
        discarded: 0,
    };
    let mut streams: Vec<_> = trace.origins().into_iter().map(stream).collect();
    let mut classes = Classes::default();
    rows::for_each(trace, selector, |origin, time, row| {
        let stream = &mut streams[origin.track];
        let fields = match row {
            Row::Event { fields, .. } => fields,
            Row::Lost(count) => return stream.lose(time, count.unwrap_or(1)),
        };
        let time = stream.advance(time);
        stream.events.extend(classes.id(origin.source, fields).to_le_bytes());
        stream.events.extend(time.to_le_bytes());
        fields.iter().for_each(|(_, value)| put(&mut stream.events, value));
        if stream.events.len() >= PACKET_BYTES { stream.close_packet() } else { Ok(()) }
    })?;
    streams.iter_mut().try_for_each(Stream::close_packet)?;
    fs::write(folder.join("metadata"), classes.finish(trace))
}
