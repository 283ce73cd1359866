//! Which processes are VMs, and which of their threads are vCPUs.

use std::fs;
use std::path::{Path, PathBuf};

use hvtrace_formats::linux::{Vcpu, vcpu_in_name, vm_name};
use hvtrace_model::GroupInfo;

use super::error::KernelError;
use super::proc::{self, Thread};
use crate::{Result, monotonic};

/// The descriptors looked at to tell whether a process is a VM. A VMM opens its VM early.
const DESCRIPTOR_LIMIT: usize = 1024;

pub(super) struct Vm {
    pub pid: u32,
    pub name: String,
    pub vcpus: Vec<Vcpu>,
    /// KVM's directory for it in debugfs.
    directory: Option<PathBuf>,
}

impl Vm {
    /// The process, if it has a VM. Its vCPUs are yet to be found.
    pub fn of(pid: u32) -> Option<Self> {
        descriptors(pid).take(DESCRIPTOR_LIMIT).find(|file| file == "anon_inode:kvm-vm")?;
        let command_line = proc::text(format!("/proc/{pid}/cmdline"))?;
        let arguments = Vec::from_iter(command_line.split('\0'));
        let name = vm_name(&arguments).or_else(|| proc::text(format!("/proc/{pid}/comm")))?;
        Some(Self { pid, name, vcpus: Vec::new(), directory: None })
    }

    pub fn info(&self) -> GroupInfo {
        GroupInfo { id: self.pid, name: Some(self.name.clone()), kind: None }
    }

    /// Looks for new vCPUs, and for the threads of those that had none. Says whether it found any.
    pub fn find_vcpus(&mut self, threads: &[Thread], debugfs: Option<&Path>) -> bool {
        let mut ids: Vec<u32> = descriptors(self.pid)
            .filter_map(|file| file.strip_prefix("anon_inode:kvm-vcpu:")?.parse().ok())
            .collect();
        ids.sort_unstable();
        ids.dedup();
        self.directory = debugfs.and_then(|debugfs| directory_in(debugfs, threads));

        let before = self.vcpus.clone();
        for (rank, &id) in (0..).zip(&ids) {
            let directory = self.directory.as_ref().map(|vm| vm.join(format!("vcpu{id}")));
            let position =
                self.vcpus.iter().position(|known| known.id == id).unwrap_or_else(|| {
                    self.vcpus.push(self.new_vcpu(id, rank, directory.as_deref()));
                    self.vcpus.len() - 1
                });
            let vcpu = &mut self.vcpus[position];
            if vcpu.tid.is_some() {
                continue;
            }
            // The kernel names the thread from Linux 6.0, once that has run the vCPU.
            let stated: Option<u32> = directory.and_then(|vcpu| proc::number(vcpu.join("pid")));
            let thread = match stated.filter(|&tid| tid != 0) {
                Some(tid) => threads.iter().find(|thread| thread.tid == tid),
                None => thread_by_name(threads, rank, ids.len()),
            };
            if let Some(thread) = thread {
                vcpu.tid = Some(thread.tid);
                vcpu.index = vcpu_in_name(&thread.name).unwrap_or(rank);
            }
        }
        self.vcpus != before
    }

    /// Reads the TSC offsets again, and says whether any has changed. A VMM changes those of all
    /// its vCPUs together, so unless `is_thorough` the first one speaks for the others.
    pub fn read_tsc_offsets(&mut self, is_thorough: bool) -> bool {
        let Some(directory) = &self.directory else { return false };
        let mut has_changed = false;
        for vcpu in &mut self.vcpus {
            let offset = proc::number(directory.join(format!("vcpu{}/tsc-offset", vcpu.id)));
            if offset.is_some() && offset != vcpu.tsc_offset {
                vcpu.has_changed_offset = vcpu.tsc_offset.is_some();
                vcpu.tsc_offset = offset;
                vcpu.read_at = monotonic();
                has_changed = true;
            }
            if !has_changed && !is_thorough {
                break;
            }
        }
        has_changed
    }

    fn new_vcpu(&self, id: u32, index: u32, directory: Option<&Path>) -> Vcpu {
        let mut vcpu = Vcpu { vm: self.pid, id, index, read_at: monotonic(), ..Vcpu::default() };
        if let Some(directory) = directory {
            vcpu.tsc_offset = proc::number(directory.join("tsc-offset"));
            vcpu.tsc_ratio = proc::number(directory.join("tsc-scaling-ratio"));
            vcpu.tsc_fraction_bits = proc::number(directory.join("tsc-scaling-ratio-frac-bits"));
        }
        vcpu
    }
}

/// What a process has open.
fn descriptors(pid: u32) -> impl Iterator<Item = String> {
    let entries = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    entries.map(|entry| fs::read_link(entry.path()).unwrap_or_default().display().to_string())
}

/// KVM's directory for a VM is named after the thread that made the VM, and the descriptor.
fn directory_in(debugfs: &Path, threads: &[Thread]) -> Option<PathBuf> {
    let all = debugfs.join("kvm");
    let own = proc::names(&all).into_iter().find(|name| {
        let maker = name.split_once('-').and_then(|(tid, _)| tid.parse().ok());
        threads.iter().any(|thread| Some(thread.tid) == maker)
    });
    Some(all.join(own?))
}

/// The thread of the vCPU that is at `rank` among `count` in the order of their ids.
///
/// VMMs number the threads in that order too, but the ids may have gaps. The two lists can be
/// matched only if they are equally long.
fn thread_by_name(threads: &[Thread], rank: u32, count: usize) -> Option<&Thread> {
    let mut named: Vec<_> =
        threads.iter().filter_map(|thread| Some((vcpu_in_name(&thread.name)?, thread))).collect();
    named.sort_by_key(|(index, _)| *index);
    (named.len() == count).then(|| named[rank as usize].1)
}

/// The one of `vms` that has this name or pid.
pub(super) fn choose<'a>(vms: &'a [Vm], wanted: &str) -> Result<&'a Vm> {
    let matching: Vec<_> =
        vms.iter().filter(|vm| vm.name == wanted || wanted.parse() == Ok(vm.pid)).collect();
    let wanted = wanted.to_owned();
    let error = match matching[..] {
        [vm] => return Ok(vm),
        [] if vms.is_empty() => KernelError::NoVms { wanted },
        [] => KernelError::NoSuchVm { wanted, running: listing(vms) },
        _ => KernelError::AmbiguousVm { wanted, matching: listing(matching) },
    };
    Err(error.into())
}

fn listing<'a>(vms: impl IntoIterator<Item = &'a Vm>) -> String {
    let entries: Vec<_> = vms.into_iter().map(|vm| format!("{} ({:?})", vm.pid, vm.name)).collect();
    entries.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_are_matched_by_name_only_if_every_vcpu_has_one() {
        let threads = [(7, "qemu"), (9, "CPU 1/KVM"), (8, "CPU 0/KVM")].map(|(tid, name)| Thread {
            tid,
            name: name.into(),
            ..Thread::default()
        });
        assert_eq!(thread_by_name(&threads, 1, 2).unwrap().tid, 9);
        assert!(thread_by_name(&threads, 1, 3).is_none());
    }
}
