//! `labs/kvm/record-test.sh` makes the recordings, and checks messages and what is left behind.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xtask::{Arch, Kind, Run, Step, command, debug_builds, hvtrace_static, ignored_tests, kvm_lab};

pub const STEP: Step = Step {
    name: "kvm",
    about: "record --kvm and the example VMM inside real KVM, and trace-cmd on the files that tests build",
    kind: Kind::Lab,
    needs: &["kvm", "static"],
    run: || {
        record("6.1")?;
        ignored_tests("crates/hvtrace-formats", "ftrace::")?.run()
    },
};

struct Results {
    hvtrace: PathBuf,
    folder: PathBuf,
}

impl Results {
    fn report(&self, what: &str, name: &str) -> Result<Value> {
        command(&self.hvtrace)
            .args([what, "--json"])
            .arg(self.folder.join(name).with_extension("hvt"))
            .json()
    }

    fn document(&self, name: impl AsRef<Path>) -> Result<Value> {
        Ok(serde_json::from_slice(&fs::read(self.folder.join(name))?)?)
    }
}

fn rows(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn count(list: &Value, key: &str, name: &str) -> u64 {
    rows(list).filter(|row| row[key] == name).filter_map(|row| row["count"].as_u64()).sum()
}

pub fn record(kernel: &str) -> Result<()> {
    let hvtrace = hvtrace_static(Arch::X86_64)?;
    let vmm = debug_builds()?.join("examples/vmm");
    let tests = xtask::scratch("kvm-programs")?.join("device-tests");
    fs::copy(xtask::test_program("crates/hvtrace-device")?, &tests)?;
    let folder = kvm_lab("labs/kvm/record-test.sh", kernel, &[], &[&hvtrace, &vmm, &tests])?;
    let mut devices = ignored_tests("crates/hvtrace-device", "example_vmm::")?;
    devices.env("HVTRACE_LAB_OUTPUT", &folder).run()?;
    let mut stored = ignored_tests("crates/hvtrace-capture", "in_kvm_lab::ordinary_host")?;
    stored.env("HVTRACE_LAB_OUTPUT", &folder).run()?;
    let results = Results { folder, hvtrace };
    for name in ["known", "hotplug"] {
        check_exits(&results, name).with_context(|| format!("in {name}.hvt"))?;
    }

    let vms = results.document("vms.json")?;
    let web = (vms["web"].clone(), "web".into());
    let other = (vms["other"].clone(), "known-exits".into());
    for (name, expected) in [("both", vec![web.clone(), other]), ("web", vec![web])] {
        let summary = results.report("summary", name)?;
        let found = rows(&summary["vms"]).filter(|vm| count(&vm["exits"], "reason", "hlt") > 0);
        let found: Vec<(Value, Value)> =
            found.map(|vm| (vm["vm"].clone(), vm["name"].clone())).collect();
        ensure!(found == expected, "{name}.hvt has exits of {found:?}");
    }
    let chosen = results.report("info", "both")?;
    ensure!(rows(&chosen["by_event"]).count() == 3, "--events gave {}", chosen["by_event"]);
    ensure!(
        chosen["sources"][0]["clock"] == "monotonic" && chosen["first_wall_ns"].is_u64(),
        "no shared clock"
    );

    let lossy = results.report("info", "lossy")?;
    let marked = lossy["lost"] != 0 || lossy["unsized_losses"] != 0;
    ensure!(
        marked && lossy["sources"][0]["properties"]["lost_by_kernel_count"].is_string(),
        "no loss in {lossy}"
    );
    for name in ["killed", "full"] {
        let info = results.report("info", name)?;
        ensure!(
            info["truncated"] == true && count(&info["by_event"], "name", "kvm_exit") > 0,
            "{name}.hvt: {info}"
        );
    }
    Ok(())
}

/// The exits are exactly those that `known-exits` says it made.
fn check_exits(results: &Results, name: &str) -> Result<()> {
    let summary = results.report("summary", name)?;
    let truth = results.document(format!("{name}.truth.json"))?;
    ensure!(summary["lost"] == 0 && summary["gaps"] == 0, "events were lost");
    let mut mmio = 0;
    for vcpu in rows(&truth["vcpus"]) {
        let task = rows(&summary["vcpus"])
            .find(|task| task["tid"] == vcpu["tid"])
            .context("a vCPU is missing")?;
        ensure!(
            (&task["vm"], &task["vcpu"]) == (&truth["pid"], &vcpu["vcpu"]),
            "{vcpu} is {}",
            task["label"]
        );
        for reason in ["io", "cpuid", "hlt", "msr"] {
            let found = count(&task["exits"], "reason", reason);
            ensure!(found == vcpu[reason], "{found} {reason} exits for {vcpu}");
        }
        ensure!(
            task["virtual_interrupts"][0]["taken"] == vcpu["interrupts"],
            "wrong interrupts for {vcpu}"
        );
        mmio += vcpu["mmio"].as_u64().context("no mmio")?;
    }
    let found = count(&results.report("info", name)?["by_event"], "name", "kvm_mmio");
    ensure!(found == mmio && mmio > 0, "{found} MMIO writes instead of {mmio}");
    Ok(())
}
