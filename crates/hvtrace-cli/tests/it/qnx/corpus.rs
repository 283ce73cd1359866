//! The real QNX recordings under `HVTRACE_CORPUS`. Beside each is what another decoder finds in it.

use std::collections::BTreeMap;
use std::fs;

use hvtrace_engine::InTimeOrder;
use hvtrace_model::{Activity, RunState};
use serde_json::{Value, json};

use super::{number, rows, sum};
use crate::support::hvtrace;

/// Calls `check` with each file's path and expected values.
fn for_each_file(check: impl Fn(&str, &Value)) {
    let corpus = crate::support::corpus();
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

#[test]
#[cfg_attr(not(corpus), ignore = "needs HVTRACE_CORPUS")]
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
#[cfg_attr(not(corpus), ignore = "needs HVTRACE_CORPUS")]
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
#[cfg_attr(not(corpus), ignore = "needs HVTRACE_CORPUS")]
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
            let own = own.filter(|((task, _), _)| {
                row["pid"] == task.group().unwrap() && row["tid"] == task.id()
            });
            let lengths: Vec<_> = own.map(|((_, start), end)| end - start).collect();
            let ours = json!([lengths.iter().sum::<u64>(), lengths.len()]);
            assert_eq!(ours, json!([row["cycles"], row["times_running"]]), "{row}");
        }
    });
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs HVTRACE_CORPUS")]
fn processes_and_messages_are_as_expected() {
    for_each_file(|trace, expected| {
        let report = hvtrace(["threads", "--json", trace]).json();
        let process =
            |pid: &Value| rows(&report["processes"]).iter().find(|row| row["pid"] == *pid).unwrap();
        let idle = rows(&expected["running_top10"])
            .iter()
            .filter(|row| row["pid"] == 1 && row["tid"] == 1);
        let idle = sum(idle, "cycles");
        for row in rows(&expected["per_process"]) {
            let ours = process(&row["pid"]);
            let running = number(&ours["running"]) + if row["pid"] == 1 { idle } else { 0 };
            let theirs = json!([
                row["running_cycles"],
                row["kernel_calls"],
                row["messages_and_pulses_sent"]
            ]);
            assert_eq!(json!([running, ours["calls"], ours["sent"]]), theirs, "{row}");
        }

        let count = |name| {
            sum(rows(&expected["per_event"]).iter().filter(|row| row["name"] == name), "count")
        };
        let (messages, sent) = (rows(&report["messages"]), count("COMM:SND_MESSAGE"));
        assert_eq!(
            (sum(messages, "messages"), sum(messages, "notifications")),
            (sent, count("COMM:SND_PULSE"))
        );
        // A few are open at either end of the recording, or are answered by the kernel.
        let answered = sum(messages.iter().map(|row| &row["round_trip"]), "count");
        assert!(sent - answered <= 20, "{answered} of {sent}");
        assert!(messages.iter().all(|row| row["to"]["pid"].is_u64()));

        // QNX's own System Profiler, which cuts its figures short.
        let (profiler, hz) = (&expected["system_profiler"], number(&report["hz"]));
        for row in profiler["processes"].as_array().into_iter().flatten() {
            let ours =
                rows(&report["processes"]).iter().find(|ours| ours["name"] == row["name"]).unwrap();
            let running = match number(&ours["running"]) {
                ticks if ours["pid"] == 1 => format!("{} ms", (ticks + idle) * 1000 / hz),
                ticks => format!("{} us", ticks * 1_000_000 / hz),
            };
            let theirs = json!([row["running_sum"], row["kernel_calls"], row["messages"]]);
            assert_eq!(json!([running, ours["calls"], ours["sent"]]), theirs);
            assert_eq!(
                sum(rows(&report["interrupts"]), "total") * 1_000_000 / hz,
                profiler["interrupt_us"]
            );
        }
    });
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs HVTRACE_CORPUS")]
fn traceprinter_lists_every_event() {
    for_each_file(|trace, expected| {
        let text = hvtrace(["traceprinter", "-n", "-f", trace]).text();
        let (_, events) = text.split_once(" -- KERNEL EVENTS -- \n").unwrap();
        assert!(
            events
                .lines()
                .all(|line| line.starts_with("t:0x") && line[12..].starts_with(" CPU:00 "))
        );
        assert_eq!(events.lines().count(), expected["events_total"]);
        for (key, value) in expected["header"].as_object().unwrap() {
            assert!(text.contains(&format!("{key:>22}:: {}\n", value.as_str().unwrap())), "{key}");
        }
    });
}
