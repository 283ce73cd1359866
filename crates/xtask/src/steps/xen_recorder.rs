//! Runs `labs/xen/test-recorder.sh` in real Xen, then checks its traces with our reader and xenalyze.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xtask::{Arch, Kind, Run, Step, command, hvtrace_static, scratch};

pub const STEP: Step = Step {
    name: "xen-recorder",
    about: "record --xen and xentrace in real Xen 4.17, against xenalyze",
    kind: Kind::Lab,
    needs: &["xen"],
    run: || run_in("4.17"),
};

struct Lab {
    version: &'static str,
    hvtrace: PathBuf,
    out: PathBuf,
}

pub fn run_in(version: &'static str) -> Result<()> {
    let hvtrace = hvtrace_static(Arch::X86_64)?;
    let out = scratch(&format!("xen-{version}"))?;
    let lab = &Lab { version, hvtrace, out };
    let mut boot = command("labs/xen-lab");
    boot.args(["--xen", lab.version, "--cpus", "3", "--timeout", "900"]);
    boot.args(["--run", "labs/xen/test-recorder.sh"]);
    boot.arg("--copy").arg(&lab.hvtrace).arg("--out").arg(&lab.out).run()?;
    names_and_seconds(lab).context("record.hvt")?;
    exits_equal_xenalyzes(lab).context("exits.xentrace")?;
    flags_take_effect(lab)
}

impl Lab {
    fn read(&self, verb: &str, file: &str) -> Result<Value> {
        command(&self.hvtrace).args([verb, "--json"]).arg(self.out.join(file)).json()
    }

    fn xenalyze(&self, mode: &str, file: &str) -> Result<String> {
        // Since 4.19 the records say which vendor's they are.
        let vendor = (self.version == "4.17").then_some("--svm-mode");
        command("labs/xen-lab")
            .args(["--xen", self.version, "xenalyze", mode])
            .args(vendor)
            .arg(self.out.join(file))
            .text()
    }
}

fn rows<'a>(document: &'a Value, key: &str) -> &'a [Value] {
    document[key].as_array().map_or(&[], Vec::as_slice)
}

fn vcpu<'a>(summary: &'a Value, vm_name: &str) -> Result<&'a Value> {
    let vm = rows(summary, "vms").iter().find(|vm| vm["name"] == vm_name);
    let found = vm.and_then(|vm| rows(summary, "vcpus").iter().find(|vcpu| vcpu["vm"] == vm["vm"]));
    found.with_context(|| format!("no domain is called {vm_name}"))
}

fn cpus_with_events(info: &Value) -> Vec<u64> {
    rows(info, "cpus")
        .iter()
        .filter(|cpu| cpu["events"] != 0)
        .filter_map(|cpu| cpu["cpu"].as_u64())
        .collect()
}

fn names_and_seconds(lab: &Lab) -> Result<()> {
    let (info, summary) = (lab.read("info", "record.hvt")?, lab.read("summary", "record.hvt")?);
    let hz = fs::read_to_string(lab.out.join("khz"))?.trim().parse::<f64>()? * 1000.0;
    ensure!(
        summary["hz"].as_f64() == Some(hz),
        "the rate is {}, but Xen's log says {hz}",
        summary["hz"]
    );
    // A busy host can stop the recorder late, so only the lower bound is tight.
    let seconds = summary["duration"].as_f64().unwrap_or(0.0) / hz;
    ensure!((1.9..20.0).contains(&seconds), "two seconds were recorded as {seconds}");
    ensure!(cpus_with_events(&info) == [0, 1, 2], "CPUs are missing: {}", info["cpus"]);

    let facts = &info["sources"][0]["properties"];
    let version = facts["version"].as_str().unwrap_or_default();
    ensure!(
        facts["vendor"] == "amd"
            && facts["scheduler"] == "credit2"
            && version.starts_with(lab.version),
        "{facts}"
    );

    ensure!(vcpu(&summary, "Domain-0")?["vm"] == 0);
    ensure!(!rows(vcpu(&summary, "worker")?, "exits").is_empty(), "the PVH guest has no exits");
    // No record mentions this domain, so only the recorder's snapshot can say what it did.
    let frozen = vcpu(&summary, "frozen")?;
    ensure!(
        info["lost"] != 0 || frozen["offline"] == summary["duration"],
        "a paused domain is not offline: {frozen}"
    );
    vcpu(&lab.read("summary", "late.hvt")?, "late").map(drop)
}

/// Counts the lines of xenalyze's dump, because its summary leaves out exits that no entry follows.
fn exits_equal_xenalyzes(lab: &Lab) -> Result<()> {
    ensure!(
        lab.xenalyze("--summary", "exits.xentrace")?.contains("Exit reasons:"),
        "xenalyze sums up no exits"
    );
    let mut theirs = BTreeMap::new();
    for line in lab.xenalyze("--dump-all", "exits.xentrace")?.lines() {
        if let Some((before, after)) = line.split_once(" vmexit exit_reason VMEXIT_") {
            let (vcpu, reason) = (before.rsplit(' ').next(), after.split(' ').next());
            *theirs
                .entry(format!("{} {}", vcpu.unwrap_or_default(), reason.unwrap_or_default()))
                .or_default() += 1;
        }
    }
    let mut ours = BTreeMap::new();
    for vcpu in rows(&lab.read("summary", "exits.xentrace")?, "vcpus") {
        for exit in rows(vcpu, "exits") {
            let key = format!(
                "d{}v{} {}",
                vcpu["vm"],
                vcpu["vcpu"],
                exit["reason"].as_str().unwrap_or_default()
            );
            ours.insert(key, exit["count"].as_u64().unwrap_or(0));
        }
    }
    ensure!(
        !ours.is_empty() && ours == theirs,
        "our exits are {ours:?}; xenalyze's are {theirs:?}"
    );
    println!("exits, ours and xenalyze's alike: {ours:?}");
    Ok(())
}

fn flags_take_effect(lab: &Lab) -> Result<()> {
    let only = |file, cpus: &[u64], wanted: fn(u64) -> bool| {
        let info = lab.read("info", file)?;
        let mut ids = rows(&info, "by_event").iter().filter_map(|event| event["id"].as_u64());
        ensure!(
            cpus_with_events(&info) == cpus,
            "{file} has other CPUs than {cpus:?}: {}",
            info["cpus"]
        );
        ensure!(
            ids.all(|id| wanted(id) || id == 0x1f001),
            "{file} has other events: {}",
            info["by_event"]
        );
        Ok(())
    };
    only("cpu1.hvt", &[1], |id| id >> 16 == 2)?;
    only("after-cpu1.xentrace", &[0, 1, 2], |_| true)?;
    only("flags.xentrace", &[1, 2], |id| id >> 12 == 0x21)?;

    let size = fs::metadata(lab.out.join("cpu1.hvt"))?.len();
    ensure!(size < 400 << 10, "half a second of one CPU's scheduling takes {size} bytes");
    let kept = fs::metadata(lab.out.join("memory.xentrace"))?.len();
    ensure!((7 << 10..=16 << 10).contains(&kept), "-M 16K wrote {kept} bytes");
    for file in ["flags.xentrace", "memory.xentrace", "full.xentrace"] {
        ensure!(lab.read("info", file)?["truncated"] == false, "{file} ends inside a window");
        ensure!(
            lab.xenalyze("--summary", file)?.contains("Total time:"),
            "xenalyze gives no summary of {file}"
        );
    }
    ensure!(
        lab.read("info", "full.hvt")?["events"] != 0,
        "nothing is left of the recording that filled the disk"
    );
    Ok(())
}
