//! The [`Source`] of a Xen trace, from what is known of the machine.

use hvtrace_model::{Clock, CodeSet, GroupInfo, Labels, Source, TaskKind, Topic};

use super::events::{self, HYPERCALLS, PV_EVENTS};
use super::scheduler::Hold;
use crate::x86::{self, numbered};

/// The domain whose vCPUs run when a CPU has no work.
pub const IDLE_DOMAIN: u32 = 32767;

/// Whose processor Xen ran on. It decides the names of exit reasons.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    /// SVM, which Hygon's processors have too.
    Amd,
    /// VMX.
    Intel,
    /// Xen logs no exits there, and its clock is the generic counter.
    Arm,
}

impl Vendor {
    /// As `--vendor` names it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Amd => "amd",
            Self::Intel => "intel",
            Self::Arm => "arm",
        }
    }

    /// The inverse of [`Vendor::name`], in any case. `svm` and `vmx` are understood too.
    pub fn from_name(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            "amd" | "svm" => Some(Self::Amd),
            "intel" | "vmx" => Some(Self::Intel),
            "arm" => Some(Self::Arm),
            _ => None,
        }
    }
}

/// What a recorder knows, and xentrace's files leave out.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// The processor's maker.
    pub vendor: Option<Vendor>,
    /// Xen's version, such as `4.17.5`.
    pub version: Option<String>,
    /// The rate of the records' clock.
    pub hz: Option<u64>,
}

/// Spans of releases between which a layout changed but kept its size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Release {
    #[default]
    Unknown,
    /// Every HVM record starts with its vCPU.
    V3_1,
    Before4_18,
    Since4_18,
}

impl Release {
    fn of(version: &str) -> Self {
        let mut numbers =
            version.split(|c: char| !c.is_ascii_digit()).map(|n| n.parse::<u32>().ok());
        match numbers.next().flatten().zip(numbers.next().flatten()) {
            None => Self::Unknown,
            Some(version) if version <= (3, 1) => Self::V3_1,
            Some(version) if version < (4, 18) => Self::Before4_18,
            Some(_) => Self::Since4_18,
        }
    }

    /// A version that [`Release::of`] reads back.
    fn version(self) -> Option<&'static str> {
        match self {
            Self::Unknown => None,
            Self::V3_1 => Some("3.1 or earlier"),
            Self::Before4_18 => Some("4.17 or earlier"),
            Self::Since4_18 => Some("4.18 or later"),
        }
    }
}

/// All that decides how a record's words are read.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Variant {
    pub vendor: Option<Vendor>,
    pub release: Release,
    /// Every payload has five words, however many were logged.
    pub fixed: bool,
}

impl Variant {
    /// The inverse of [`Variant::source`].
    pub fn of(source: &Source) -> Self {
        let property = |name| source.properties.get(name).map(String::as_str);
        Self {
            vendor: property("vendor").and_then(Vendor::from_name),
            release: property("version").map_or(Release::Unknown, Release::of),
            fixed: property("records") == Some("fixed"),
        }
    }

    pub fn source(&self) -> Source {
        let mut source = Source::new("xen", super::DIALECT.name);
        let clock = if self.vendor == Some(Vendor::Arm) { "arm-counter" } else { "tsc" };
        source.clock = Clock::new(clock, None);
        source.keeps_oldest = true;
        source.schema = events::schema(self);
        let properties = [
            ("vendor", self.vendor.map(Vendor::name)),
            ("version", self.release.version()),
            ("records", self.fixed.then_some("fixed")),
        ];
        let known =
            properties.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into())));
        source.properties = known.collect();
        complete(&mut source);
        let (name, kind) = (Some("idle".into()), Some(TaskKind::Idle));
        source.groups.push(GroupInfo { id: IDLE_DOMAIN, name, kind });
        source
    }
}

