//! What the recorder stores about a Linux host, beyond what the model has words for.

use std::collections::BTreeMap;
use std::sync::Arc;

use hvtrace_model::{CpuQuota, MemoryLimit, Source};
use serde::{Deserialize, Serialize};

use super::codes::Set;

/// Version 1 of cgroups writes "no limit" as a number of bytes near 2⁶³.
const UNLIMITED_BYTES: u64 = 1 << 62;

/// Facts from `/proc`, `/sys` and debugfs. Times are on the clock of the source's events.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    /// The recorder's process, unless it ran in a PID namespace of its own.
    pub recorder: Option<u32>,
    /// The CPUs that were isolated, or taken by a real-time thread.
    pub reserved_cpus: Vec<u32>,
    /// The vCPUs of every VM.
    pub vcpus: Vec<Vcpu>,
    /// The kernel's letter for the state of each VM's threads, where it was the same just before
    /// and just after the start.
    pub thread_states: BTreeMap<u32, char>,
    /// Readings of the TSC, oldest first.
    pub tsc: Vec<TscReading>,
    /// The cgroups of every VM, and their ancestors.
    pub cgroups: Vec<Cgroup>,
}

impl Host {
    /// What `source` holds. Only a recording of hvtrace's own has any.
    pub fn of(source: &Source) -> Option<Self> {
        serde_json::from_str(&source.native).ok()
    }

    /// Stores it where [`Host::of`] looks.
    pub fn store(&self, source: &mut Source) {
        source.native = serde_json::to_string(self).expect("its keys are strings and numbers");
    }
}

/// One vCPU. Its guest reads `(host's TSC * tsc_ratio >> tsc_fraction_bits) + tsc_offset`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Vcpu {
    /// The VM's process.
    pub vm: u32,
    /// The `vcpu_id` of KVM's events. On x86 it is the APIC id.
    pub id: u32,
    /// The number that the VMM and the guest know it by.
    pub index: u32,
    /// Its thread, if that could be told.
    pub tid: Option<u32>,
    /// When the offset was first seen to have this value. Events give its
    /// [changes](super::TscOffsetChange).
    pub read_at: u64,
    /// `None` without debugfs, and on other CPUs than x86.
    pub tsc_offset: Option<i64>,
    /// Whether the recorder has seen it with another offset before.
    pub has_changed_offset: bool,
    /// `None` also where the CPU cannot scale the TSC.
    pub tsc_ratio: Option<u64>,
    /// How many low bits of the ratio are its fraction.
    pub tsc_fraction_bits: Option<u32>,
}

impl Vcpu {
    /// What its guest reads when the host reads `host_tsc`. `None` if the offset is not known, or
    /// for a moment before the guest's TSC began.
    pub fn guest_tsc(&self, host_tsc: u64) -> Option<u64> {
        self.scaled(host_tsc)?.checked_add_signed(self.tsc_offset?)
    }

    /// `host_tsc` at the guest's rate, before the offset is added.
    pub fn scaled(&self, host_tsc: u64) -> Option<u64> {
        let (ratio, fraction_bits) = self.tsc_ratio.zip(self.tsc_fraction_bits).unwrap_or((1, 0));
        let scaled = (u128::from(host_tsc) * u128::from(ratio)).checked_shr(fraction_bits)?;
        Some(scaled as u64)
    }
}

/// The TSC and the source's clock at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TscReading {
    /// The TSC.
    pub tsc: u64,
    /// The source's clock.
    pub time: u64,
}

/// One cgroup.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cgroup {
    /// The number of its directory's inode, which is what events call its id.
    pub id: u64,
    /// The controller of its hierarchy in version 1, or `None` in version 2.
    pub controller: Option<String>,
    /// Whether that hierarchy is the one that the scheduler obeys. Ids are unique only within one.
    pub schedules: bool,
    /// Its path in the hierarchy.
    pub path: String,
    /// Where its files are.
    pub directory: String,
    /// Its files when recording began, or when its VM was found.
    pub before: CgroupReading,
    /// Its files when recording ended, or when it was last seen.
    pub after: Option<CgroupReading>,
}

/// A cgroup's limits and counters at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CgroupReading {
    /// The moment.
    pub time: u64,
    /// The text of each file, by its name.
    pub files: BTreeMap<String, String>,
}

impl Cgroup {
    /// Its own limit on CPU time: the last one that was read, even if it was lifted later.
    pub fn cpu_quota(&self) -> Option<CpuQuota> {
        self.latest_first().find_map(|reading| {
            let (file, quota, period) = match reading.files.get("cpu.max") {
                Some(both) => {
                    let (quota, period) = both.split_once(' ')?;
                    ("cpu.max", quota.parse().ok(), period.parse().ok())
                }
                None => {
                    let quota = reading.number("cpu.cfs_quota_us");
                    ("cpu.cfs_quota_us", quota, reading.number("cpu.cfs_period_us"))
                }
            };
            Some(CpuQuota { quota_us: quota?, period_us: period?, file: self.place_of(file) })
        })
    }

