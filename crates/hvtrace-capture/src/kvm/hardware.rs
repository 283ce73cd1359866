//! What the host is made of: its kind of CPU, its memory, disks and sleep states, and its TSC.

use std::collections::BTreeMap;
use std::path::Path;

use hvtrace_formats::ftrace::Isa;
use hvtrace_formats::linux::TscReading;
use procfs::{Current, Meminfo};

use super::proc;
use crate::{clock_reading, host_counter};

/// The kernel's device numbers have the minor in this many low bits.
const MINOR_BITS: u32 = 20;

pub(super) fn isa() -> Option<Isa> {
    let has_intel = Path::new("/sys/module/kvm_intel").exists();
    let has_amd = Path::new("/sys/module/kvm_amd").exists();
    match (has_intel, has_amd) {
        (false, false) => None,
        (true, false) => Some(Isa::Vmx),
        (false, true) => Some(Isa::Svm),
        // A kernel with both built in lists both; only the CPU's flags tell then.
        (true, true) if proc::text("/proc/cpuinfo")?.contains(" svm") => Some(Isa::Svm),
        (true, true) => Some(Isa::Vmx),
    }
}

pub(super) fn available_bytes() -> Option<u64> {
    Meminfo::current().ok()?.mem_available
}

/// The name of each disk, by the number that block events give it.
pub(super) fn block_devices() -> BTreeMap<u64, String> {
    let disks = proc::names("/sys/block").into_iter().filter_map(|name| {
        let numbers = proc::text(format!("/sys/block/{name}/dev"))?;
        let (major, minor) = numbers.split_once(':')?;
        let number = major.parse::<u64>().ok()? << MINOR_BITS | minor.parse::<u64>().ok()?;
        // Nobody knows a logical volume or a multipath device as `dm-3`.
        Some((number, proc::text(format!("/sys/block/{name}/dm/name")).unwrap_or(name)))
    });
    disks.collect()
}

/// The name of each sleep state of `cpu`, by the number that `cpu_idle` gives it.
pub(super) fn idle_states(cpu: u32) -> BTreeMap<u64, String> {
    let directory = format!("/sys/devices/system/cpu/cpu{cpu}/cpuidle");
    let states = proc::numbered(&directory, "state").into_iter().filter_map(|state| {
        Some((state.into(), proc::text(format!("{directory}/state{state}/name"))?))
    });
    states.collect()
}

/// The TSC and the trace's clock at one moment, on x86.
pub(super) fn read_tsc() -> Option<TscReading> {
    let reading = clock_reading(host_counter("tsc")?);
    Some(TscReading { tsc: reading.ticks, time: reading.monotonic_ns })
}