/// The source of records that come from Xen's buffers. A recorder adds the names of domains to
/// [`Source::groups`], and the states of vCPUs to [`Source::tasks`].
pub fn source(facts: &Facts) -> Source {
    let release = facts.version.as_deref().map_or(Release::Unknown, Release::of);
    let mut source = Variant { vendor: facts.vendor, release, fixed: false }.source();
    source.clock.hz = facts.hz.filter(|&hz| hz > 0);
    source.properties.extend(facts.version.clone().map(|version| ("version".into(), version)));
    source
}

/// Each topic, the event mask that shows it, and what that mask stands for.
const TOPICS: [(Topic, u32, &str); 9] = [
    (Topic::Scheduling, 0x21000, "(run states)"),
    (Topic::Wakeups, 0x21000, "(run states)"),
    (Topic::Exits, 0x81000, "(HVM entries and exits); PV guests have none"),
    (Topic::Interrupts, 0x802000, "(interrupts)"),
    (Topic::VirtualInterrupts, 0x82000, "(HVM handlers)"),
    (Topic::Calls, 0x283000, "(PV entries and HVM handlers)"),
    (Topic::Throttling, 0x2b000, "(all of the scheduler)"),
    (Topic::Pauses, 0x29000, "(run states and the scheduler's calls)"),
    (Topic::IdleStates, 0x801000, "(power management)"),
];

/// Adds the code sets and topics that a source lacks, as one from an earlier release does.
pub(super) fn complete(source: &mut Source) {
    let stored_sets = source.code_sets.len();
    let vendor = Variant::of(source).vendor;
    source.code_sets.extend(code_sets(vendor).into_iter().skip(stored_sets));
    // Only our own recorder stores the mask.
    let recorded = source.properties.get("event_mask");
    let recorded = recorded.and_then(|mask| u32::from_str_radix(mask.strip_prefix("0x")?, 16).ok());
    for (topic, mask, meaning) in TOPICS {
        source.topics.insert(topic, format!("record with event mask {mask:#x} {meaning}"));
        if recorded.is_some_and(|recorded| recorded & mask == mask) {
            source.recorded.insert(topic);
        }
    }
}

/// Indices in [`code_sets`]. Recordings store both, so new sets go at the end.
pub(super) mod set {
    pub const EXIT: u16 = 0;
    pub const SVM_EXIT: u16 = 1;
    pub const HYPERCALL: u16 = 2;
    pub const SUBCALL: u16 = 3;
    pub const PV_EVENT: u16 = 4;
    pub const IRQ: u16 = 5;
    pub const VECTOR: u16 = 6;
    pub const HOLD: u16 = 7;
    pub const IDLE_STATE: u16 = 8;
}

fn code_sets(vendor: Option<Vendor>) -> Vec<CodeSet> {
    let hypercalls = Labels::new(numbered(0, HYPERCALLS).collect());
    let holds = (0..).zip(Hold::NAMES.map(String::from));
    let sleep_states = (1..=10).map(|depth| (depth, format!("C{depth}")));
    vec![
        CodeSet::new("exit", exit_names(vendor)),
        CodeSet::new("exit", x86::svm_exits()),
        CodeSet::new("hypercall", hypercalls.clone()),
        CodeSet::new("multicall part", hypercalls),
        CodeSet::new("pv event", Labels::new(numbered(3, PV_EVENTS).collect())),
        CodeSet::new("irq", Labels::default()),
        CodeSet::new("vector", Labels::default()),
        CodeSet { synthetic: true, ..CodeSet::new("state", Labels::new(holds.collect())) },
        CodeSet::new("idle_state", Labels::new(sleep_states.collect())),
    ]
}

/// With no vendor, reasons keep their numbers.
pub(super) fn exit_names(vendor: Option<Vendor>) -> Labels {
    match vendor {
        Some(Vendor::Amd) => x86::svm_exits(),
        Some(Vendor::Intel) => x86::vmx_exits(),
        Some(Vendor::Arm) | None => Labels::default(),
    }
}
