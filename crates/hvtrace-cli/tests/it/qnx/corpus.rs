//! The real QNX recordings under `HVTRACE_CORPUS`. Beside each is what another decoder finds in it.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use hvtrace_model::{Activity, RunState};
use serde_json::{Value, json};

use crate::support::hvtrace;

/// Calls `check` with each file's path and expected values.
fn for_each_file(check: impl Fn(&str, &Value)) {
    let Some(named) = std::env::var_os("HVTRACE_CORPUS").map(PathBuf::from) else { return };
    let corpus = if named.join("corpus").is_dir() { named.join("corpus") } else { named };
    let paths = fs::read_dir(corpus.join("qnx")).unwrap();
    let paths = paths.map(|file| file.unwrap().path().display().to_string());
    let traces: Vec<_> = paths.filter(|path| path.ends_with(".kev.zst")).collect();
    assert!(!traces.is_empty(), "{} has no QNX recording", corpus.display());
    for trace in traces {
        println!("{trace}");
        let expected = fs::read_to_string(trace.replace(".kev.zst", ".expected.json")).unwrap();
        check(&trace, &serde_json::from_str(&expected).unwrap());
    }
}

fn rows(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is no list"))
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is no number"))
}

fn sum<'a>(rows: impl IntoIterator<Item = &'a Value>, key: &str) -> u64 {
    rows.into_iter().map(|row| number(&row[key])).sum()
}

#[test]
fn counts_and_times_are_as_expected() {
    for_each_file(|trace, expected| {
        let info = hvtrace(["info", "--json", "--strict", trace]).json();
        let keys = [("events", "events_total"), ("first", "first_cycles"), ("last", "last_cycles")];
        keys.iter().for_each(|&(ours, theirs)| assert_eq!(info[ours], expected[theirs], "{ours}"));
        assert_eq!(info["hz"].to_string(), expected["header"]["TRACE_CYCLES_PER_SEC"]);
        assert_eq!((&info["lost"], &info["backward_steps"]), (&json!(0), &json!(0)));

        let by_id = |rows: &[Value], id: fn(&Value) -> u64| -> BTreeMap<_, _> {
            rows.iter().map(|row| (id(row), json!([row["name"], row["count"]]))).collect()
        };
        let id = |row: &Value| number(&row["class_id"]) << 10 | number(&row["event_id"]);
        let ours = by_id(rows(&info["by_event"]), |row| number(&row["id"]));
        assert_eq!(ours, by_id(rows(&expected["per_event"]), id));
    });
}

#[test]
fn names_running_times_calls_and_interrupts_are_as_expected() {
    for_each_file(|trace, expected| {
        let summary = hvtrace(["summary", "--json", trace]).json();
        assert_eq!(summary["caveats"], json!([]));
        let threads = rows(&summary["vcpus"]);
        let of = |pid: u64| threads.iter().filter(move |row| row["vm"] == pid);
        let lives = |pid, tid: u64| of(pid).filter(move |row| row["vcpu"] == tid);

        for (pid, path) in expected["process_names"].as_object().unwrap() {
            let pid: u64 = pid.parse().unwrap();
            let process = rows(&summary["vms"]).iter().find(|row| row["vm"] == pid);
            assert_eq!(
                process.unwrap()["name"].as_str(),
                path.as_str().unwrap().rsplit('/').next()
            );
        }
        for (ids, name) in expected["thread_names"].as_object().unwrap() {
            let (pid, tid) = ids.split_once('/').unwrap();
            assert_eq!(
                lives(pid.parse().unwrap(), tid.parse().unwrap()).next().unwrap()["name"],
                *name
            );
        }
        for row in rows(&expected["running_top10"]) {
            let (pid, tid) = (number(&row["pid"]), number(&row["tid"]));
            if (pid, tid) != (1, 1) {
                assert_eq!(sum(lives(pid, tid), "running"), row["cycles"], "{pid}/{tid}");
            }
        }
        for row in rows(&expected["per_process"]) {
            let calls = of(number(&row["pid"])).flat_map(|thread| rows(&thread["calls"]));
            assert_eq!(sum(calls, "count"), row["kernel_calls"], "{row}");
        }
        let irqs = rows(&summary["interrupts"]).iter();
        let entries: Value =
            irqs.map(|row| (row["code"].to_string(), row["count"].clone())).collect();
        assert_eq!(entries, expected["interrupt_entries"]);
        assert_eq!(summary["cpus"][0]["interrupt_time"], expected["interrupt_cycles"]);
    });
}

#[test]
fn turns_on_the_cpu_and_user_strings_are_as_expected() {
    for_each_file(|path, expected| {
        let trace = hvtrace_formats::open(path, &Default::default()).unwrap();
        let (mut turns, mut strings) = (Vec::new(), Vec::new());
        trace.activities(|_, time, activity| match activity {
            Activity::State { task, to: RunState::Running, .. } => turns.push((*task, time)),
            Activity::Marker(text) if !text.starts_with("EVENT:") => strings.push(json!(text)),
            _ => {}
        });
        let theirs = rows(&expected["user_strings"]).iter().map(|row| row[1].clone());
        assert_eq!(strings, theirs.collect::<Vec<_>>());

        let ends =
            turns.iter().skip(1).map(|turn| turn.1).chain([number(&expected["last_cycles"])]);
        for row in rows(&expected["on_cpu_top10"]) {
            let own = turns.iter().zip(ends.clone());
            let own =
                own.filter(|((task, _), _)| row["pid"] == task.group && row["tid"] == task.id);
            let lengths: Vec<_> = own.map(|((_, start), end)| end - start).collect();
            let ours = json!([lengths.iter().sum::<u64>(), lengths.len()]);
            assert_eq!(ours, json!([row["cycles"], row["times_running"]]), "{row}");
        }
    });
}
