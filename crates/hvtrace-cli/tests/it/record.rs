//! `list`, `mask` and `record` on this machine.

use std::fs;
use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use crate::live::{Running, Site, eventually, flood_program};
use crate::support::Outcome;

#[test]
fn read_and_lost_add_up_to_written_under_each_policy() {
    for policy in ["overwrite", "discard", "wait"] {
        let site = Site::new();
        let producer = site.flood(policy, 4, "events=100000 threads=2 pause=before");
        let recorder = site.record("--json");
        producer.finish().text();
        let (report, counts) = (recorder.finish().json(), site.check("trace.hvt"));
        assert_eq!((counts.read + counts.lost, counts.cut), (200_000, false), "{policy}");
        assert_eq!([&report["events"], &report["lost"]], [counts.read, counts.lost]);
        assert!(policy != "wait" || counts.lost == 0);
    }
}

#[test]
fn a_command_is_recorded_from_its_first_event_with_its_later_pools_on_one_timeline() {
    let site = Site::new();
    let script =
        format!("{0} events=300; {0} events=200 threads=2; exit 7", flood_program().display());
    let outcome =
        Outcome::of(site.command("record -A run=one --compress lz4 -- sh -c").arg(script));
    assert_eq!(outcome.status, 7, "{}", outcome.stderr);
    assert_eq!(site.check("trace.hvt").read, 700);
    let printed = site.run("print --json --strict trace.hvt").text();
    let events =
        printed.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let events: Vec<_> = events.filter(|event| event["name"] == "tick").collect();
    assert!(events.iter().map(|event| event["time"].as_u64().unwrap()).is_sorted());
    assert_eq!([&events[299], &events[300]].map(|event| &event["fields"]["number"]), [299, 0]);

    let trace = hvtrace_formats::open(site.path("trace.hvt"), &Default::default()).unwrap();
    assert_eq!(trace.sources().len(), 2);
    assert_eq!(trace.sources()[1].properties["run"], "one");
    assert!(trace.clock.readings.len() >= 2 && trace.clock.hz.is_some());
    assert_eq!(fs::read_dir(site.path("")).unwrap().count(), 1, "only the trace is left");
}

#[test]
fn a_commands_switches_hold_from_its_first_event() {
    let site = Site::new();
    site.run("record --events -tick -- FLOOD").text();
    assert_eq!(site.check("trace.hvt").logged, 0);
    let outcome = site.run("record --groups +lode -- FLOOD");
    assert!(outcome.stderr.contains("there is no group `lode`"), "{}", outcome.stderr);
}

#[test]
fn the_status_is_the_commands_unless_the_recorder_ended_it() {
    let site = Site::new();
    assert_eq!(Outcome::of(site.command("record -- sh -c").arg("kill -9 $$")).status, 137);
    site.run("record --duration 50ms -- sleep 1000").text();
    let mut recorder = Running::start(&mut site.command("record -- FLOOD pause=after"));
    recorder.paused();
    recorder.signal(Signal::TERM);
    recorder.finish().text();
    assert_eq!(site.check("trace.hvt").read, 1000);
}

#[test]
fn a_recording_that_cannot_start_leaves_files_alone() {
    let site = Site::new();
    fs::write(site.path("old.hvt"), "precious").unwrap();
    assert!(site.run("record -o old.hvt").error().contains("no provider is running"));
    assert!(site.run("record nobody").error().contains("no provider `nobody`"));
    assert!(site.run("record -o no/where -- true").error().contains("cannot create no/where"));
    assert!(site.run("record --buffers 0").error().contains("from 1 to"));
    assert_eq!(fs::read(site.path("old.hvt")).unwrap(), b"precious");
    assert!(!site.path("trace.hvt").exists());
    assert!(site.run("record -- ./missing").error().contains("cannot run"));
}

#[test]
fn masks_change_by_name_and_number_and_a_recording_puts_them_back() {
    let site = Site::new();
    let _producer = site.flood("discard", 8, "pause=after");
    let mask =
        |words: &str| site.run(&format!("mask flood --json{words}")).json()["providers"][0].clone();
    assert_eq!(mask(" --groups spare")["mask"], 2);
    assert_eq!(mask(" --groups +0,-spare")["mask"], 1);
    assert_eq!(
        mask(" --events -to*")["events"][1],
        json!({"name": "tock", "number": 2, "group": "spare", "enabled": false})
    );
    assert!(site.run("mask flood --groups lode").error().contains("no group `lode`"));
    assert!(site.run("mask --groups all").error().contains("name the provider"));
    assert!(site.run("list -v").text().contains("tock"));

    let mut recorder = site.record("--groups 0x30");
    assert_eq!((&mask("")["mask"], &mask("")["state"]), (&json!(0x30), &json!("being recorded")));
    assert!(site.run("record -o second.hvt").error().contains("another recorder"));
    recorder.signal(Signal::INT);
    recorder.finish().text();
    assert_eq!(mask("")["mask"], 1);
    assert_eq!(site.check("trace.hvt").logged, 0, "older events had other switches");
}

