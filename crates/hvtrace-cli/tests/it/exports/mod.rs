//! What `convert` writes for other tools, as those tools read it.

#[cfg(feature = "parquet")]
mod parquet;
mod windows;

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::live::{Site, eventually};
use crate::support::Outcome;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const XEN: &str = "xen/noisy-neighbour.xentrace.zst";
const OTHERS: [&str; 4] =
    ["kvm/known.v7.dat", "qnx/control-loop.kev", "eventlib/two-cpus.txt", "hvt/version-1.hvt"];

/// A site whose file `in` is this sample.
fn site(sample: &str) -> Site {
    let site = Site::new();
    std::fs::copy(format!("{ROOT}/samples/{sample}"), site.path("in")).unwrap();
    site
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

/// The rows of a query whose columns are a name and a number.
fn query(site: &Site, sql: &str) -> BTreeMap<String, u64> {
    let mut command = site.prepare(Command::new(format!("{ROOT}/labs/perfetto-query")));
    let text = Outcome::of(command.args(["out", sql])).text();
    let rows = text.lines().skip(1).map(|line| line.rsplit_once(',').unwrap());
    rows.map(|(name, n)| (name.into(), n.parse().unwrap_or(0))).collect()
}

const TOTALS: &str = "
    select 'problem ' || name, value from stats where severity != 'info' and value > 0
    union all select 'unended', count(*) from slice where dur < 0
    union all select 'flows', count(*) from flow
    union all select category, count(*) from slice group by 1
    union all select 'count ' || name, count(*) from slice where category = 'exit' group by 1
    union all select category || ' ' || name, sum(extract_arg(arg_set_id, iif(
        extract_arg(arg_set_id, 'args.ticks') is null, 'debug.ticks', 'args.ticks')))
        from slice where category in ('state', 'exit') group by 1
    union all select 'running ns', sum(dur) from slice where category = 'state' and name = 'running'";

fn assert_perfetto_gives_our_totals(sample: &str, format: &str, filter: &str) {
    let site = site(sample);
    site.run(&format!("convert in -o out --to {format}{filter}")).text();
    let (ours, theirs) =
        (site.run(&format!("summary in --json{filter}")).json(), query(&site, TOTALS));
    let get = |name: &str| theirs.get(name).copied().unwrap_or(0);
    let context = format!("{sample} as {format}: {theirs:?}");
    assert!(!theirs.keys().any(|name| name.starts_with("problem")), "{context}");
    assert_eq!(
        (get("event"), get("unended"), 2 * get("flows")),
        (number(&ours["events"]), 0, get("flow")),
        "{context}"
    );
    for state in ["running", "runnable", "blocked"] {
        let total: u64 =
            ours["vcpus"].as_array().unwrap().iter().map(|row| number(&row[state])).sum();
        assert_eq!(get(&format!("state {state}")), total, "{state} in {context}");
    }
    let ns = get("state running") as f64 * 1e9 / ours["hz"].as_f64().unwrap_or(1e9);
    assert!((ns - get("running ns") as f64).abs() <= get("state") as f64, "{context}");
    for exit in ours["exits"].as_array().unwrap() {
        let reason = exit["reason"].as_str().unwrap();
        let figures = (get(&format!("count {reason}")), get(&format!("exit {reason}")));
        assert_eq!(
            figures,
            (number(&exit["count"]), number(&exit["total"])),
            "{reason} in {context}"
        );
    }
    assert!(sample != XEN || get("flows") > 0, "{context}");
}

#[test]
#[ignore = "needs Perfetto; the step `exports` runs it"]
fn perfetto_gives_our_totals() {
    assert_perfetto_gives_our_totals(XEN, "perfetto", " --hz 2596139000");
    assert_perfetto_gives_our_totals(XEN, "chrome", " --hz 2596139000 --vm 2");
    OTHERS.iter().for_each(|sample| assert_perfetto_gives_our_totals(sample, "perfetto", ""));
}

#[test]
#[ignore = "needs babeltrace2; the step `exports` runs it"]
fn babeltrace_reads_every_event_and_loss() {
    let lossy = Site::new();
    lossy
        .run("record -o in --policy discard --producer-buffers 2 --flush 1s -- FLOOD events=300000")
        .text();
    for site in OTHERS.into_iter().chain([XEN]).map(site).chain([lossy]) {
        site.run("convert in --to ctf -o out").text();
        let ours = site.run("info in --json").json();
        let theirs = Outcome::of(site.prepare(Command::new("babeltrace2")).arg("out"));
        assert_eq!(
            (theirs.status, theirs.stdout.lines().count() as u64),
            (0, number(&ours["events"])),
            "{}",
            theirs.stderr
        );
        let counts = theirs.stderr.split("Tracer discarded ").skip(1);
        let discarded: u64 =
            counts.map(|rest| rest.split(' ').next().unwrap().parse::<u64>().unwrap()).sum();
        assert_eq!(discarded, number(&ours["lost"]) + number(&ours["unsized_losses"]));
        assert!(
            ours["format"] != "xentrace"
                || theirs.stdout.contains(r#"reason = ( "RDTSC" : container = 110 )"#)
        );
        assert!(site.run("convert in --to ctf -o out").error().contains("new or empty folder"));
    }
}

#[test]
#[ignore = "needs Python; the step `exports` runs it"]
fn python_reads_the_csv() {
    let site = site(XEN);
    site.run("convert in --to csv -o out").text();
    let script = "import csv, json; print(sum(json.loads(row['fields']).get('reason') == 'RDTSC' for row in csv.DictReader(open('out'))))";
    assert_eq!(
        Outcome::of(site.prepare(Command::new("python3")).args(["-c", script])).text(),
        "5647\n"
    );
}

#[test]
fn json_lines_have_what_print_gives() {
    for site in OTHERS.map(site) {
        let events = |command| -> Vec<_> {
            let text = site.run(command).text();
            let lines = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
            let keys = |line: Value| {
                ["time", "cpu", "seq", "name", "id", "fields"].map(|key| line[key].clone())
            };
            lines.filter(|line| line["mark"].is_null()).take(2000).map(keys).collect()
        };
        assert!(events("convert in --to jsonl -o -") == events("print in --json"));
    }
}

#[test]
fn a_signal_leaves_nothing_behind() {
    for (format, signal) in [("hvt", Signal::INT), ("ctf", Signal::TERM)] {
        let site = Site::new();
        let files = || std::fs::read_dir(site.path("")).unwrap().count();
        // It waits for its input, with the output staged.
        let mut command = site.prepare(std::process::Command::new("env"));
        // A background job starts with SIGINT ignored, and the command respects that.
        command.args(["--default-signal", env!("CARGO_BIN_EXE_hvtrace")]);
        command.args(["convert", "-", "--to", format, "-o", "out"]);
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        let _open = child.stdin.take();
        eventually(|| files() == 1);
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!((child.wait().unwrap().signal(), files()), (Some(signal.as_raw()), 0));
    }
}

#[test]
fn a_link_to_an_empty_folder_stays_a_link() {
    let site = site("hvt/version-1.hvt");
    std::fs::create_dir(site.path("real")).unwrap();
    std::os::unix::fs::symlink("real", site.path("out")).unwrap();
    let mut inside = site.command("convert ../in --to ctf -o .");
    assert!(Outcome::of(inside.current_dir(site.path("real"))).error().contains("current folder"));
    site.run("convert in --to ctf -o out").text();
    assert!(site.path("out").is_symlink() && site.path("real/metadata").exists());
}
