//! The host's CPUs, and which of them are reserved for real-time work.
//!
//! A polling real-time thread never gives its CPU up. No thread of ours may be placed there, and
//! nothing that we ask of the kernel may wait for one of its workers there.

use std::collections::BTreeSet;

use rustix::thread::{CpuSet, Pid, sched_getaffinity, sched_setaffinity};

use super::proc::{self, Thread};

pub(super) type Cpus = BTreeSet<u32>;

/// The files that list CPUs which an administrator has set apart.
const ISOLATED: [&str; 3] = [
    "/sys/devices/system/cpu/isolated",
    "/sys/devices/system/cpu/nohz_full",
    "/sys/fs/cgroup/cpuset.cpus.isolated",
];

pub(super) fn online() -> Cpus {
    listed_in("/sys/devices/system/cpu/online")
}

pub(super) fn present() -> Cpus {
    listed_in("/sys/devices/system/cpu/present")
}

pub(super) fn isolated() -> Cpus {
    ISOLATED.into_iter().flat_map(listed_in).collect()
}

/// Whether an administrator has set any CPU apart.
pub fn has_isolated_cpus() -> bool {
    !isolated().is_empty()
}

/// The isolated CPUs, and those that a real-time thread among `threads` holds or is pinned to.
pub(super) fn reserved<'a>(threads: impl Iterator<Item = &'a Thread>) -> Cpus {
    let mut reserved = isolated();
    // Every CPU has real-time threads of the kernel's own, which only run for moments.
    let others = threads.filter(|thread| !thread.is_kernel && thread.pid != std::process::id());
    for thread in others.filter(|thread| thread.is_real_time()) {
        let allowed = affinity(thread.tid);
        if allowed.len() == 1 {
            reserved.extend(allowed);
        } else if thread.state == 'R' {
            reserved.insert(thread.cpu);
        }
    }
    reserved
}

/// Keeps this process's threads, and those that they start, off `reserved`. A thread that may run
/// nowhere else stays where its user put it.
pub(super) fn keep_off(reserved: &Cpus) {
    for tid in proc::numbered("/proc/self/task", "") {
        let mut wanted = CpuSet::new();
        for &cpu in affinity(tid).difference(reserved) {
            wanted.set(cpu as usize);
        }
        // The kernel refuses an empty set, and a thread that has just ended.
        let _ = sched_setaffinity(Pid::from_raw(tid as i32), &wanted);
    }
}

/// The CPU that this thread runs on.
pub(super) fn current() -> u32 {
    rustix::thread::sched_getcpu() as u32
}

/// The CPUs as a list for people.
pub(super) fn listing(cpus: &Cpus) -> String {
    let cpus = Vec::from_iter(cpus.iter().copied());
    let ranges = cpus.chunk_by(|cpu, next| cpu + 1 == *next).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    ranges.collect::<Vec<_>>().join(",")
}

fn affinity(tid: u32) -> Cpus {
    let allowed = sched_getaffinity(Pid::from_raw(tid as i32)).unwrap_or_default();
    (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).map(|cpu| cpu as u32).collect()
}

fn listed_in(file: &str) -> Cpus {
    parse_list(&proc::text(file).unwrap_or_default())
}

/// The CPUs in a list such as `0,2-5`.
fn parse_list(list: &str) -> Cpus {
    let ranges = list.split(',').filter_map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse::<u32>().ok()?..=last.parse().ok()?)
    });
    ranges.flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_read_and_written_as_the_kernel_does() {
        assert_eq!(parse_list("0,2-4,7"), Cpus::from([0, 2, 3, 4, 7]));
        assert_eq!(listing(&parse_list("0,2-4,7")), "0,2-4,7");
        // What `nohz_full` holds on older kernels that were booted without it.
        assert!(parse_list("(null)").is_empty());
        assert!(parse_list("").is_empty());
    }
}
