//! `labs/kvm/monitor-test.sh` plants the faults, and checks the alerts and the evidence.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xtask::{Arch, Kind, Run, Step, cache_dir, command, hvtrace_dist, kvm_lab, root, scratch};

pub const STEP: Step = Step {
    name: "monitor-lab",
    about: "Prometheus scrapes the monitor on real KVM, with a planted quota and a planted neighbour",
    kind: Kind::Full,
    needs: &["kvm", "static", "prometheus"],
    run,
};

/// How far a total may be from the kernel's.
const TOLERANCE: f64 = 0.02;

/// What Grafana would put in place of the dashboard's variables.
const VARIABLES: [(&str, &str); 4] =
    [("$instance", ".*"), ("$vm", ".*"), ("$__rate_interval", "1m"), ("$traced_over", "30m")];

fn run() -> Result<()> {
    let tools = cache_dir().join("prometheus/root/usr/bin");
    let promtool = tools.join("promtool");
    command(&promtool).args(["test", "rules", "packaging/prometheus/alerts.test.yml"]).run()?;

    let hvtrace = hvtrace_dist(Arch::X86_64)?;
    let files: [&Path; _] = [
        &hvtrace,
        &tools.join("prometheus"),
        &root().join("packaging/prometheus/alerts.yml"),
        &root().join("packaging/rules.toml"),
        &dashboard_queries()?,
    ];
    let options = ["--mem", "2048", "--timeout", "1500"];
    let out = kvm_lab("labs/kvm/monitor-test.sh", "6.1", &options, &files)?;
    for file in ["capped.prom", "web.prom", "hvtrace.prom"] {
        let metrics = File::open(out.join(file))?;
        command(&promtool).args(["check", "metrics"]).stdin(metrics).run().context(file)?;
    }
    for vm in ["capped", "web"] {
        compare_with_kernel(&out, vm)?;
    }

    let options = ["--kernel-args", "isolcpus=1"];
    kvm_lab("labs/kvm/monitor-isolated-test.sh", "6.1", &options, &[&hvtrace])?;
    Ok(())
}

/// A file with a line for each of the dashboard's queries.
fn dashboard_queries() -> Result<PathBuf> {
    let dashboard: Value =
        serde_json::from_slice(&fs::read(root().join("packaging/grafana-dashboard.json"))?)?;
    let mut queries = String::new();
    for panel in dashboard["panels"].as_array().context("no panels")? {
        for target in panel["targets"].as_array().context("no targets")? {
            queries += target["expr"].as_str().context("no query")?;
            queries += "\n";
        }
    }
    for (variable, value) in VARIABLES {
        queries = queries.replace(variable, value);
    }
    let file = scratch("monitor-lab")?.join("dashboard.queries");
    fs::write(&file, queries)?;
    Ok(file)
}

fn compare_with_kernel(out: &Path, vm: &str) -> Result<()> {
    let read = |ending: &str| fs::read_to_string(out.join(format!("{vm}.{ending}")));
    let metrics = read("prom")?;
    let steal_ns: f64 = read("schedstat")?.split(' ').nth(1).context("no steal")?.parse()?;
    ensure!(steal_ns > 1e9, "{vm} hardly waited");
    let of_kernel = [
        ("steal_seconds", steal_ns / 1e9),
        ("throttled_seconds", last_number(&read("cpu.stat")?, "throttled_usec")? / 1e6),
        ("exits", last_number(&read("exits")?, "")?),
    ];
    for (name, theirs) in of_kernel {
        let ours = last_number(&metrics, &format!("hvtrace_vm_{name}_total{{vm=\"{vm}\""))?;
        println!("{vm}, {name}: {ours}; the kernel has {theirs}");
        ensure!((ours - theirs).abs() <= TOLERANCE * theirs, "they differ");
    }
    Ok(())
}

/// The last word of the line that begins with `start`.
fn last_number(text: &str, start: &str) -> Result<f64> {
    let line = text.lines().find(|line| line.starts_with(start));
    let word = line.and_then(|line| line.split(' ').next_back());
    Ok(word.with_context(|| format!("no line begins with {start}"))?.parse()?)
}
