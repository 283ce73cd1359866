//! `labs/kvm/real-time-test.sh` checks that the recorder never waits for a real-time CPU.

use anyhow::Result;
use xtask::{Arch, Kind, Run, Step, hvtrace_static, ignored_tests, kvm_lab};

pub const STEP: Step = Step {
    name: "kvm-real-time",
    about: "record --kvm beside a real-time vCPU that never leaves its isolated CPU",
    kind: Kind::Lab,
    needs: &["kvm", "static"],
    run: || record("6.1"),
};

/// How real-time hosts are booted.
const ISOLATION: &str = "isolcpus=1 nohz_full=1 rcu_nocbs=1 irqaffinity=0 rcupdate.rcu_normal=1";

pub fn record(kernel: &str) -> Result<()> {
    let hvtrace = hvtrace_static(Arch::X86_64)?;
    let options = ["--kernel-args", ISOLATION];
    let folder = kvm_lab("labs/kvm/real-time-test.sh", kernel, &options, &[&hvtrace])?;
    let mut stored = ignored_tests("crates/hvtrace-capture", "in_kvm_lab::real_time_host")?;
    stored.env("HVTRACE_LAB_OUTPUT", &folder).run()
}
