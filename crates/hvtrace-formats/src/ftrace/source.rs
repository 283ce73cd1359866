//! From a kernel's own descriptions of itself to a [`Source`].

use std::collections::BTreeMap;
use std::sync::Arc;

use hvtrace_model::{Clock, EventType, Kind, Labels, Source, TaskKind};

use super::format::{self, tables};
use super::{DIALECT, PageLayout};
use crate::linux::LOST_BY_KERNEL_COUNT;
use crate::linux::codes::{Isa, Set, code_sets};
use crate::linux::declarations::topics;

/// A source of this dialect with no event types yet.
pub(crate) fn empty_source() -> Source {
    Source {
        code_sets: code_sets(),
        topics: topics(),
        default_kind: TaskKind::Thread,
        ..Source::new("linux", DIALECT.name)
    }
}

/// Collects the `format` files of one kernel.
pub struct Formats {
    source: Source,
    long_bytes: u8,
    strings: Labels,
}

impl Formats {
    /// No formats yet, for a kernel with such pages.
    pub fn new(layout: PageLayout) -> Self {
        let mut source = empty_source();
        layout.store(&mut source);
        source.schema.padded = true;
        Self { source, long_bytes: layout.long_bytes, strings: Labels::default() }
    }

    /// Takes the text of `printk_formats`, which names the strings that later formats point to.
    pub fn set_strings(&mut self, text: &str) {
        let entry = |line: &str| {
            let (address, string) = line.strip_prefix("0x")?.split_once(" : \"")?;
            let string = string.strip_suffix('"')?.trim_end_matches("\\n");
            Some((u64::from_str_radix(address, 16).ok()?, string.to_string()))
        };
        self.strings = Arc::new(text.lines().filter_map(entry).collect());
    }

    /// Adds the text of `events/SYSTEM/EVENT/format`, and says whether it made sense.
    pub fn add(&mut self, system: &str, text: &str) -> bool {
        let Some((mut event, print)) = format::parse(system, text, self.long_bytes) else {
            return false;
        };
        // Only where they are the whole message: a stored schema repeats the table for each field.
        if matches!(system, "ftrace" | "ipi") && !self.strings.is_empty() {
            for pointer in format::declarations(text).filter(|field| field.is_string_pointer()) {
                set_kind(&mut event, pointer.name, Kind::Enum(Arc::clone(&self.strings)));
            }
        }
        match event.name.as_str() {
            "kvm_exit" => self.take_exit_names(&event, print),
            "softirq_entry" => self.take_names(print, &[Set::Softirq]),
            "sched_switch" => {
                if let Some(table) = tables(print).find(|table| table.flags) {
                    set_kind(&mut event, "prev_state", task_states(table.names));
                }
            }
            _ => {}
        }
        self.source.schema.add(event);
        true
    }

    /// The source. `isa`, if known, decides how `print` names x86 exits.
    pub fn finish(mut self, isa: Option<Isa>) -> Source {
        isa.into_iter().for_each(|isa| set_isa(&mut self.source, isa));
        self.source
    }

    fn take_exit_names(&mut self, event: &EventType, print: &str) {
        match event.field("vcpu_pc") {
            Some(_) if event.field("ret").or(event.field("idx")).is_none() => {}
            Some(_) => self.take_names(print, &[Set::ArmExit, Set::ArmTrap]),
            None if event.field("isa").is_some() => {
                self.take_names(print, &[Set::VmxExit, Set::SvmExit])
            }
            None => {}
        }
    }

    /// Gives the tables of `print` to `sets`, in order.
    fn take_names(&mut self, print: &str, sets: &[Set]) {
        for (table, &set) in tables(print).filter(|table| !table.flags).zip(sets) {
            if let (false, Kind::Enum(labels)) =
                (table.names.is_empty(), format::enumeration(table.names, 4))
            {
                self.source.code_sets[set as usize].labels = labels;
            }
        }
    }
}

/// Records which extension the host has, and names the x86 exit reasons in the schema after it.
pub(crate) fn set_isa(source: &mut Source, isa: Isa) {
    source.properties.insert(Isa::PROPERTY.into(), isa.name().into());
    let labels = |set: Set| source.code_sets[set as usize].labels.iter();
    let names = labels(isa.exits()).chain(labels(Set::NamedExit));
    let kind = Kind::labelled(names.map(|(&value, name)| (value, name.as_str())));
    let has_reason =
        |event: &&EventType| event.field("exit_reason").and(event.field("guest_rip")).is_some();
    for mut event in source.schema.iter().filter(has_reason).cloned().collect::<Vec<_>>() {
        set_kind(&mut event, "exit_reason", kind.clone());
        source.schema.add(event);
    }
}

pub(super) fn set_kind(event: &mut EventType, name: &str, kind: Kind) {
    if let Some(field) = event.fields.iter_mut().find(|field| field.name == name) {
        field.kind = kind;
    }
}

/// The labels of `prev_state`, from the letter of each bit. The bit above them all means preempted.
pub(super) fn task_states(mut letters: BTreeMap<u64, String>) -> Kind {
    letters.retain(|bit, _| bit.is_power_of_two());
    let preempted = letters.keys().next_back().map_or(0, |highest| highest << 1);
    letters.extend([(preempted, "R+".into()), (0, "R".into())]);
    Kind::Enum(Arc::new(letters))
}

/// The clock that tracefs calls `name`, or that the text of `trace_clock` shows as chosen.
pub fn clock_named(name: &str) -> Clock {
    const NANOSECONDS: Option<u64> = Some(1_000_000_000);
    let chosen = name.split_once('[').and_then(|(_, rest)| rest.split_once(']'));
    match chosen.map_or(name.trim(), |(name, _)| name) {
        "mono" => Clock::new("monotonic", NANOSECONDS),
        "x86-tsc" => Clock::new("tsc", None),
        name @ ("counter" | "uptime" | "ppc-tb") => Clock::new(name, None),
        name => Clock::new(name, NANOSECONDS),
    }
}

/// The counts in the text of `per_cpu/cpuN/stats`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BufferStats {
    /// Events that a reader took.
    pub read: u64,
    /// Old events that were overwritten. Pages mark the places, but not always the numbers.
    pub overwritten: u64,
    /// New events that found no room. No page shows them.
    pub refused: u64,
}

impl BufferStats {
    /// Reads the text. What it lacks counts as 0.
    pub fn parse(text: &str) -> Self {
        let count = |key| {
            let value = text.lines().find_map(|line| line.strip_prefix(key));
            value.and_then(|value| value.trim().parse::<u64>().ok()).unwrap_or(0)
        };
        let refused = count("dropped events:").saturating_add(count("commit overrun:"));
        Self { read: count("read events:"), overwritten: count("overrun:"), refused }
    }

    /// All events that were lost.
    pub fn lost(self) -> u64 {
        self.overwritten.saturating_add(self.refused)
    }

    /// Adds the losses to the kernel's total among the source's properties.
    pub fn add_to(self, source: &mut Source) {
        if self.lost() > 0 {
            let total = Self::total(source).unwrap_or(0).saturating_add(self.lost());
            source.properties.insert(LOST_BY_KERNEL_COUNT.into(), total.to_string());
        }
    }

    fn total(source: &Source) -> Option<u64> {
        source.properties.get(LOST_BY_KERNEL_COUNT)?.parse().ok()
    }
}
