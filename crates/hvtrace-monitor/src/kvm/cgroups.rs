//! The time that a VM's cgroups were out of CPU quota.
//!
//! The quota may be on a vCPU's own cgroup (libvirt), on the process's, or on an ancestor (a pod
//! or a slice). The kernel counts only in the cgroup that has the quota, so all of them are added.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use procfs::{FromBufRead, ProcessCGroups};

use super::files::{self, CgroupMount, CgroupVersion};

/// One VM's cgroups, by their folders.
#[derive(Default)]
pub(super) struct Throttling {
    cgroups: BTreeMap<PathBuf, Cgroup>,
    /// `None` until a cgroup has been seen.
    total_ns: Option<u64>,
}

#[derive(Default)]
struct Cgroup {
    /// `None` until the VM has been seen in it.
    throttled_ns: Option<u64>,
    had_quota: bool,
}

impl Throttling {
    /// Takes the text of `/proc/PID/task/TID/cgroup` for each thread that matters.
    pub fn set_memberships(&mut self, mount: &CgroupMount, memberships: &[String]) {
        let mut folders = BTreeSet::new();
        for path in memberships.iter().filter_map(|text| path_in(mount, text)) {
            folders.extend(path.ancestors().map(|ancestor| mount.mount_point.join(ancestor)));
        }
        self.cgroups.retain(|folder, _| folders.contains(folder));
        for folder in folders {
            self.cgroups.entry(folder).or_default();
        }
    }

    /// The total in nanoseconds. No more than `possible_gain` can have been added to it since the
    /// VM was last seen outside a cgroup that it has now joined.
    ///
    /// A cgroup's statistics cost the kernel a walk over all CPUs, so they are read only where
    /// there is a quota, unless the reading is to be `thorough`.
    pub fn read(
        &mut self,
        version: CgroupVersion,
        possible_gain: Duration,
        thorough: bool,
    ) -> Option<u64> {
        if self.cgroups.is_empty() {
            return self.total_ns;
        }
        let is_first_reading = self.total_ns.is_none();
        let total_ns = self.total_ns.get_or_insert(0);
        for (folder, cgroup) in &mut self.cgroups {
            let Some(has_quota) = has_quota(folder, version) else { continue };
            let had_quota = std::mem::replace(&mut cgroup.had_quota, has_quota);
            if !(has_quota || had_quota || thorough || cgroup.throttled_ns.is_none()) {
                continue;
            }
            let Some(now_ns) = throttled_ns(folder, version) else { continue };
            let gain = match cgroup.throttled_ns.replace(now_ns) {
                Some(before_ns) => now_ns.saturating_sub(before_ns),
                None if is_first_reading || Duration::from_nanos(now_ns) <= possible_gain => now_ns,
                // The VM has moved into a cgroup with a past, which is not the VM's.
                None => 0,
            };
            *total_ns = total_ns.saturating_add(gain);
        }
        self.total_ns
    }
}

/// A thread's cgroup, relative to the mount point. `None` if it is out of sight.
fn path_in(mount: &CgroupMount, memberships: &str) -> Option<PathBuf> {
    let ProcessCGroups(memberships) = ProcessCGroups::from_buf_read(memberships.as_bytes()).ok()?;
    let membership = memberships.iter().find(|membership| match mount.version {
        CgroupVersion::One => membership.controllers.iter().any(|name| name == "cpu"),
        CgroupVersion::Two => membership.hierarchy == 0,
    })?;
    let path = Path::new(&membership.pathname).strip_prefix(&mount.top).ok()?;
    // This is how the kernel shows a cgroup that lies outside our namespace.
    (!path.starts_with("..")).then(|| path.to_owned())
}

/// `None` for a cgroup that cannot have one.
fn has_quota(folder: &Path, version: CgroupVersion) -> Option<bool> {
    let (file, unlimited) = match version {
        CgroupVersion::One => ("cpu.cfs_quota_us", "-1"),
        CgroupVersion::Two => ("cpu.max", "max"),
    };
    Some(!files::text(folder.join(file))?.starts_with(unlimited))
}

fn throttled_ns(folder: &Path, version: CgroupVersion) -> Option<u64> {
    let (key, unit_ns) = match version {
        CgroupVersion::One => ("throttled_time ", 1),
        CgroupVersion::Two => ("throttled_usec ", 1000),
    };
    let statistics = files::text(folder.join("cpu.stat"))?;
    let value = statistics.lines().find_map(|line| line.strip_prefix(key))?;
    value.parse::<u64>().ok()?.checked_mul(unit_ns)
}
