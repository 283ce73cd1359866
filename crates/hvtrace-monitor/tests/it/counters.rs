//! The counters that are always on.

use crate::simulated::{Host, Stat, VERSION_2};

const STEAL: &str = "steal_seconds_total";
const THROTTLED: &str = "throttled_seconds_total";

#[test]
fn the_first_reading_has_the_kernels_totals() {
    let mut host = Host::new(VERSION_2);
    host.start_process(50, "no-vm");
    host.start_vm(100, "web");
    let process = Stat { user: 150, system: 50, major_faults: 12, threads: 4, ..Stat::default() };
    host.set_stat("proc/100", process);
    host.set_waited(100, 101, 1000);
    // A vCPU that is known only by its time in the guest, and a worker, whose waits are no steal.
    host.add_thread(100, 102, Stat { name: "qemu", guest: 1, ..Stat::default() }, 500);
    host.add_thread(100, 103, Stat { name: "worker", ..Stat::default() }, 9000);
    host.write("sys/kernel/debug/kvm/100-7/exits", "777\n");
    host.write("sys/kernel/debug/kvm/100-7/halt_poll_fail_ns", "250000000\n");

    let monitor = host.monitor();
    let metrics = host.after(0, &monitor);
    assert_eq!(metrics.get("vms"), Some(1.0));
    assert_eq!(metrics.of_web("vcpus"), Some(2.0));
    assert_eq!(metrics.of_web("cpu_seconds_total"), Some(2.0));
    assert_eq!(metrics.of_web(STEAL), Some(1.5));
    assert_eq!(metrics.of_web(THROTTLED), Some(0.0));
    assert_eq!(metrics.of_web("major_faults_total"), Some(12.0));
    assert_eq!(metrics.of_web("exits_total"), Some(777.0));
    let polled = metrics.get(r#"vm_halt_poll_seconds_total{vm="web",id="100",result="failure"}"#);
    assert_eq!(polled, Some(0.25));
    assert_eq!(*host.warnings.lock().unwrap(), [""; 0]);
}

#[test]
fn quotas_count_on_vcpus_and_on_ancestors() {
    let mut host = Host::new(VERSION_2);
    host.start_vm(100, "web");
    host.set_cgroup(100, 100, "0::/pod/web/emulator\n");
    host.set_cgroup(100, 101, "0::/pod/web/vcpu0\n");
    host.set_quota("pod", "50000", 1000);
    host.set_quota("pod/web", "max", 0);
    host.set_quota("pod/web/vcpu0", "20000", 250);
    host.set_quota("pod/other", "20000", 64_000);
    let monitor = host.monitor();
    assert_eq!(host.after(100, &monitor).of_web(THROTTLED), Some(1.25));

    host.set_quota("pod/web", "10000", 500);
    assert_eq!(host.after(1, &monitor).of_web(THROTTLED), Some(1.75));
    host.set_quota("pod/web", "max", 750);
    assert_eq!(host.after(1, &monitor).of_web(THROTTLED), Some(2.0));
}

#[test]
fn beside_version_2_the_cpu_controller_of_version_1_counts() {
    let version_1 = "31 1 0:3 / /sys/fs/cpu rw - cgroup none rw,cpu,cpuacct";
    let mut host = Host::new(&format!("{VERSION_2}\n{version_1}"));
    host.start_vm(100, "web");
    host.set_cgroup(100, 100, "5:cpuset:/\n4:cpu,cpuacct:/machine/web\n0::/web\n");
    host.write("sys/fs/cpu/machine/web/cpu.cfs_quota_us", "20000\n");
    host.write("sys/fs/cpu/machine/web/cpu.stat", "nr_throttled 3\nthrottled_time 1500000000\n");
    let monitor = host.monitor();
    assert_eq!(host.after(1, &monitor).of_web(THROTTLED), Some(1.5));
}

#[test]
fn a_vm_that_moves_keeps_its_own_past_and_takes_on_no_other() {
    let mut host = Host::new(VERSION_2);
    host.start_vm(100, "web");
    host.set_quota("web", "20000", 2000);
    let monitor = host.monitor();

    host.set_quota("new", "20000", 500);
    host.set_cgroup(100, 100, "0::/new\n");
    assert_eq!(host.after(1, &monitor).of_web(THROTTLED), Some(2.5));
    host.set_quota("old", "20000", 3_600_000);
    host.set_cgroup(100, 100, "0::/old\n");
    assert_eq!(host.after(1, &monitor).of_web(THROTTLED), Some(2.5));
    host.set_quota("old", "20000", 3_600_250);
    assert_eq!(host.after(1, &monitor).of_web(THROTTLED), Some(2.75));
}

#[test]
fn counters_never_fall() {
    let mut host = Host::new(VERSION_2);
    host.start_vm(100, "web");
    host.add_thread(100, 102, Stat { name: "CPU 1/KVM", ..Stat::default() }, 2000);
    host.write("sys/kernel/debug/kvm/100-7/exits", "500\n");
    let monitor = host.monitor();

    // A vCPU is unplugged, and somebody clears KVM's statistics.
    host.remove("proc/100/task/102");
    host.write("sys/kernel/debug/kvm/100-7/exits", "0\n");
    host.after(1, &monitor);
    host.set_waited(100, 101, 250);
    host.write("sys/kernel/debug/kvm/100-7/exits", "30\n");
    let metrics = host.after(1, &monitor);
    assert_eq!(metrics.of_web("vcpus"), Some(1.0));
    assert_eq!(metrics.of_web(STEAL), Some(2.25));
    assert_eq!(metrics.of_web("exits_total"), Some(530.0));
}

#[test]
fn vms_come_and_go() {
    let mut host = Host::new(VERSION_2);
    host.start_process(100, "web");
    let monitor = host.monitor();
    assert_eq!(host.after(3600, &monitor).get("vms"), Some(0.0));

    host.create_vm(100);
    host.start_vm(200, "web");
    let metrics = host.after(60, &monitor);
    assert_eq!(metrics.get("vms"), Some(2.0));
    assert_eq!(metrics.get(r#"vm_vcpus{vm="web",id="200"}"#), Some(1.0));
    // Without a known vCPU, a steal time of 0 would be a guess.
    assert_eq!(metrics.of_web(STEAL), None);

    // One closes its VM, and the other's id goes to a new process.
    host.remove("proc/100/fd");
    host.remove("proc/200");
    host.start_vm(200, "db");
    host.set_stat("proc/200", Stat { started: 1, ..Stat::default() });
    host.after(1, &monitor);
    let metrics = host.after(1, &monitor);
    assert!(!metrics.0.contains("web") && metrics.0.contains(r#"vm="db""#), "{metrics:?}");
}

#[test]
fn what_cannot_be_seen_is_left_out_and_told_once() {
    let mut host = Host::new(VERSION_2);
    host.start_vm(100, "web");
    host.set_cgroup(100, 100, "0::/../outside\n");
    host.remove("sys/kernel/debug/kvm");
    let monitor = host.monitor();
    let metrics = host.after(1, &monitor);
    assert_eq!(metrics.of_web(THROTTLED), None);
    assert_eq!(metrics.of_web("exits_total"), None);
    assert_eq!(metrics.of_web(STEAL), Some(0.0));
    assert_eq!(host.warnings.lock().unwrap().len(), 2);
}

#[test]
fn a_name_stays_one_label() {
    let mut host = Host::new(VERSION_2);
    host.start_vm(100, "web");
    host.write("proc/100/cmdline", &format!("vmm\0--id\0a\"}} 1\n\\\x1b{}", "x".repeat(9999)));
    let monitor = host.monitor();
    let label = format!("a\\\"}} 1\u{fffd}\\\\\u{fffd}{}", "x".repeat(120));
    let series = format!(r#"vm_vcpus{{vm="{label}",id="100"}}"#);
    assert_eq!(host.after(1, &monitor).get(&series), Some(1.0));
}
