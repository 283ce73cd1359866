//! The control groups of VMs, with their ancestors: the limits that they set, and their counters.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hvtrace_formats::linux::{Cgroup, CgroupReading};
use hvtrace_model::ControlGroup;
use procfs::process::MountInfo;
use procfs::{FromBufRead, ProcessCGroup, ProcessCGroups};

use super::proc;
use crate::monotonic;

/// What is read in the one hierarchy of version 2.
const UNIFIED_FILES: &[&str] = &[
    "cpu.max",
    "cpu.max.burst",
    "cpu.weight",
    "cpu.stat",
    "memory.high",
    "memory.max",
    "memory.swap.max",
    "memory.events",
    "memory.stat",
    "io.max",
    "cgroup.freeze",
    "cgroup.events",
];

/// The controllers of version 1 that can hold a VM up, and what is read of each.
const CONTROLLERS: [(&str, &[&str]); 4] = [
    (
        "cpu",
        &[
            "cpu.cfs_quota_us",
            "cpu.cfs_period_us",
            "cpu.rt_runtime_us",
            "cpu.rt_period_us",
            "cpu.shares",
            "cpu.stat",
        ],
    ),
    ("memory", &["memory.limit_in_bytes", "memory.failcnt", "memory.stat"]),
    ("freezer", &["freezer.state"]),
    (
        "blkio",
        &[
            "blkio.throttle.read_bps_device",
            "blkio.throttle.write_bps_device",
            "blkio.throttle.read_iops_device",
            "blkio.throttle.write_iops_device",
        ],
    ),
];

/// The lines of the long `memory.stat` that are kept.
const MEMORY_COUNTERS: [&str; 2] = ["pgmajfault ", "workingset_refault_anon "];

/// A mounted hierarchy.
struct Hierarchy {
    /// `None` in version 2.
    controller: Option<&'static str>,
    files: &'static [&'static str],
    /// The cgroup that is at the mount point. In a container it need not be the root.
    root: PathBuf,
    mount_point: PathBuf,
}

#[derive(Default)]
pub(super) struct Cgroups {
    hierarchies: Vec<Hierarchy>,
    /// By the position of the hierarchy, and the path.
    known: BTreeMap<(usize, PathBuf), Cgroup>,
    /// The cgroup that each process's first thread is scheduled in.
    of_process: BTreeMap<u32, String>,
    /// The same for other threads, where it is not their process's.
    of_thread: BTreeMap<u32, String>,
    frozen_threads: BTreeSet<u32>,
    /// A thread is scheduled in a cgroup that cannot be seen from here, as in a container.
    has_hidden: bool,
}

impl Cgroups {
    pub fn new(mounts: &[MountInfo]) -> Self {
        let mut hierarchies = Vec::new();
        for (controller, files) in CONTROLLERS {
            let mount = mounts.iter().find(|mount| {
                mount.fs_type == "cgroup" && mount.super_options.contains_key(controller)
            });
            hierarchies.extend(mount.map(|mount| Hierarchy::new(mount, Some(controller), files)));
        }
        let unified = mounts.iter().find(|mount| mount.fs_type == "cgroup2");
        hierarchies.extend(unified.map(|mount| Hierarchy::new(mount, None, UNIFIED_FILES)));
        Self { hierarchies, ..Self::default() }
    }

    /// Adds the cgroups of a thread. A process's first thread should come before its others.
    pub fn add_thread(&mut self, pid: u32, tid: u32) {
        if let Some(memberships) = proc::text(format!("/proc/{pid}/task/{tid}/cgroup")) {
            self.add_memberships(pid, tid, &memberships);
        }
    }