    /// The microseconds that this limit held it between the two readings, summed over CPUs.
    pub fn throttled_us(&self) -> Option<u64> {
        self.after.as_ref()?.throttled_us()?.checked_sub(self.before.throttled_us()?)
    }

    /// The lowest of its own limits on memory, chosen in time as [`Cgroup::cpu_quota`] is.
    pub fn memory_limit(&self) -> Option<MemoryLimit> {
        self.latest_first().find_map(|reading| {
            let files = ["memory.high", "memory.max", "memory.limit_in_bytes"];
            let limits = files.into_iter().filter_map(|file| {
                let bytes = reading.number(file).filter(|&bytes| bytes < UNLIMITED_BYTES)?;
                Some(MemoryLimit { bytes, file: self.place_of(file) })
            });
            limits.min_by_key(|limit| limit.bytes)
        })
    }

    /// Whether it or an ancestor was frozen at the first reading.
    pub fn was_frozen(&self) -> bool {
        self.before.counter("cgroup.events", "frozen") == Some(1)
            || self.before.files.get("freezer.state").is_some_and(|state| state == "FROZEN")
    }

    fn latest_first(&self) -> impl Iterator<Item = &CgroupReading> {
        self.after.iter().chain([&self.before])
    }

    fn place_of(&self, file: &str) -> String {
        format!("{}/{file}", self.directory)
    }
}

impl CgroupReading {
    /// The number after `key` in a file of keys and numbers, such as `cpu.stat`.
    pub fn counter(&self, file: &str, key: &str) -> Option<u64> {
        let mut lines = self.files.get(file)?.lines();
        lines.find_map(|line| line.strip_prefix(key)?.strip_prefix(' '))?.parse().ok()
    }

    /// `None` also for `max` and `-1`, which mean that there is no limit.
    fn number(&self, file: &str) -> Option<u64> {
        self.files.get(file)?.parse().ok()
    }

    fn throttled_us(&self) -> Option<u64> {
        let nanoseconds = self.counter("cpu.stat", "throttled_time");
        self.counter("cpu.stat", "throttled_usec").or(nanoseconds.map(|time| time / 1000))
    }
}

/// A table of names that the recorder fills, among a source's code sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Names {
    /// The function that each address in a stack lies in.
    KernelSymbols,
    /// Disks, by the kernel's own device number.
    BlockDevices,
    /// The sleep states of idle CPUs.
    IdleStates,
}

impl Names {
    /// Adds `names` to this table of `source`, which [`crate::ftrace::Formats`] must have made.
    pub fn add(self, source: &mut Source, names: BTreeMap<u64, String>) {
        let set = match self {
            Self::KernelSymbols => Set::KernelSymbol,
            Self::BlockDevices => Set::BlockDevice,
            Self::IdleStates => Set::IdleState,
        };
        Arc::make_mut(&mut source.code_sets[set as usize].labels).extend(names);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(files: &[(&str, &str)]) -> CgroupReading {
        let files = files.iter().map(|&(name, text)| (name.into(), text.into()));
        CgroupReading { time: 0, files: files.collect() }
    }

    #[test]
    fn a_quota_that_was_lifted_meanwhile_still_explains_the_throttling() {
        let cgroup = Cgroup {
            directory: "/cg/web".into(),
            before: reading(&[("cpu.max", "20000 100000"), ("cpu.stat", "throttled_usec 5")]),
            after: Some(reading(&[("cpu.max", "max 100000"), ("cpu.stat", "throttled_usec 85")])),
            ..Cgroup::default()
        };
        let quota =
            CpuQuota { quota_us: 20_000, period_us: 100_000, file: "/cg/web/cpu.max".into() };
        assert_eq!(cgroup.cpu_quota(), Some(quota));
        assert_eq!(cgroup.throttled_us(), Some(80));
    }

    #[test]
    fn version_1_has_its_own_units_and_its_own_words_for_no_limit() {
        let cgroup = Cgroup {
            before: reading(&[
                ("cpu.cfs_quota_us", "-1"),
                ("cpu.cfs_period_us", "100000"),
                ("cpu.stat", "nr_throttled 1\nthrottled_time 5000"),
                ("memory.limit_in_bytes", "9223372036854771712"),
            ]),
            after: Some(reading(&[("cpu.stat", "nr_throttled 2\nthrottled_time 85000")])),
            ..Cgroup::default()
        };
        assert_eq!(cgroup.cpu_quota(), None);
        assert_eq!(cgroup.memory_limit(), None);
        assert_eq!(cgroup.throttled_us(), Some(80));
    }

    #[test]
    fn what_is_stored_is_read_back() {
        let host = Host {
            vcpus: vec![Vcpu { tsc_offset: Some(-4_217_191_236), ..Vcpu::default() }],
            thread_states: [(7, 'T')].into(),
            ..Host::default()
        };
        let mut source = Source::default();
        assert_eq!(Host::of(&source), None);
        host.store(&mut source);
        assert_eq!(Host::of(&source), Some(host));
    }
}
