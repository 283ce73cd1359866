//! The format of Google's pprof: `profile.proto`, compressed with gzip.

use std::io::{self, Write};

use flate2::{Compression, write::GzEncoder};
use foldhash::HashMap;

use super::{Basis, Profile};

/// A protocol buffer. Each use names the field in a comment or by its variable.
#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    /// A message whose fields 1, 2 and so on are these numbers.
    fn of(numbers: &[u64]) -> Self {
        let mut message = Self::default();
        (1..).zip(numbers).for_each(|(field, &number)| message.number(field, number));
        message
    }

    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    fn number(&mut self, field: u64, value: u64) {
        self.varint(field << 3);
        self.varint(value);
    }

    fn bytes(&mut self, field: u64, bytes: &[u8]) {
        self.varint(field << 3 | 2);
        self.varint(bytes.len() as u64);
        self.0.extend_from_slice(bytes);
    }

    fn packed(&mut self, field: u64, values: impl IntoIterator<Item = u64>) {
        let mut all = Self::default();
        values.into_iter().for_each(|value| all.varint(value));
        self.bytes(field, &all.0);
    }
}

// The fields of the top message.
const SAMPLE_TYPE: u64 = 1;
const SAMPLE: u64 = 2;
const MAPPING: u64 = 3;
const LOCATION: u64 = 4;
const FUNCTION: u64 = 5;
const STRING: u64 = 6;
const PERIOD_TYPE: u64 = 11;
const PERIOD: u64 = 12;

impl Profile {
    /// Writes a pprof file: counts, and CPU time too if the period is known in seconds.
    pub fn write_pprof(&self, out: impl Write) -> io::Result<()> {
        let (mut file, mut table) = (Message::default(), Message::default());
        let mut strings = HashMap::<String, u64>::default();
        let mut string = |text: &str| {
            let next = strings.len() as u64;
            *strings.entry(text.into()).or_insert_with(|| {
                table.bytes(STRING, text.as_bytes());
                next
            })
        };
        string("");

        let counted = if self.basis == Basis::Exits { "exits" } else { "samples" };
        file.bytes(SAMPLE_TYPE, &Message::of(&[string(counted), string("count")]).0);
        let nanoseconds = self.period.zip(self.hz).and_then(|(period, hz)| {
            (u128::from(period.ticks) * 1_000_000_000).checked_div(hz.into())?.try_into().ok()
        });
        if let Some(period) = nanoseconds {
            let time = Message::of(&[string("cpu"), string("nanoseconds")]);
            file.bytes(SAMPLE_TYPE, &time.0);
            file.bytes(PERIOD_TYPE, &time.0);
            file.number(PERIOD, period);
        }
        // Id, start, limit, offset, file, build id; then that all four kinds of symbol are present,
        // so that no reader looks for a binary.
        let mapping = [1, 0, u64::MAX, 0, string("guests"), 0, 1, 1, 1, 1];
        file.bytes(MAPPING, &Message::of(&mapping).0);

        for family in &self.families {
            for &(leaf, count) in &family.leaves {
                let stack = [&leaf].into_iter().chain(family.callers.iter().rev());
                let time =
                    nanoseconds.map(|period| count.saturating_mul(period).min(i64::MAX as u64));
                let mut sample = Message::default();
                sample.packed(1, stack.map(|&location| u64::from(location) + 1));
                sample.packed(2, [count].into_iter().chain(time));
                file.bytes(SAMPLE, &sample.0);
            }
        }
        // A function of pprof's lies in one file.
        let mut functions = HashMap::default();
        for (id, location) in (1..).zip(&self.locations) {
            // Id, mapping, address; then lines, innermost first.
            let mut message = Message::of(&[id, 1, location.address]);
            for line in location.lines.iter().rev() {
                let (next, path) = (functions.len() as u64 + 1, line.file.as_deref().unwrap_or(""));
                let function = *functions.entry((line.function, path)).or_insert_with(|| {
                    // Id, name, mangled name, file.
                    let name = string(&self.functions[line.function].name);
                    file.bytes(FUNCTION, &Message::of(&[next, name, 0, string(path)]).0);
                    next
                });
                message.bytes(4, &Message::of(&[function, line.number.into()]).0);
            }
            file.bytes(LOCATION, &message.0);
        }
        let mut out = GzEncoder::new(out, Compression::fast());
        out.write_all(&file.0)?;
        out.write_all(&table.0)?;
        out.finish().map(drop)
    }
}
