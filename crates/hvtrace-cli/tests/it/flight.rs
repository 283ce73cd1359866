//! Triggers and `top`, on a live process whose stalls are scripted.

use std::process::Command;

use rustix::process::Signal;
use serde_json::Value;

use crate::live::{Running, Site, flood_program};

/// Starts the script, which waits at its first pause. Its pool never loses an event.
pub fn stall(site: &Site, steps: &str) -> Running {
    let mut command = site.prepare(Command::new(flood_program().with_file_name("stall")));
    command.args(steps.split(' ')).env("HVTRACE_POLICY", "wait").env("HVTRACE_WAIT_MS", "4000000");
    let mut producer = Running::start(&mut command);
    producer.paused();
    producer
}

fn files(site: &Site) -> Vec<String> {
    let names = std::fs::read_dir(site.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    let mut names: Vec<_> = names
        .filter_map(|name| name.into_string().ok())
        .filter(|name| name.ends_with(".hvt"))
        .collect();
    names.sort();
    names
}

#[track_caller]
fn assert_holds_the_stall(site: &Site, file: &str) {
    let why = site.run(&format!("why {file} --json")).json();
    let (worst, cause) = (&why["delays"][0], &why["delays"][0]["causes"][0]);
    assert_eq!(
        (&worst["vm"], &cause["vm"], &cause["ticks"]),
        (&1.into(), &2.into(), &30_000_000.into())
    );
}

fn catch_one_stall(flight: &str, steps: &str) -> u64 {
    let site = Site::new();
    let mut producer = stall(&site, steps);
    let recorder =
        site.record(&format!("--flight {flight} --trigger wake_latency>1ms -o stall.hvt"));
    producer.resume();
    let outcome = recorder.finish();
    assert!(
        outcome.status == 0 && outcome.stderr.contains("(web (VM 1) vCPU 0, 30.0 ms)"),
        "{outcome:?}"
    );
    assert_holds_the_stall(&site, "stall.hvt");
    site.run("summary stall.hvt --json").json()["duration"].as_u64().unwrap()
}

#[test]
fn one_stall_in_a_scripted_minute_is_saved_with_its_cause() {
    catch_one_stall("2s", "pause quiet:50000 stall quiet:10000");
}

#[test]
#[ignore = "takes a real minute"]
fn one_stall_in_a_real_minute_is_saved_with_little_else() {
    let kept = catch_one_stall("2s", "pause slow quiet:55000 stall quiet:5000");
    assert!((2_000_000_000..4_000_000_000).contains(&kept), "{kept} ns");
}

#[test]
fn quiet_saves_nothing_and_a_trigger_that_cannot_fire_is_told() {
    let site = Site::new();
    let mut producer = stall(&site, "pause quiet:500");
    let recorder = site.record("--flight 1s --trigger wake_latency>1ms --trigger swich");
    producer.resume();
    let outcome = recorder.finish();
    assert!(
        outcome.stderr.contains("no trigger fired") && outcome.stderr.contains("`switch`"),
        "{outcome:?}"
    );
    assert_eq!((outcome.status, files(&site)), (0, vec![]));
    assert!(
        site.run("record --flight 1s --trigger wake_latncy>1ms").error().contains("did you mean")
    );
}

#[test]
fn a_stall_is_caught_through_an_agent_and_again_from_the_saved_configuration() {
    let site = Site::new();
    let (_agent, address) = crate::remote::start_agent(&site, "");
    let flags = format!("--remote {address} --flight 60s --after 1ms --trigger wake_latency>1ms");
    for (flags, file) in
        [(flags + " --save-config s.toml", "a.hvt"), ("--config s.toml".into(), "b.hvt")]
    {
        let mut producer = stall(&site, "pause quiet:500 stall quiet:500 pause");
        let recorder = site.record(&format!("{flags} -o {file}"));
        producer.resume();
        let outcome = recorder.finish();
        assert!(outcome.status == 0 && outcome.stderr.contains("30.0 ms"), "{outcome:?}");
        assert_holds_the_stall(&site, file);
    }
    assert!(site.run("record --config s.toml --ring").error().contains("goes with none of"));
    assert!(site.run("record --repeat").error().contains("need --flight"));
}

#[test]
fn an_event_is_a_trigger() {
    let site = Site::new();
    let mut producer = stall(&site, "pause quiet:100 stall quiet:100");
    let mut command = site.command("record --flight 60s --json --trigger");
    let mut recorder = Running::start(command.arg("switch where new == 2"));
    recorder.message("note: recording");
    producer.resume();
    assert_eq!(
        recorder.finish().json()["saved"][0]["cause"],
        "`switch where new == 2` at tick 100000001"
    );
    assert_holds_the_stall(&site, "trace.hvt");
}

#[test]
fn signals_save_again_and_again_under_a_cap_on_disk() {
    let site = Site::new();
    std::fs::write(site.path("s-0001.hvt"), "an earlier run's").unwrap();
    let _producer = stall(&site, "pause");
    let mut recorder = site.record("--flight 1s --after 1ms --repeat --max-disk 100 -o s.hvt");
    for _ in 0..3 {
        recorder.signal(Signal::USR1);
        recorder.message("note: saved");
    }
    recorder.signal(Signal::INT);
    assert_eq!(
        (recorder.finish().status, files(&site)),
        (0, vec!["s-0001.hvt".into(), "s-0004.hvt".into()])
    );
}

#[test]
fn the_frames_of_top_add_up_to_the_whole() {
    let site = Site::new();
    let mut command = site.command("top --every 20ms --json --");
    command.arg(flood_program().with_file_name("stall")).args([
        "slow",
        "quiet:1200",
        "stall",
        "quiet:99",
    ]);
    let text = crate::support::Outcome::of(command.env("HVTRACE_POLICY", "wait")).text();
    let frames: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let rows =
        |key: &'static str| frames.iter().flat_map(move |frame| frame[key].as_array().unwrap());
    let sum = |key, field: &str| rows(key).map(|row| row[field].as_u64().unwrap()).sum::<u64>();
    assert_eq!(
        (sum("exits", "count"), sum("vcpus", "runnable")),
        (1300, 1299 * 20_000 + 30_000_000)
    );
    assert_eq!(rows("latencies").filter_map(|row| row["max"].as_u64()).max(), Some(30_000_000));
}

/// Records a script to its end, and returns the JSON and the warnings.
fn fly(site: &Site, flags: &[&str], script: &str) -> (Value, String) {
    let mut command = site.command("record --json --policy wait");
    command.args(flags).args(["--", "sh", "-c", script]).env("HVTRACE_WAIT_MS", "4000000");
    command.env("FLOOD", flood_program()).env("STALL", flood_program().with_file_name("stall"));
    let outcome = crate::support::Outcome::of(&mut command);
    (serde_json::from_str(&outcome.stdout).unwrap(), outcome.stderr)
}

#[test]
fn limits_and_vms_decide_what_fires_and_a_hopeless_trigger_is_told() {
    for (trigger, saved, warning) in [
        ("wake_latency >= 30ms in web", 1, ""),
        ("wake_latency > 30ms", 0, ""),
        ("wake_latency > 1ms in wbe", 0, "has seen no such delay"),
        ("hvm_*", 0, "cannot fire"),
        ("lost", 0, ""),
    ] {
        let (result, warnings) = fly(
            &Site::new(),
            &["--flight", "9s", "--trigger", trigger],
            "$STALL quiet:9 stall quiet:9",
        );
        assert_eq!(result["saved"].as_array().unwrap().len(), saved, "{trigger}");
        assert!(
            warnings.contains(warning) && warnings.contains("warning") != warning.is_empty(),
            "{warnings}"
        );
    }
}

#[test]
fn a_stall_is_seen_beside_a_provider_with_an_unrelated_clock() {
    let site = Site::new();
    fly(
        &site,
        &["--flight", "60s", "--trigger", "wake_latency > 1ms"],
        "$FLOOD events=100; sleep 0.5; $STALL quiet:9 stall quiet:9",
    );
    let why = site.run("why trace.hvt --json").json();
    assert_eq!(
        (&why["delays"][0]["vm"], &why["delays"][0]["causes"][0]["vm"]),
        (&1.into(), &2.into())
    );
}

#[test]
fn the_window_forgets_what_is_old_and_keeps_under_its_cap() {
    let site = Site::new();
    let events = || site.run("info trace.hvt --json").json()["events"].as_u64().unwrap();
    let (_, warnings) =
        fly(&site, &["--flight", "60s", "--max-memory", "200K"], "$STALL quiet:20000");
    assert!(warnings.contains("--max-memory") && (1000..20_000).contains(&events()), "{warnings}");
    // So short a window may be empty, and would then leave the older file in place.
    std::fs::remove_file(site.path("trace.hvt")).unwrap();
    fly(&site, &["--flight", "10ms", "--flush", "10ms"], "$STALL quiet:1000 slow quiet:1500");
    assert!(events() < 12_500);
}

#[test]
fn the_window_is_saved_when_the_agent_dies() {
    let site = Site::new();
    let (mut agent, address) = crate::remote::start_agent(&site, "");
    let mut producer = stall(&site, "pause quiet:500 stall quiet:500 pause");
    let flags = "--flight 60s --after 50s --trigger wake_latency>1ms --timeout 1s";
    let mut recorder = site.record(&format!("--remote {address} {flags}"));
    producer.resume();
    recorder.message("note: triggered");
    agent.signal(Signal::KILL);
    let outcome = recorder.finish();
    assert!(outcome.status == 2 && outcome.stderr.contains("the link was cut"), "{outcome:?}");
    assert_holds_the_stall(&site, "trace.hvt");
}

#[test]
fn a_cut_link_is_itself_a_trigger_and_waiting_for_it_forgets_nothing() {
    let site = Site::new();
    let (mut agent, address) = crate::remote::start_agent(&site, "");
    let mut producer = stall(&site, "pause quiet:500 stall quiet:500 pause");
    let mut recorder = site.record(&format!(
        "--remote {address} --flight 4s --after 1ms --repeat --trigger wake_latency>1ms --timeout 6s"
    ));
    producer.resume();
    recorder.message("note: saved");
    // The agent's next report shows that the recording went on after that file.
    std::thread::sleep(std::time::Duration::from_millis(1500));
    agent.signal(Signal::KILL);
    assert!(recorder.finish().stderr.contains("triggered by the loss of the recording"));
    assert_holds_the_stall(&site, "trace-0002.hvt");
}
