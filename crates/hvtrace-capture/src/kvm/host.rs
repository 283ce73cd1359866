//! What `/proc` and `/sys` say of the host: its CPUs, its threads, and which processes are VMs.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use hvtrace_formats::ftrace::{Isa, vcpu_in_name};
use hvtrace_model::{GroupInfo, TaskInfo, TaskKey, TaskKind};

use crate::{Error, Result};

/// The descriptors looked at in each process. A VMM opens its VM early.
const DESCRIPTOR_LIMIT: usize = 1024;

pub(super) struct Vm {
    pub pid: u32,
    pub name: String,
}

impl Vm {
    /// The process, if it has a VM.
    pub fn of(pid: u32) -> Option<Self> {
        let mut descriptors =
            fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten().take(DESCRIPTOR_LIMIT);
        descriptors.find(|entry| {
            fs::read_link(entry.path()).is_ok_and(|to| to == Path::new("anon_inode:kvm-vm"))
        })?;
        let name = name_in(&text(format!("/proc/{pid}/cmdline"))?)
            .or_else(|| text(format!("/proc/{pid}/comm")))?;
        Some(Self { pid, name })
    }

    pub fn info(&self) -> GroupInfo {
        GroupInfo { id: self.pid, name: Some(self.name.clone()), kind: None }
    }
}

/// The one of `vms` that has this name or pid.
pub(super) fn choose<'a>(vms: &'a [Vm], wanted: &str) -> Result<&'a Vm> {
    let list = |vms: Vec<&Vm>| {
        vms.iter().map(|vm| format!("{} ({:?})", vm.pid, vm.name)).collect::<Vec<_>>().join(", ")
    };
    let matching: Vec<_> =
        vms.iter().filter(|vm| vm.name == wanted || wanted.parse() == Ok(vm.pid)).collect();
    Err(Error::new(match matching[..] {
        [vm] => return Ok(vm),
        [] if vms.is_empty() => format!("there is no VM {wanted:?}: none is running"),
        [] => {
            format!("there is no VM {wanted:?}; these are running: {}", list(vms.iter().collect()))
        }
        _ => format!("several VMs are called {wanted:?}; name one by its pid: {}", list(matching)),
    }))
}

/// The VM's name among the arguments of QEMU, kvmtool, crosvm or Firecracker.
fn name_in(command_line: &str) -> Option<String> {
    let is_flag = |word: &str| matches!(word, "-name" | "--name" | "--id");
    let mut arguments = command_line.split('\0');
    let value = loop {
        let argument = arguments.next()?;
        match argument.split_once('=') {
            Some((flag, value)) if is_flag(flag) => break value,
            None if is_flag(argument) => break arguments.next()?,
            _ => {}
        }
    };
    // QEMU's is a list, in which a comma of the name's own is doubled.
    let value = value.replace(",,", "\0");
    let guest = value.split(',').find_map(|part| part.strip_prefix("guest="));
    let name = guest.or(value.split(',').next().filter(|first| !first.contains('=')))?;
    Some(name.replace('\0', ",")).filter(|name| !name.is_empty())
}

/// The numbers among the names in a directory, in order.
fn numbered(directory: &str) -> Vec<u32> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut numbers: Vec<_> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    numbers.sort_unstable();
    numbers
}

/// Every process but the kernel's own threads, which are many and have nothing to tell.
pub(super) fn processes() -> Vec<u32> {
    let children = text("/proc/2/task/2/children").unwrap_or_default();
    let kernel: BTreeSet<u32> = children.split(' ').filter_map(|pid| pid.parse().ok()).collect();
    numbered("/proc").into_iter().filter(|pid| !kernel.contains(pid)).collect()
}

pub(super) fn tids(pid: u32) -> Vec<u32> {
    numbered(&format!("/proc/{pid}/task"))
}

/// The threads of a process. With `vcpus`, those that are named like vCPUs are declared to be.
pub(super) fn threads(pid: u32, vcpus: bool) -> impl Iterator<Item = TaskInfo> {
    tids(pid).into_iter().map(move |tid| {
        let name = text(format!("/proc/{pid}/task/{tid}/comm"));
        let vcpu = name.as_deref().and_then(vcpu_in_name).filter(|_| vcpus);
        let kind = vcpu.map(|_| TaskKind::Vcpu);
        TaskInfo { name, vcpu, kind, group: Some(pid), ..TaskInfo::new(TaskKey::thread(tid)) }
    })
}

/// Whether `/proc` numbers processes as the kernel's events do: a container's does not.
pub(super) fn shares_pids() -> bool {
    // The first PID namespace has had this number since there have been any.
    fs::read_link("/proc/self/ns/pid").ok().is_none_or(|name| name == Path::new("pid:[4026531836]"))
}

/// The CPUs that are `online` or `present`.
pub(super) fn cpus(state: &str) -> BTreeSet<u32> {
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some(first.parse::<u32>().ok()?..=last.parse().ok()?)
    };
    let list = text(format!("/sys/devices/system/cpu/{state}")).unwrap_or_default();
    list.split(',').filter_map(range).flatten().collect()
}

pub(super) fn isa() -> Option<Isa> {
    let modules = [("/sys/module/kvm_intel", Isa::Vmx), ("/sys/module/kvm_amd", Isa::Svm)];
    // A kernel with both built in lists both; only the CPU's flags tell then.
    let mut loaded = modules.into_iter().filter(|(path, _)| Path::new(path).exists());
    match (loaded.next()?, loaded.next()) {
        ((_, isa), None) => Some(isa),
        _ => Some(if text("/proc/cpuinfo")?.contains(" svm") { Isa::Svm } else { Isa::Vmx }),
    }
}

pub(super) fn available_bytes() -> Option<u64> {
    let line = text("/proc/meminfo")?
        .lines()
        .find_map(|line| line.strip_prefix("MemAvailable:").map(String::from))?;
    line.trim().strip_suffix(" kB")?.parse::<u64>().ok()?.checked_mul(1024)
}

pub(super) fn text(path: impl AsRef<Path>) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).trim_end_matches('\n').into())
}

#[cfg(test)]
mod tests {
    use super::name_in;

    #[test]
    fn each_vmm_names_its_vm() {
        let cases = [
            ("qemu -m 1G -name guest=web,debug-threads=on", Some("web")),
            ("qemu -name debug-threads=on,guest=a,,b", Some("a,b")),
            ("qemu --name web,process=p", Some("web")),
            ("qemu -name debug-threads=on", None),
            ("firecracker --id web", Some("web")),
            ("lkvm run --name=web", Some("web")),
            ("qemu -name", None),
        ];
        for (line, name) in cases {
            assert_eq!(name_in(&line.replace(' ', "\0")).as_deref(), name, "{line}");
        }
    }
}
