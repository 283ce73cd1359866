//! What perf says of its recording: which events it took, their formats, and the machine.

use std::collections::BTreeMap;

use foldhash::HashMap;
use hvtrace_model::{Clock, ClockReading, Source};
use linux_perf_data::linux_perf_event_reader::constants::PERF_RECORD_MISC_BUILD_ID_SIZE;
use linux_perf_data::linux_perf_event_reader::{
    ClockId, CpuMode, PerfClock, PerfEventAttr, PerfEventType, RawData, RawEventRecord, ReadFormat,
    RecordParseInfo, SampleFormat,
};
use linux_perf_data::{Endianness, Feature, RawUserRecord, UserRecord, UserRecordType};

use super::bytes::{Bytes, hex, text};
use super::header::{self, Header};
use super::records::Record;
use crate::ftrace::{clock_named, empty_source, source_of_tracing_data};
use crate::input::Cost;
use crate::{Input, Result};

/// The places of two fields of a `perf_event_attr`.
const READ_FORMAT_OFFSET: usize = 32;
const FLAGS_OFFSET: usize = 40;
const MOST_BUILD_ID_BYTES: usize = 20;
/// The features that are one string each, and the properties that they become.
const PROPERTIES: [(Feature, &str); 5] = [
    (Feature::HOSTNAME, "host"),
    (Feature::OSRELEASE, "kernel"),
    (Feature::VERSION, "perf"),
    (Feature::ARCH, "architecture"),
    (Feature::CPUDESC, "cpu"),
];

/// One of the events that perf opened.
pub(super) struct Attribute {
    pub settings: PerfEventAttr,
    pub layout: RecordParseInfo,
}

#[derive(Default)]
pub(super) struct Description {
    pub big_endian: bool,
    pub attributes: Vec<Attribute>,
    /// The names of the attributes, if the file is whole.
    pub names: Vec<String>,
    /// By the path of a file of the host's.
    pub build_ids: HashMap<String, String>,
    /// The kernel gives an attribute an id on each CPU.
    attribute_of_id: HashMap<u64, usize>,
    tracing_data: Option<Vec<u8>>,
    properties: BTreeMap<String, String>,
    clock_reading: Option<ClockReading>,
    follows_some_threads: bool,
    held_bytes: u64,
}

impl Description {
    pub fn of_header(header: &Header, input: &Input) -> Result<Self> {
        let big_endian = header.big_endian;
        let mut description = Self { big_endian, ..Self::default() };
        for attribute in &header.attributes {
            description.add_attribute(attribute, input)?;
        }
        for (feature, section) in &header.features {
            description.hold(section.end - section.start, input)?;
            let contents = header::contents(section, input).unwrap_or_default();
            description.add_feature(*feature, Bytes { rest: &contents, big_endian }, input);
        }
        Ok(description)
    }

    fn hold(&mut self, bytes: u64, input: &Input) -> Result<()> {
        self.held_bytes += bytes;
        input.afford(self.held_bytes, Cost::Parsed)
    }

    fn endian(&self) -> Endianness {
        if self.big_endian { Endianness::BigEndian } else { Endianness::LittleEndian }
    }

