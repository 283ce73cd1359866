//! How VMMs name their VMs and their threads.

use std::path::Path;

/// The vCPU's index in a thread name of QEMU, Firecracker, Cloud Hypervisor, crosvm or kvmtool.
pub fn vcpu_in_name(name: &str) -> Option<u32> {
    const PREFIXES: [&str; 4] = ["fc_vcpu ", "vcpu", "crosvm_vcpu", "kvm-vcpu-"];
    let digits = match name.strip_prefix("CPU ") {
        Some(qemu) => qemu.strip_suffix("/KVM")?,
        None => PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix))?,
    };
    digits.parse().ok()
}

/// The VMM for which the kernel started a thread of this name. Before 6.4 vhost's threads are the
/// kernel's own, so nothing else ties them to their VM.
pub fn owner_in_name(name: &str) -> Option<u32> {
    let digits = name.strip_prefix("vhost-").or(name.strip_prefix("kvm-pit/"))?;
    digits.parse().ok()
}

/// Whether a thread of this name, in a VMM's process, does the guest's I/O. The main thread does
/// too. Those that serve a console, an API or a migration do not.
pub(super) fn is_worker_name(name: &str) -> bool {
    #[rustfmt::skip]
    const PREFIXES: [&str; 10] = [
        // QEMU's iothreads, and the kernel's helpers for its io_uring.
        "IO ", "iou-wrk-", "iou-sqp-",
        // Cloud Hypervisor names a thread after its device.
        "_disk", "_net", "_fs", "_vsock",
        // crosvm, where its devices are not in processes of their own, and kvmtool.
        "virtio_", "v_", "virtio-",
    ];
    match name {
        // QEMU's pool for blocking I/O.
        "worker" => true,
        "IO mon_iothread" => false,
        _ => PREFIXES.iter().any(|prefix| name.starts_with(prefix)) || is_queue_name(name),
    }
}

/// Cloud Hypervisor's thread for a queue of a device that the user named: `root_q0` or `lan_qp1`.
fn is_queue_name(name: &str) -> bool {
    let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    stem.len() < name.len() && (stem.ends_with("_q") || stem.ends_with("_qp"))
}

/// The VM's name among a VMM's arguments. `docs/reference/kvm.md` lists what each VMM is given.
pub fn vm_name(arguments: &[&str]) -> Option<String> {
    let name = match value_of(arguments, &["-name", "--name"]) {
        Some(options) => name_in_qemu_options(options),
        None => value_of(arguments, &["--id"]).map(String::from),
    };
    // The second is what Firecracker calls every VM that was given no id.
    let name = name.filter(|name| !name.is_empty() && name != "anonymous-instance");
    name.or_else(|| {
        name_of_socket(value_of(arguments, &["--api-socket", "--api-sock", "--socket"])?)
    })
}

/// The value of the first of `flags`, given as `flag value` or as `flag=value`.
fn value_of<'a>(arguments: &[&'a str], flags: &[&str]) -> Option<&'a str> {
    arguments.iter().enumerate().find_map(|(index, argument)| match argument.split_once('=') {
        Some((flag, value)) => flags.contains(&flag).then_some(value),
        None if flags.contains(argument) => arguments.get(index + 1).copied(),
        None => None,
    })
}

/// QEMU takes a list, in which a comma of the name's own is doubled.
fn name_in_qemu_options(options: &str) -> Option<String> {
    let options = options.replace(",,", "\0");
    let keyed = options.split(',').find_map(|option| option.strip_prefix("guest="));
    let first = options.split(',').next().filter(|first| !first.contains('='));
    Some(keyed.or(first)?.replace('\0', ","))
}

/// A socket is named after its VM, or else lies in a folder that is.
fn name_of_socket(value: &str) -> Option<String> {
    const USUAL_FILES: [&str; 7] =
        ["api", "clh-api", "ch", "ch-api", "cloud-hypervisor", "firecracker", "crosvm"];
    const USUAL_FOLDERS: [&str; 3] = ["run", "tmp", "root"];
    let path = Path::new(value.strip_prefix("path=").unwrap_or(value));
    let file = path.file_stem()?.to_str().filter(|file| !file.starts_with("fd="))?;
    let name = match USUAL_FILES.contains(&file) {
        true => path.parent()?.file_name()?.to_str()?,
        false => file,
    };
    (!USUAL_FOLDERS.contains(&name)).then(|| name.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_vmm_names_its_vm() {
        let cases = [
            ("qemu -m 1G -name guest=web,debug-threads=on", Some("web")),
            ("qemu -name debug-threads=on,guest=a,,b", Some("a,b")),
            ("qemu --name web,process=p", Some("web")),
            ("qemu -name debug-threads=on", None),
            ("qemu -name", None),
            ("qemu-kvm -name guest=shop_web,debug-threads=on -S", Some("shop_web")),
            ("kvm -id 100 -name web,debug-threads=on -no-shutdown", Some("web")),
            ("qemu -name sandbox-4f2a,debug-threads=on", Some("sandbox-4f2a")),
            ("firecracker --id web", Some("web")),
            ("firecracker --id anonymous-instance --api-sock /run/firecracker.socket", None),
            ("firecracker --api-sock /tmp/web.socket", Some("web")),
            ("cloud-hypervisor --api-socket path=/run/web.sock", Some("web")),
            ("cloud-hypervisor --api-socket /run/vc/vm/4f2a/clh-api.sock", Some("4f2a")),
            ("cloud-hypervisor --api-socket fd=3", None),
            ("crosvm run --socket /run/vm/a/crosvm.sock --name web", Some("web")),
            ("crosvm run --socket /run/", None),
            ("lkvm run --name=web", Some("web")),
        ];
        for (line, name) in cases {
            assert_eq!(vm_name(&Vec::from_iter(line.split(' '))).as_deref(), name, "{line}");
        }
    }

    #[test]
    fn each_vmm_numbers_its_vcpus() {
        for name in ["CPU 12/KVM", "fc_vcpu 12", "vcpu12", "crosvm_vcpu12", "kvm-vcpu-12"] {
            assert_eq!(vcpu_in_name(name), Some(12), "{name}");
        }
        assert_eq!(vcpu_in_name("CPU 12/TCG"), None);
    }
}