#[test]
fn a_killed_producer_loses_nothing_and_its_pool_is_a_trace_until_it_is_removed() {
    let site = Site::new();
    let mut producer = site.flood("overwrite", 8, "pause=before pause=after");
    let recorder = site.record("flo*");
    producer.resume();
    producer.paused();
    assert!(site.run("list --remove-stale").stderr.contains("removed 0"));
    drop(producer);
    recorder.finish().text();
    assert_eq!(site.check("trace.hvt").read, 1000);

    let stale = &site.providers()[0];
    assert_eq!(stale["state"], "crashed");
    let info = site.run(&format!("info --json --strict {}", stale["location"].as_str().unwrap()));
    assert_eq!(info.json()["events"], 1000);
    assert!(site.run("record -o late.hvt").stderr.contains("no longer running"));
    assert_eq!(site.check("late.hvt").read, 1000);
    site.run("list --remove-stale").text();
    assert!(site.providers().is_empty());
}

#[test]
fn a_killed_recorder_leaves_all_that_it_flushed() {
    let site = Site::new();
    let _producer = site.flood("discard", 8, "pause=after");
    let recorder = site.record("--flush 10ms");
    eventually(|| site.check("trace.hvt").read == 1000);
    drop(recorder);
    let info = site.run("info --json trace.hvt").json();
    assert_eq!((&info["events"], &info["truncated"]), (&json!(1000), &json!(true)));
    site.run("record --duration 1ms -o next.hvt").text();
    assert_eq!(site.check("next.hvt").read, 0, "the next consumer goes on where that one stopped");
}

#[test]
fn a_full_disk_is_named_and_the_chunks_before_it_are_read() {
    let site = Site::new();
    let _producer = site.flood("overwrite", 256, "events=50000 pause=after");
    assert!(site.run("record -o /dev/full").error().contains("No space left"));
    // A limit on the size of files fails a write in the middle of a frame, as a full disk does.
    let mut limited = site.prepare(Command::new("sh"));
    limited.args(["-c", "trap '' XFSZ; ulimit -f 400; exec \"$0\" record --groups +1"]);
    let error = Outcome::of(limited.arg(env!("CARGO_BIN_EXE_hvtrace"))).error();
    assert!(error.contains("trace.hvt: File too large"), "{error}");
    let counts = site.check("trace.hvt");
    assert!(counts.cut && counts.read > 5000 && counts.read == counts.logged, "{counts:?}");
}

#[test]
fn a_pool_that_shrinks_ends_only_its_own_part() {
    let site = Site::new();
    let _victim = site.flood("discard", 8, "pause=after");
    let pool = site.providers()[0]["location"].as_str().unwrap().to_owned();
    let other = site.flood("wait", 8, "pause=before");
    let recorder = site.record("--flush 10ms");
    eventually(|| site.check("trace.hvt").read == 1000);
    fs::File::options().write(true).open(pool).unwrap().set_len(0).unwrap();
    other.finish().text();
    let outcome = recorder.finish();
    assert!(outcome.status == 0 && outcome.stderr.contains("shrank"), "{outcome:?}");
    let counts = site.check("trace.hvt");
    assert_eq!((counts.read, counts.lost, counts.cut), (2000, 0, false));
}

#[test]
fn limits_keep_the_start_and_a_ring_keeps_the_end() {
    let site = Site::new();
    let _producer = site.flood("overwrite", 256, "events=50000 pause=after");
    assert_eq!(site.run("record --max-chunks 3 --json").json()["chunks"], 3);
    let start = site.check("trace.hvt");
    assert!(start.read == start.logged && (700..800).contains(&start.read), "{start:?}");
    let piped = site.command("record --max-size 10K -o -").output().unwrap().stdout;
    std::fs::write(site.path("piped.hvt"), piped).unwrap();
    assert_eq!(site.check("piped.hvt").read, start.read);
    site.run("record --ring --buffers 1 -d 1ms").text();
    let end = site.check("trace.hvt");
    assert!(end.logged == 50_000 && (3500..4096).contains(&end.read), "{end:?}");
    site.run("record --from-now -d 1ms -o now.hvt").text();
    assert_eq!(site.check("now.hvt").read, 0);
}

#[test]
fn a_saved_configuration_repeats_a_capture_and_waits_for_its_provider() {
    let site = Site::new();
    let first = "record flood --wait -d 1ms -g load -o first.hvt --save-config capture.toml";
    site.run(first).text();
    let mut recorder = site.record("--config capture.toml -d 1h");
    let mut producer = site.flood("discard", 8, "pause=before pause=after");
    eventually(|| site.providers()[0]["state"] == "being recorded");
    assert_eq!(site.providers()[0]["mask"], 1);
    producer.resume();
    producer.paused();
    recorder.signal(Signal::TERM);
    recorder.finish().text();
    assert_eq!(site.check("first.hvt").read, 1000);

    fs::write(site.path("bad.toml"), "[record]\nduraton = 2\n").unwrap();
    let error = site.run("record --config bad.toml").error();
    assert!(error.contains("line 2") && error.contains("duraton"), "{error}");
}