    /// A record that the kernel wrote, with the index of its attribute.
    #[inline]
    pub fn kernel_record<'a>(&self, record: Record<'a>) -> Option<(usize, RawEventRecord<'a>)> {
        let first = self.attributes.first().filter(|_| record.kind.is_builtin_type())?;
        let data = RawData::Single(record.body.rest);
        let mut raw = RawEventRecord::new(record.kind, record.misc, data, first.layout);
        // Every attribute has its id in the same place. Records that perf made up have none.
        let index = raw.id().and_then(|id| self.attribute_of_id.get(&id)).map_or(0, |&it| it);
        raw.parse_info = self.attributes[index].layout;
        Some((index, raw))
    }

    /// Takes a record that perf itself wrote.
    pub fn add(&mut self, record: Record<'_>, input: &Input) -> Result<()> {
        let mut body = record.body;
        match UserRecordType::try_from(record.kind) {
            Some(UserRecordType::PERF_HEADER_ATTR) => self.add_attribute(body.rest, input)?,
            Some(UserRecordType::PERF_HEADER_FEATURE) => {
                if let Some(feature) = body.u64() {
                    self.add_feature(Feature(feature as u32), body, input);
                }
            }
            Some(UserRecordType::PERF_HEADER_TRACING_DATA) => {
                self.tracing_data = Some(body.rest.into());
            }
            Some(UserRecordType::PERF_HEADER_BUILD_ID) => {
                self.add_build_id(record.misc, body);
            }
            Some(UserRecordType::PERF_THREAD_MAP) => {
                // A recording of whole CPUs lists one thread, -1.
                let _count = body.u64();
                self.follows_some_threads = body.u64().is_some_and(|tid| tid as i32 != -1);
            }
            Some(UserRecordType::PERF_AUXTRACE) => {
                let message = || "its hardware trace, such as Intel PT, is not read".into();
                input.diagnostics().note("hardware_trace", message);
                return Ok(());
            }
            _ => return Ok(()),
        }
        self.hold(body.rest.len() as u64, input)
    }

    fn add_attribute(&mut self, bytes: &[u8], input: &Input) -> Result<()> {
        let mut bytes = bytes.to_vec();
        // The flags are bit fields, which a big-endian compiler lays out from the top bit down.
        if self.big_endian
            && let Some(flags) = bytes.get_mut(FLAGS_OFFSET..).and_then(<[u8]>::first_chunk_mut)
        {
            *flags = u64::from_be_bytes(*flags).reverse_bits().to_be_bytes();
        }
        let record = RawUserRecord {
            record_type: UserRecordType::PERF_HEADER_ATTR,
            endian: self.endian(),
            misc: 0,
            data: RawData::Single(&bytes),
        };
        let index = self.attributes.len();
        let Ok(UserRecord::HeaderAttr(found)) = record.parse() else {
            let number = index + 1;
            return Err(input.invalid(format!("event {number} is damaged, or of an unknown kind")));
        };
        self.attribute_of_id.extend(found.ids.iter().map(|&id| (id, index)));
        let mut layout = RecordParseInfo::new(&found.attr, self.endian());
        // The library drops the bits that it does not know, though each adds a word to a counter.
        let mut read_format =
            Bytes { rest: &bytes[READ_FORMAT_OFFSET..], big_endian: self.big_endian };
        layout.read_format = ReadFormat::from_bits_retain(read_format.u64().unwrap_or(0));
        self.attributes.push(Attribute { settings: found.attr, layout });
        Ok(())
    }

    fn add_feature(&mut self, feature: Feature, bytes: Bytes<'_>, input: &Input) {
        let log = input.diagnostics();
        let outcome = match feature {
            Feature::TRACING_DATA => {
                self.tracing_data = Some(bytes.rest.into());
                Some(())
            }
            Feature::EVENT_DESC => self.add_names(bytes),
            Feature::BUILD_ID => self.add_build_ids(bytes),
            Feature::CLOCK_DATA => self.add_clock_reading(bytes),
            Feature::DIR_FORMAT => {
                log.damage("directory", 0, || {
                    "its events are in the files beside it; `perf inject` joins them".into()
                });
                Some(())
            }
            _ => self.add_property(feature, bytes),
        };
        if outcome.is_none() {
            let message = || format!("its section {feature:?} is damaged");
            log.damage("bad_metadata", feature.0.into(), message);
        }
    }

    fn add_property(&mut self, feature: Feature, mut bytes: Bytes<'_>) -> Option<()> {
        if let Some(&(_, name)) = PROPERTIES.iter().find(|(known, _)| *known == feature)
            && !bytes.rest.is_empty()
        {
            self.properties.insert(name.into(), text(bytes.counted()?));
        }
        Some(())
    }

    fn add_names(&mut self, mut bytes: Bytes<'_>) -> Option<()> {
        let count = bytes.u32()?;
        let attribute_bytes = bytes.u32()?;
        self.names.clear();
        for _ in 0..count {
            bytes.take(attribute_bytes.into())?;
            let ids = bytes.u32()?;
            self.names.push(text(bytes.counted()?));
            bytes.take(u64::from(ids) * 8)?;
        }
        Some(())
    }

    /// The section is a row of whole records.
    fn add_build_ids(&mut self, mut bytes: Bytes<'_>) -> Option<()> {
        while !bytes.rest.is_empty() {
            let _kind = bytes.u32()?;
            let misc = bytes.u16()?;
            let body_bytes = bytes.u16()?.checked_sub(8)?;
            let rest = bytes.take(body_bytes.into())?;
            self.add_build_id(misc, Bytes { rest, ..bytes })?;
        }
        Some(())
    }

    fn add_build_id(&mut self, misc: u16, mut body: Bytes<'_>) -> Option<()> {
        let _pid = body.u32()?;
        let padded = body.take(24)?;
        let length = match misc & PERF_RECORD_MISC_BUILD_ID_SIZE {
            0 => MOST_BUILD_ID_BYTES,
            _ => MOST_BUILD_ID_BYTES.min(padded[MOST_BUILD_ID_BYTES].into()),
        };
        if !matches!(CpuMode::from_misc(misc), CpuMode::GuestKernel | CpuMode::GuestUser) {
            self.build_ids.insert(text(body.rest), hex(&padded[..length]));
        }
        Some(())
    }

    fn add_clock_reading(&mut self, mut bytes: Bytes<'_>) -> Option<()> {
        let _version_and_clock = bytes.take(8)?;
        let wall_ns = bytes.u64()?;
        let ticks = bytes.u64()?;
        // With no boot id, nothing will trust the monotonic part.
        self.clock_reading = Some(ClockReading { ticks, monotonic_ns: ticks, wall_ns });
        Some(())
    }

    /// A source with the formats of the tracepoints, and no threads yet.
    pub fn source(&self, input: &Input) -> Source {
        let mut source = self.tracepoints(input).unwrap_or_else(empty_source);
        source.schema.big_endian = self.big_endian;
        source.properties.extend(self.properties.clone());
        source.clock = self.clock();
        source.keeps_oldest = true;
        if self.follows_some_threads && source.schema.named("sched_switch").next().is_some() {
            input.diagnostics().note("some_threads", || {
                "perf followed only some threads, so it is not known what ran in their place; \
                 `perf record -a` takes all"
                    .into()
            });
        }
        source
    }

    fn tracepoints(&self, input: &Input) -> Option<Source> {
        let outcome = match &self.tracing_data {
            Some(bytes) => source_of_tracing_data(bytes, input),
            None if self.attributes.iter().any(|it| it.tracepoint().is_some()) => {
                Err("the file lacks them".into())
            }
            None => return None,
        };
        let report = |cause| {
            input.diagnostics().damage("bad_format", 0, || {
                format!("tracepoints are shown as raw words, for want of their formats: {cause}")
            });
        };
        outcome.map_err(report).ok()
    }

    fn clock(&self) -> Clock {
        // The names are those of tracefs.
        let name = match self.attributes.first().map(|first| first.settings.clock) {
            Some(PerfClock::ClockId(ClockId::Monotonic)) => "mono",
            Some(PerfClock::ClockId(ClockId::MonotonicRaw)) => "mono_raw",
            Some(PerfClock::ClockId(ClockId::Boottime)) => "boot",
            Some(PerfClock::ClockId(ClockId::Realtime)) => "wall",
            _ => "perf",
        };
        Clock { readings: Vec::from_iter(self.clock_reading), ..clock_named(name) }
    }
}

impl Attribute {
    /// The kernel's id of the event, if it is a tracepoint whose fields were recorded.
    #[inline]
    pub fn tracepoint(&self) -> Option<u16> {
        let PerfEventType::Tracepoint(id) = self.settings.type_ else { return None };
        id.try_into().ok().filter(|_| self.layout.sample_format.contains(SampleFormat::RAW))
    }
}
