//! Booting a scenario, and reading its memory with the real `hvtrace`.

use arm_lab::{Image, Machine, Platform, root};
use serde::Deserialize;
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

/// Only a hang should reach this, however busy the host.
const LIMIT: Duration = Duration::from_secs(240);

/// A line of `hvtrace print --json`.
#[derive(Debug, Deserialize)]
pub struct Event {
    pub time: u64,
    pub cpu: Option<u64>,
    pub seq: Option<u64>,
    pub name: String,
    #[serde(default)]
    pub fields: Value,
}

impl Event {
    /// A numeric field.
    pub fn get(&self, field: &str) -> u64 {
        self.fields[field].as_u64().unwrap_or_else(|| panic!("no number {field} in {self:?}"))
    }
}

pub struct Run {
    pub image: Image,
    pub machine: Machine,
}

pub fn platform(name: &str) -> Platform {
    Platform::load(&root().join(format!("hypervisor/platforms/{name}.toml"))).unwrap()
}

/// Boots a scenario and waits for it to power off.
pub fn run(name: &str) -> Run {
    Run::start(&platform(name)).finish()
}

impl Run {
    /// Boots a platform, in a folder named after the test.
    pub fn start(platform: &Platform) -> Self {
        let test = std::thread::current().name().expect("a test's thread").replace("::", "-");
        let folder =
            Path::new(env!("CARGO_TARGET_TMPDIR")).join(test).join(platform.profile.name());
        let image = Image::build(platform, &folder).unwrap();
        Self { machine: image.boot(LIMIT).unwrap(), image }
    }

    pub fn finish(mut self) -> Self {
        self.machine.wait().unwrap();
        self
    }

    /// What `hvtrace COMMAND MEMORY` prints.
    pub fn hvtrace(&self, command: &str) -> String {
        let output = Command::new(&*HVTRACE)
            .args(command.split(' '))
            .arg(self.image.memory())
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// The report of `hvtrace COMMAND --json`.
    pub fn report(&self, command: &str) -> Value {
        serde_json::from_str(&self.hvtrace(&format!("{command} --json"))).unwrap()
    }

    /// The events of every pool, in order of time.
    pub fn events(&self) -> Vec<Event> {
        parse_events(&self.hvtrace("print --json"))
    }
}

/// The events in the output of `print --json`, without its lines about loss and masks.
pub fn parse_events(lines: &str) -> Vec<Event> {
    let values = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    values
        .filter(|line| line["seq"].is_u64())
        .map(|line| serde_json::from_value(line).unwrap())
        .collect()
}

/// The entry of a summary for one vCPU.
pub fn vcpu(summary: &Value, vm: u64, vcpu: u64) -> &Value {
    let all = summary["vcpus"].as_array().unwrap();
    all.iter()
        .find(|entry| entry["vm"] == vm && entry["vcpu"] == vcpu)
        .unwrap_or_else(|| panic!("no vCPU {vm}.{vcpu} in {summary:#}"))
}

pub fn named<'a>(events: &'a [Event], name: &str) -> Vec<&'a Event> {
    events.iter().filter(|event| event.name == name).collect()
}

/// The binary that `HVTRACE` names, or else a fresh build.
pub static HVTRACE: LazyLock<PathBuf> = LazyLock::new(|| {
    std::env::var_os("HVTRACE").map(PathBuf::from).unwrap_or_else(|| {
        let build =
            Command::new(env!("CARGO")).args(["build", "--quiet", "-p", "hvtrace-cli"]).status();
        assert!(build.unwrap().success());
        Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("debug/hvtrace")
    })
});
