//! Where the kernel's files are, and how to read the small ones.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use procfs::process::MountInfo;

pub(super) struct Mounts {
    pub proc: PathBuf,
    /// KVM's folder in debugfs.
    pub statistics: Option<PathBuf>,
    /// The cgroups that the scheduler obeys.
    pub cgroups: Option<CgroupMount>,
}

pub(super) struct CgroupMount {
    pub version: CgroupVersion,
    /// The cgroup that is at the mount point. In a container it need not be the topmost.
    pub top: PathBuf,
    pub mount_point: PathBuf,
}

#[derive(Clone, Copy)]
pub(super) enum CgroupVersion {
    One,
    Two,
}

impl Mounts {
    pub fn read(root: &Path) -> Self {
        let proc = root.join("proc");
        let table = text(proc.join("self/mountinfo")).unwrap_or_default();
        let mut mounts: Vec<_> = table.lines().flat_map(MountInfo::from_line).collect();
        for mount in &mut mounts {
            let inside = mount.mount_point.strip_prefix("/").unwrap_or(&mount.mount_point);
            mount.mount_point = root.join(inside);
        }
        let debugfs = mounts.iter().find(|mount| mount.fs_type == "debugfs");
        Self {
            proc,
            statistics: debugfs.map(|mount| mount.mount_point.join("kvm")),
            cgroups: CgroupMount::among(&mounts),
        }
    }

    pub fn process(&self, pid: u32) -> PathBuf {
        self.proc.join(pid.to_string())
    }
}

impl CgroupMount {
    fn among(mounts: &[MountInfo]) -> Option<Self> {
        // A controller that is bound to a hierarchy of version 1 is absent from version 2.
        let with_cpu = mounts
            .iter()
            .find(|mount| mount.fs_type == "cgroup" && mount.super_options.contains_key("cpu"));
        let (version, mount) = match with_cpu {
            Some(mount) => (CgroupVersion::One, mount),
            None => (CgroupVersion::Two, mounts.iter().find(|mount| mount.fs_type == "cgroup2")?),
        };
        Some(Self {
            version,
            top: PathBuf::from(&mount.root),
            mount_point: mount.mount_point.clone(),
        })
    }
}

/// The numbers among the names in a folder.
pub(super) fn numbered(folder: &Path) -> io::Result<BTreeSet<u32>> {
    let entries = fs::read_dir(folder)?.flatten();
    Ok(entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}

pub(super) fn text(path: impl AsRef<Path>) -> Option<String> {
    let bytes = fs::read(path).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// The number that is word `index` of a file, counting from 0.
pub(super) fn number(path: impl AsRef<Path>, index: usize) -> Option<u64> {
    text(path)?.split_whitespace().nth(index)?.parse().ok()
}