    fn add_memberships(&mut self, pid: u32, tid: u32, text: &str) {
        let Ok(ProcessCGroups(memberships)) = ProcessCGroups::from_buf_read(text.as_bytes()) else {
            return;
        };
        // A controller that is bound to a hierarchy of version 1 is absent from version 2.
        let with_cpu =
            memberships.iter().find(|it| it.controllers.iter().any(|name| name == "cpu"));
        let scheduling = with_cpu.or(memberships.iter().find(|it| it.hierarchy == 0));
        let mut is_seen = scheduling.is_none_or(|membership| membership.pathname == "/");

        for position in 0..self.hierarchies.len() {
            let hierarchy = &self.hierarchies[position];
            let Some(membership) = memberships.iter().find(|it| hierarchy.has(it)) else {
                continue;
            };
            let path = &membership.pathname;
            let schedules = scheduling.is_some_and(|it| it.hierarchy == membership.hierarchy)
                && matches!(hierarchy.controller, None | Some("cpu"));
            // This is how the kernel shows one that lies outside our namespace.
            if path.starts_with("/..") {
                continue;
            }
            for ancestor in Path::new(path).ancestors() {
                self.add(position, ancestor, schedules);
            }
            let Some(cgroup) = self.known.get(&(position, path.into())) else { continue };
            if cgroup.was_frozen() {
                self.frozen_threads.insert(tid);
            }
            if !schedules {
                continue;
            }
            is_seen = true;
            if tid == pid {
                self.of_process.insert(pid, path.clone());
            } else if self.of_process.get(&pid) != Some(path) {
                self.of_thread.insert(tid, path.clone());
            }
        }
        self.has_hidden |= !is_seen;
    }

    fn add(&mut self, position: usize, path: &Path, schedules: bool) {
        let key = (position, path.to_path_buf());
        let hierarchy = &self.hierarchies[position];
        let Some(directory) = hierarchy.directory(path) else { return };
        let Ok(id) = directory.metadata().map(|found| found.ino()) else { return };
        // A VM that is restarted gets a new cgroup of the same name, with new counters.
        if self.known.get(&key).is_some_and(|known| known.id == id) {
            return;
        }
        let cgroup = Cgroup {
            id,
            controller: hierarchy.controller.map(String::from),
            schedules,
            path: path.display().to_string(),
            directory: directory.display().to_string(),
            before: hierarchy.read(&directory),
            after: None,
        };
        self.known.insert(key, cgroup);
    }

    /// Takes the first reading of each cgroup anew, so that its counters count from now.
    pub fn restart_counting(&mut self) {
        self.read_again();
        for cgroup in self.known.values_mut() {
            if let Some(reading) = cgroup.after.take() {
                cgroup.before = reading;
            }
        }
    }

