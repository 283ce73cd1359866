//! The format of Google's pprof: `profile.proto`, compressed with gzip. The messages have the fields
//! that we write, under pprof's numbers. Names are indices in [`File::strings`].

use std::io::{self, Write};

use flate2::{Compression, write::GzEncoder};
use foldhash::HashMap;
use prost::Message;

use super::{Basis, Profile};

#[derive(Message)]
struct File {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated)]
    samples: Vec<Sample>,
    #[prost(message, repeated)]
    mappings: Vec<Mapping>,
    #[prost(message, repeated)]
    locations: Vec<Location>,
    #[prost(message, repeated)]
    functions: Vec<Function>,
    #[prost(string, repeated)]
    strings: Vec<String>,
    #[prost(message, optional, tag = "11")]
    period_type: Option<ValueType>,
    #[prost(uint64)]
    period: u64,
}

#[derive(Clone, Copy, Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64)]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    /// Innermost first.
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(uint64, repeated)]
    values: Vec<u64>,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "3")]
    limit: u64,
    #[prost(uint64, tag = "5")]
    file: u64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
    #[prost(bool)]
    has_files: bool,
    #[prost(bool)]
    has_lines: bool,
    #[prost(bool)]
    has_inlined: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64)]
    mapping: u64,
    #[prost(uint64)]
    address: u64,
    /// Innermost first.
    #[prost(message, repeated)]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(uint32)]
    number: u32,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64)]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
}

impl Profile {
    /// Writes a pprof file: counts, and CPU time too if the period is known in seconds.
    pub fn write_pprof(&self, out: impl Write) -> io::Result<()> {
        let (mut file, mut indices) = (File::default(), HashMap::<String, u64>::default());
        let mut string = |text: &str| {
            *indices.entry(text.into()).or_insert_with(|| {
                file.strings.push(text.into());
                file.strings.len() as u64 - 1
            })
        };
        string("");

        let counted = if self.basis == Basis::Exits { "exits" } else { "samples" };
        file.sample_types.push(ValueType { name: string(counted), unit: string("count") });
        let nanoseconds = self.period.zip(self.hz).and_then(|(period, hz)| {
            (u128::from(period.ticks) * 1_000_000_000).checked_div(hz.into())?.try_into().ok()
        });
        if let Some(period) = nanoseconds {
            let time = ValueType { name: string("cpu"), unit: string("nanoseconds") };
            file.sample_types.push(time);
            (file.period_type, file.period) = (Some(time), period);
        }
        // With every kind of symbol present, no reader looks for a binary.
        file.mappings.push(Mapping {
            id: 1,
            limit: u64::MAX,
            file: string("guests"),
            has_functions: true,
            has_files: true,
            has_lines: true,
            has_inlined: true,
        });

        for family in &self.families {
            for &(leaf, count) in &family.leaves {
                let stack = [&leaf].into_iter().chain(family.callers.iter().rev());
                let time =
                    nanoseconds.map(|period| count.saturating_mul(period).min(i64::MAX as u64));
                file.samples.push(Sample {
                    locations: stack.map(|&location| u64::from(location) + 1).collect(),
                    values: [count].into_iter().chain(time).collect(),
                });
            }
        }
        // A function of pprof's lies in one file.
        let mut ids = HashMap::default();
        for (id, location) in (1..).zip(&self.locations) {
            let mut lines = Vec::new();
            for line in location.lines.iter().rev() {
                let path = line.file.as_deref().unwrap_or("");
                let function = *ids.entry((line.function, path)).or_insert_with(|| {
                    let id = file.functions.len() as u64 + 1;
                    let name = string(&self.functions[line.function].name);
                    file.functions.push(Function { id, name, file: string(path) });
                    id
                });
                lines.push(Line { function, number: line.number });
            }
            file.locations.push(Location { id, mapping: 1, address: location.address, lines });
        }
        let mut out = GzEncoder::new(out, Compression::fast());
        out.write_all(&file.encode_to_vec())?;
        out.finish().map(drop)
    }
}
