//! What is lost during a recording is counted as lost, and by default little is.

use std::fs;
use std::io::Read;
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;

use crate::live::{Running, Site, eventually, flood_program};
use crate::support::{Outcome, hvtrace};

impl Site {
    /// The events that `summary` calls lost within the trace, and before it. `check` must agree.
    #[track_caller]
    fn losses(&self, file: &str) -> [u64; 2] {
        let summary = self.run(&format!("summary --json {file}")).json();
        let before = summary["lost_before"].as_u64().unwrap();
        let within = summary["lost"].as_u64().unwrap() - before;
        let text = self.run(&format!("summary {file}")).text();
        assert_eq!(text.contains("none lost"), within == 0, "{text}");
        fs::write(self.path("rules.toml"), "[[rule]]\nrequire = 'lost_events == 0'").unwrap();
        assert_eq!(self.run(&format!("check {file} rules.toml")).status, i32::from(within > 0));
        [within, before]
    }

    fn pool(&self) -> String {
        self.providers()[0]["location"].as_str().unwrap().to_owned()
    }
}

/// Runs `work` while `recorder` cannot.
fn while_stopped(recorder: &mut Running, work: impl FnOnce()) {
    recorder.signal(Signal::STOP);
    eventually(|| recorder.is_stopped());
    work();
    recorder.signal(Signal::CONT);
}

#[test]
fn threads_without_a_ring_lost_their_events_in_a_file_of_version_1() {
    let site = Site::new();
    let sample = "samples/hvt/ringless-threads.hvt";
    hvtrace(["convert", sample, "-o", site.path("converted.hvt").to_str().unwrap()]).text();
    site.copy_sample(sample, "old.hvt");
    assert_eq!(site.losses("old.hvt"), [21_600, 0]);
    assert_eq!(site.losses("converted.hvt"), [21_600, 0]);
}

#[test]
fn threads_without_a_ring_count_in_a_recording_a_pool_and_a_trigger() {
    let site = Site::new();
    let record = |flags: &str| {
        let mut command = site.command(&format!("record {flags} -- FLOOD threads=5 events=100"));
        Outcome::of(command.env("HVTRACE_RINGS", "2"))
    };
    record("-o all.hvt").text();
    assert_eq!(site.losses("all.hvt"), [300, 0]);
    let saved = &record("--json --flight 1m --trigger lost").json()["saved"][0];
    assert!(saved["cause"].as_str().unwrap().contains("`lost`"), "{saved}");

    let _producer = site.flood("overwrite", 8, "threads=6 events=100 pause=after");
    assert_eq!(site.losses(&site.pool()), [200, 0]);
}

#[test]
fn hundreds_of_threads_lose_nothing_and_take_little_memory() {
    let site = Site::new();
    site.run("record -- FLOOD threads=600 events=20").text();
    assert_eq!(site.losses("trace.hvt"), [0, 0]);
    assert_eq!(site.check("trace.hvt").read, 12_000);

    let mut flood = site.prepare(Command::new(flood_program()));
    let mut producer = Running::start(flood.args(["threads=600", "events=20", "pause=after"]));
    producer.paused();
    let blocks = std::os::unix::fs::MetadataExt::blocks(&fs::metadata(site.pool()).unwrap());
    // Whole rings would take 1,200 MiB. A file system may round the chunks up.
    assert!(blocks * 512 < 300 << 20, "{blocks} blocks");
}

#[test]
fn events_overwritten_before_the_first_read_were_lost_within_the_trace() {
    let site = Site::new();
    let mut producer = site.flood("overwrite", 4, "events=10000 pause=before pause=after");
    let mut recorder = site.record("flood");
    while_stopped(&mut recorder, || {
        producer.resume();
        producer.paused();
    });
    producer.finish().text();
    recorder.finish().text();
    let read = site.check("trace.hvt").read;
    assert!(read < 2000);
    assert_eq!(site.losses("trace.hvt"), [10_000 - read, 0]);
}

#[test]
fn events_overwritten_before_the_recording_were_lost_before_the_trace() {
    let site = Site::new();
    let _producer = site.flood("overwrite", 4, "events=10000 pause=after");
    site.run("record -d 1ms").text();
    assert_eq!(site.losses("trace.hvt"), [0, 10_000 - site.check("trace.hvt").read]);
}

/// Starts `record --policy wait` on a command that logs far more than its rings and a pipe hold.
/// Nobody reads the trace yet.
fn stalled_recording(site: &Site, limit_ms: Option<&str>) -> std::process::Child {
    let script = format!("{} events=100000 >/dev/null; touch done", flood_program().display());
    let mut command = site.command("record --policy wait --producer-buffers 2 -o - -- sh -c");
    command.arg(script).env_remove("HVTRACE_WAIT_MS");
    command.envs(limit_ms.map(|limit| ("HVTRACE_WAIT_MS", limit)));
    command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
}

fn read_to_end(site: &Site, mut recorder: std::process::Child) -> Value {
    let mut bytes = Vec::new();
    recorder.stdout.take().unwrap().read_to_end(&mut bytes).unwrap();
    assert!(recorder.wait().unwrap().success());
    fs::write(site.path("trace.hvt"), bytes).unwrap();
    site.run("info --json trace.hvt").json()
}

#[test]
fn under_wait_a_command_outlasts_a_stalled_output() {
    let site = Site::new();
    let recorder = stalled_recording(&site, None);
    // Several times the limit that a producer has by itself.
    std::thread::sleep(Duration::from_secs(3));
    assert!(!site.path("done").exists());
    let info = read_to_end(&site, recorder);
    assert_eq!([&info["events"], &info["lost"]], [100_000, 0]);
}

#[test]
fn under_wait_a_command_goes_on_at_its_own_limit_or_when_the_recorder_dies() {
    let site = Site::new();
    let recorder = stalled_recording(&site, Some("10"));
    eventually(|| site.path("done").exists());
    let info = read_to_end(&site, recorder);
    assert!(info["lost"].as_u64() > Some(0), "{info}");

    let site = Site::new();
    let mut recorder = stalled_recording(&site, None);
    eventually(|| site.providers().iter().any(|provider| provider["state"] == "being recorded"));
    recorder.kill().unwrap();
    recorder.wait().unwrap();
    eventually(|| site.path("done").exists());
}