    /// Takes a later reading of each cgroup that still exists.
    pub fn read_again(&mut self) {
        for ((position, _), cgroup) in &mut self.known {
            let directory = Path::new(&cgroup.directory);
            if directory.metadata().is_ok_and(|found| found.ino() == cgroup.id) {
                cgroup.after = Some(self.hierarchies[*position].read(directory));
            }
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Cgroup> {
        self.known.values()
    }

    pub fn has_quota(&self) -> bool {
        self.all().any(|cgroup| cgroup.cpu_quota().is_some())
    }

    pub fn has_hidden(&self) -> bool {
        self.has_hidden
    }

    pub fn is_frozen(&self, tid: u32) -> bool {
        self.frozen_threads.contains(&tid)
    }

    /// Those of the hierarchy that the scheduler obeys, in the model's words.
    pub fn control_groups(&self) -> Vec<ControlGroup> {
        let mut groups = BTreeMap::new();
        for cgroup in self.all().filter(|cgroup| cgroup.schedules) {
            let group = ControlGroup {
                id: Some(cgroup.id),
                path: cgroup.path.clone(),
                cpu_quota: cgroup.cpu_quota(),
                throttled_us: cgroup.throttled_us(),
                ..ControlGroup::default()
            };
            groups.insert(&cgroup.path, group);
        }
        // In version 1, managers give a VM the same path in every hierarchy.
        for cgroup in self.all() {
            if let (Some(group), Some(limit)) =
                (groups.get_mut(&cgroup.path), cgroup.memory_limit())
            {
                group.memory_limit = Some(limit);
            }
        }
        for (&pid, path) in &self.of_process {
            groups.entry(path).and_modify(|group| group.processes.push(pid));
        }
        for (&tid, path) in &self.of_thread {
            groups.entry(path).and_modify(|group| group.threads.push(tid));
        }
        groups.into_values().collect()
    }
}

impl Hierarchy {
    fn new(
        mount: &MountInfo,
        controller: Option<&'static str>,
        files: &'static [&'static str],
    ) -> Self {
        let root = mount.root.clone().into();
        Self { controller, files, root, mount_point: mount.mount_point.clone() }
    }

    fn has(&self, membership: &ProcessCGroup) -> bool {
        match self.controller {
            Some(controller) => membership.controllers.iter().any(|name| name == controller),
            None => membership.hierarchy == 0,
        }
    }

    /// `None` for a cgroup that is outside the mount.
    fn directory(&self, path: &Path) -> Option<PathBuf> {
        let inside = path.strip_prefix(&self.root).ok()?;
        Some(self.mount_point.iter().chain(inside).collect())
    }

    fn read(&self, directory: &Path) -> CgroupReading {
        let mut reading = CgroupReading { time: monotonic(), files: BTreeMap::new() };
        for &file in self.files {
            let Some(mut text) = proc::text(directory.join(file)) else { continue };
            if file == "memory.stat" {
                let is_kept = |line: &&str| MEMORY_COUNTERS.iter().any(|it| line.starts_with(it));
                text = text.lines().filter(is_kept).collect::<Vec<_>>().join("\n");
            }
            if !text.is_empty() {
                reading.files.insert(file.into(), text);
            }
        }
        reading
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn mount(root: &str, place: &Path, kind: &str, options: &str) -> MountInfo {
        let line = format!("1 1 0:1 {root} {} rw - {kind} none rw,{options}", place.display());
        MountInfo::from_line(&line).unwrap()
    }

    fn write(directory: &Path, file: &str, text: &str) {
        let path = directory.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    #[test]
    fn an_ancestor_s_quota_is_found_and_its_counters_are_read_twice() {
        let place = tempfile::tempdir().unwrap();
        write(place.path(), "slice/cpu.max", "20000 100000\n");
        write(place.path(), "slice/cpu.stat", "nr_throttled 1\nthrottled_usec 5\n");
        write(place.path(), "slice/web/cpu.max", "max 100000\n");
        let mut cgroups = Cgroups::new(&[mount("/", place.path(), "cgroup2", "nsdelegate")]);
        cgroups.add_memberships(7, 7, "0::/slice/web");
        cgroups.add_memberships(7, 8, "0::/slice/web");
        cgroups.add_memberships(7, 9, "0::/slice");
        write(place.path(), "slice/cpu.stat", "nr_throttled 2\nthrottled_usec 85\n");
        cgroups.read_again();

        let [_, slice, web] = &cgroups.control_groups()[..] else { panic!() };
        assert_eq!(web.processes, [7]);
        assert!(web.threads.is_empty());
        assert_eq!(web.cpu_quota, None);
        assert_eq!(slice.threads, [9]);
        assert_eq!(slice.cpu_quota.as_ref().unwrap().quota_us, 20_000);
        assert_eq!(slice.throttled_us, Some(80));
        assert!(!cgroups.has_hidden());
    }

    #[test]
    fn beside_version_2_the_cpu_controller_of_version_1_is_what_counts() {
        let place = tempfile::tempdir().unwrap();
        write(place.path(), "unified/web/cgroup.events", "populated 1\nfrozen 1\n");
        write(place.path(), "cpu/web/cpu.cfs_quota_us", "30000\n");
        write(place.path(), "cpu/web/cpu.cfs_period_us", "50000\n");
        let mut cgroups = Cgroups::new(&[
            mount("/", &place.path().join("unified"), "cgroup2", "nsdelegate"),
            mount("/pod", &place.path().join("cpu"), "cgroup", "cpu,cpuacct"),
        ]);
        cgroups.add_memberships(7, 7, "5:cpuset:/\n4:cpu,cpuacct:/pod/web\n0::/web");
        let [_, web] = &cgroups.control_groups()[..] else { panic!() };
        assert_eq!(web.path, "/pod/web");
        assert_eq!(web.processes, [7]);
        assert_eq!(web.cpu_quota.as_ref().unwrap().period_us, 50_000);
        assert!(cgroups.is_frozen(7));
    }

    #[test]
    fn a_cgroup_outside_our_namespace_is_out_of_sight() {
        let place = tempfile::tempdir().unwrap();
        write(place.path(), "web/cpu.max", "1000 100000\n");
        write(place.path(), "ours/cpu.max", "max 100000\n");
        let mut cgroups = Cgroups::new(&[mount("/", &place.path().join("ours"), "cgroup2", "a")]);
        cgroups.add_memberships(7, 7, "0::/../web");
        assert!(cgroups.has_hidden());
        assert_eq!(cgroups.all().count(), 0);
    }
}
