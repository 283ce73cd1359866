use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use xtask::{Kind, Run, Step, command, flood_static, scratch};

pub const STEP: Step = Step {
    name: "agent-lab",
    about: "an agent in a guest streams a pool and KVM's events to the host through a virtio port",
    kind: Kind::Lab,
    needs: &["kvm", "static"],
    run,
};

const GUEST: &str = "
set -e
mkdir -p /dev/shm
{ until hvtrace list 2>&1 | grep -q 'being recorded'; do sleep 0.2; done; } |
    HVTRACE_POLICY=discard flood events=250000 threads=2 pause=before &
producer=$!
until hvtrace list 2>&1 | grep -q flood; do sleep 0.2; done
hvtrace agent --serial /dev/vport*p1 --timeout 2m &
agent=$!
wait $producer
kill $agent
wait $agent
";

fn run() -> Result<()> {
    let ((hvtrace, flood), dir) = (flood_static()?, scratch("agent-lab")?);
    let (script, trace) = (dir.join("guest.sh"), dir.join("guest.hvt"));
    // The path of a socket has to be short.
    let socket = std::env::temp_dir().join(format!("hvtrace-lab-{}.socket", std::process::id()));
    fs::write(&script, GUEST)?;
    let mut lab = command("labs/kvm-lab");
    lab.args(["--timeout", "200", "--copy"]).args([&hvtrace, &flood]).arg("--channel").arg(&socket);
    let mut lab = lab.arg("--run").arg(&script).spawn()?;
    while !socket.exists() && lab.try_wait()?.is_none() {
        std::thread::sleep(Duration::from_millis(100));
    }
    let recorded = record(&hvtrace, &socket, &trace);
    let status = lab.wait()?;
    let _ = fs::remove_file(&socket);
    recorded?;
    ensure!(status.success(), "the lab ended with {status}");

    let counts = command(&flood).arg("check").arg(&trace).json()?;
    println!("{counts}");
    let count = |name: &str| counts[name].as_u64().context("no such count");
    ensure!(count("read")? + count("lost")? == 500_000, "read + lost is not what was written");
    // That many fit the rings, however slow the link is.
    ensure!(count("read")? > 250_000 && count("torn")? == 0 && counts["cut"] == false, "damage");
    Ok(())
}

fn record(hvtrace: &Path, socket: &Path, trace: &Path) -> Result<()> {
    let remote = ["--timeout=2m".into(), format!("--remote=serial:{}", socket.display())];
    let listed = command(hvtrace).args(["list", "--json"]).args(&remote).json()?;
    ensure!(listed["providers"][0]["name"] == "flood", "the guest's producer is not in {listed}");
    let kvm = trace.with_file_name("kvm.hvt");
    command(hvtrace).args(["record", "--kvm", "-d", "1s", "-o"]).arg(&kvm).args(&remote).run()?;
    let info = command(hvtrace).args(["info", "--json", "--strict"]).arg(&kvm).json()?;
    let mut events = info["by_event"].as_array().into_iter().flatten();
    ensure!(events.any(|it| it["name"] == "sched_switch"), "the guest's kernel is silent: {info}");
    command(hvtrace).args(["record", "-o"]).arg(trace).args(&remote).run()
}
