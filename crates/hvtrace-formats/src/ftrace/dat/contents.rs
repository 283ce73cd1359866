//! What a `trace.dat` says about itself, and the parts that both versions write alike.

use std::collections::BTreeMap;

use super::scanner::{Scan, Scanner, text_of};
use super::time_shift::TimeShift;
use super::unpack::Packing;
use crate::ftrace::{BufferStats, CPU_LIMIT, PageLayout};

/// The most runs of pages taken from one file, in all its instances.
const AREA_LIMIT: usize = 1 << 14;

pub(super) const BUFFER: u64 = 3;
pub(super) const TRACE_CLOCK: u64 = 4;
const DATE: u64 = 1;
const CPU_STAT: u64 = 2;
const UNAME: u64 = 5;
const OFFSET: u64 = 7;
const RECORDER_VERSION: u64 = 9;
const TRACE_ID: u64 = 11;
const TIME_SHIFT: u64 = 12;
const GUEST: u64 = 13;
const TSC_TO_NANOSECONDS: u64 = 14;

pub(super) const LATENCY: &str =
    "it holds a latency tracer's text instead of pages; read the output of `trace-cmd report`";

/// The pages of one CPU of one instance.
#[derive(Clone, Debug)]
pub(super) struct Area {
    pub instance: String,
    pub cpu: u32,
    pub offset: u64,
    pub size: u64,
    pub page_bytes: usize,
    pub packing: Option<Packing>,
}

/// A VM that was traced along with its host.
pub(super) struct Guest {
    pub name: String,
    /// The [`Contents::id`] of its own file.
    pub id: u64,
    /// Each vCPU's number and thread.
    pub vcpus: Vec<(u32, u32)>,
}

impl Guest {
    /// Those whose thread trace-cmd found.
    pub fn known_vcpus(&self) -> impl Iterator<Item = (u32, u32)> {
        self.vcpus.iter().copied().filter(|&(_, tid)| tid as i32 > 0)
    }
}

pub(super) struct Contents {
    pub layout: PageLayout,
    /// Each format's system and text.
    pub formats: Vec<(String, String)>,
    pub strings: String,
    pub thread_names: String,
    pub areas: Vec<Area>,
    /// By instance: its name, or the text of `trace_clock`.
    pub clocks: BTreeMap<String, String>,
    /// By instance and CPU.
    pub stats: BTreeMap<(String, u32), BufferStats>,
    pub guests: Vec<Guest>,
    pub properties: BTreeMap<String, String>,
    /// Nanoseconds to add to every time.
    pub offset: i64,
    /// Microseconds from the trace's clock to the time of day.
    pub date: Option<i64>,
    pub tsc_hz: Option<u64>,
    /// The number by which its host's or its guests' files name it.
    pub id: Option<u64>,
    /// A guest's file has corrections towards its host's clock.
    pub time_shift: Option<TimeShift>,
    /// The instance that statistics are now about.
    stats_of: String,
}

impl Contents {
    pub fn new(layout: PageLayout) -> Self {
        Self {
            layout,
            formats: Vec::new(),
            strings: String::new(),
            thread_names: String::new(),
            areas: Vec::new(),
            clocks: BTreeMap::new(),
            stats: BTreeMap::new(),
            guests: Vec::new(),
            properties: BTreeMap::new(),
            offset: 0,
            date: None,
            tsc_hz: None,
            id: None,
            time_shift: None,
            stats_of: String::new(),
        }
    }

    /// The file's own size of a `long` is that of the program which wrote it; this has the kernel's.
    pub fn read_headers(&mut self, scanner: &mut Scanner) -> Scan<()> {
        scanner.expect("header_page\0")?;
        if let Some(kernel) = PageLayout::of_header(&scanner.text(8)?, self.layout.big_endian) {
            self.layout.long_bytes = kernel.long_bytes;
        }
        scanner.expect("header_event\0")?;
        scanner.text(8).map(drop)
    }

    pub fn read_system(&mut self, system: &str, scanner: &mut Scanner) -> Scan<()> {
        for _ in 0..scanner.number(4)? {
            if self.formats.len() > usize::from(u16::MAX) {
                return Err("it has more formats than there are event ids".into());
            }
            self.formats.push((system.into(), scanner.text(8)?));
        }
        Ok(())
    }

    pub fn read_systems(&mut self, scanner: &mut Scanner) -> Scan<()> {
        (0..scanner.number(4)?).try_for_each(|_| self.read_system(&scanner.string()?, scanner))
    }

    pub fn add_area(&mut self, area: Area) -> Scan<()> {
        if u64::from(area.cpu) >= CPU_LIMIT || self.areas.len() == AREA_LIMIT {
            return Err(format!("it lists CPU {} after {} others", area.cpu, self.areas.len()));
        }
        self.areas.push(area);
        Ok(())
    }

    /// Takes an option that means the same in both versions. Unknown ones are skipped.
    pub fn take_option(&mut self, id: u64, data: &mut Scanner, size: u64) -> Scan<()> {
        let mut text = || data.bytes(size).map(text_of);
        match id {
            DATE => self.date = c_integer(&text()?),
            OFFSET => self.offset = self.offset.saturating_add(c_integer(&text()?).unwrap_or(0)),
            UNAME => _ = self.properties.insert("kernel".into(), text()?),
            RECORDER_VERSION => _ = self.properties.insert("trace-cmd".into(), text()?),
            TRACE_CLOCK => _ = self.clocks.entry(String::new()).or_insert(text()?),
            CPU_STAT => self.take_stats(&text()?),
            TRACE_ID => self.id = Some(data.number(8)?),
            // A file with a damaged one is still good by itself.
            TIME_SHIFT => self.time_shift = TimeShift::read(data, size).ok(),
            TSC_TO_NANOSECONDS => {
                let (multiplier, shift) = (data.number(4)?, data.number(4)?);
                let hz = (1_000_000_000u128 << shift.min(64)).checked_div(multiplier.into());
                self.tsc_hz = hz.and_then(|hz| hz.try_into().ok()).filter(|&hz| hz > 0);
            }
            GUEST => {
                let name = data.string()?;
                let id = data.number(8)?;
                let count = data.number(4)?;
                let vcpus =
                    (0..count).map(|_| Ok((data.number(4)? as u32, data.number(4)? as u32)));
                self.guests.push(Guest { name, id, vcpus: vcpus.collect::<Scan<_>>()? });
            }
            _ => {}
        }
        Ok(())
    }

    /// An instance's statistics follow an option that holds only its name.
    fn take_stats(&mut self, text: &str) {
        let value = |key| text.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        if let Some(instance) = value("Buffer:") {
            self.stats_of = instance.into();
        }
        if let Some(cpu) = value("CPU:").and_then(|cpu| cpu.parse().ok()) {
            self.stats.insert((self.stats_of.clone(), cpu), BufferStats::parse(text));
        }
    }
}

fn c_integer(text: &str) -> Option<i64> {
    match text.trim().strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok().map(|value| value as i64),
        None => text.trim().parse().ok(),
    }
}
