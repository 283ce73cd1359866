//! `convert`, and several files given to one command.

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Outcome, command, hvtrace};

const SAMPLE: &str = "samples/xen/noisy-neighbour.xentrace.zst";
const SMALL: &str = "samples/hvt/version-1.hvt";

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    fn files(&self) -> usize {
        fs::read_dir(&self.0).unwrap().count()
    }

    fn convert(&self, name: &str, arguments: &[&str]) -> String {
        let path = self.path(name);
        hvtrace(["convert", "-o", &path].iter().chain(arguments)).text();
        path
    }
}

fn report(arguments: &[&str]) -> Value {
    let mut report = hvtrace(arguments.iter().chain(&["--json"])).json();
    report.as_object_mut().unwrap().retain(|key, _| key != "format" && key != "diagnostics");
    report
}

#[test]
fn a_converted_capture_gives_the_same_answers() {
    let folder = Folder::new();
    let copy = folder.convert("copy.hvt", &[SAMPLE, "--hz", "2.6GHz"]);
    for name in ["info", "summary"] {
        assert_eq!(report(&[name, &copy]), report(&[name, SAMPLE, "--hz", "2.6GHz"]), "{name}");
    }
    let print = |path| hvtrace(["print", "--json", "--marks", "-n", "9000", path]).text();
    let entries = |text: String| text.lines().take(9000).map(String::from).collect::<Vec<_>>();
    assert!(entries(print(&copy)) == entries(print(SAMPLE)));
    assert_eq!(folder.files(), 1);
}

#[test]
fn filters_keep_what_print_would_show_and_the_rest_is_unknown() {
    let folder = Folder::new();
    let filters = ["--vm", "1", "--cpu", "1", "--from", "+1000000", "--until", "+900000000"];
    let part = folder.convert("part.hvt", &[&[SAMPLE], &filters[..]].concat());
    let shown = hvtrace(["print", "--json", SAMPLE].iter().chain(&filters)).text();
    assert!(shown.lines().count() > 100 && hvtrace(["print", "--json", &part]).text() == shown);
    let summary = report(&["summary", &part]);
    let (cpus, duration) = (summary["cpus"].as_array().unwrap(), summary["duration"].as_u64());
    assert_eq!((cpus.len(), &cpus[0]["cpu"]), (1, &1.into()));
    // VM 1 mostly sleeps, and what ran instead was left out.
    assert!(cpus[0]["unknown"].as_u64().unwrap() > duration.unwrap() / 2, "{cpus:?}");
}

#[test]
fn it_reads_and_writes_pipes() {
    let script = r#""$0" convert - -o - --compress lz4 < "$1" | gzip | "$0" print --json -"#;
    let mut shell = Command::new("sh");
    shell.current_dir(command().get_current_dir().unwrap());
    shell.args(["-c", script]).arg(command().get_program()).arg(SMALL);
    assert_eq!(Outcome::of(&mut shell).text(), hvtrace(["print", "--json", SMALL]).text());
}

#[test]
fn the_input_is_never_overwritten() {
    let folder = Folder::new();
    let (input, link) = (folder.convert("in.hvt", &[SMALL]), folder.path("link.hvt"));
    let before = fs::read(&input).unwrap();
    std::os::unix::fs::symlink(&input, &link).unwrap();
    assert!(hvtrace(["convert", &input, "-o", &link]).error().contains("the output is the input"));
    let mut from_stdin = command();
    from_stdin.args(["convert", "-", "-o", &input]).stdin(fs::File::open(&input).unwrap());
    assert!(Outcome::of(&mut from_stdin).error().contains("the output is the input"));
    assert_eq!(fs::read(&input).unwrap(), before);
}

#[test]
fn a_failure_leaves_the_old_output_and_nothing_else() {
    let folder = Folder::new();
    let (cut, out) = (folder.convert("cut.hvt", &[SMALL]), folder.path("out.hvt"));
    fs::write(&cut, &fs::read(&cut).unwrap()[..900]).unwrap();
    fs::write(&out, "old").unwrap();
    hvtrace(["convert", &cut, "-o", &out, "--strict"]).error();
    hvtrace(["convert", "LICENSE-MIT", "-o", &out]).error();

    // A limit on file size stands in for a full disk.
    let mut limited = Command::new("sh");
    limited.current_dir(command().get_current_dir().unwrap());
    limited.args(["-c", r#"trap '' XFSZ; ulimit -f 20; exec "$0" convert "$1" -o "$2""#]);
    let refusal = Outcome::of(limited.arg(command().get_program()).args([SAMPLE, &out])).error();
    assert!(refusal.contains("cannot write") && refusal.contains("out.hvt"), "{refusal}");
    assert_eq!((fs::read_to_string(&out).unwrap(), folder.files()), ("old".into(), 2));

    hvtrace(["convert", &cut, "-o", &out]).text();
    assert_eq!(report(&["info", &out])["truncated"], true);
}

#[test]
fn two_halves_join_into_the_whole() {
    let folder = Folder::new();
    let early = folder.convert("early.hvt", &[SMALL, "--until", "300"]);
    let late = folder.convert("late.hvt", &[SMALL, "--from", "300"]);
    let refusal = hvtrace(["info", &early, &late]).error();
    assert!(refusal.contains("late.hvt on the timeline of") && refusal.contains("--offset same"));
    let (joined, whole) =
        (report(&["info", &early, &late, "--offset", "same"]), report(&["info", SMALL]));
    for key in ["events", "lost", "first", "last"] {
        assert_eq!(joined[key], whole[key], "{key}");
    }
    assert_eq!(report(&["info", &early, &late, "--offset", "-2s"])["duration"], 2_120);
    assert!(
        hvtrace(["info", &early, "--offset", "1s"]).error().contains("each file after the first")
    );
}

/// Each vCPU's label, with the ticks that it ran, waited and slept.
fn states_of_vcpus(summary: &Value) -> Vec<(String, [u64; 3])> {
    let rows = summary["vcpus"].as_array().unwrap().iter().filter(|row| row["kind"] == "vcpu");
    let states =
        |row: &Value| ["running", "runnable", "blocked"].map(|it| row[it].as_u64().unwrap());
    let mut rows: Vec<_> = rows.map(|row| (row["label"].to_string(), states(row))).collect();
    rows.retain(|(_, states)| *states != [0; 3]);
    rows.sort();
    rows
}

#[test]
fn an_excerpt_keeps_the_names_members_and_states_that_its_start_had() {
    let samples = ["samples/kvm/two-vms.dat.zst", "samples/faults/kvm-noisy.hvt", SAMPLE];
    for (sample, from, until) in samples.map(|sample| (sample, "900ms", "950ms")) {
        let folder = Folder::new();
        let excerpt = folder.convert("excerpt.hvt", &[sample, "--from", from, "--until", until]);
        let own = report(&["summary", &excerpt]);
        let start = own["start"].as_u64().unwrap();
        let end = start + own["duration"].as_u64().unwrap();
        let window = ["--from", &start.to_string(), "--until", &end.to_string()];
        let original = report(&[&["summary", sample], &window[..]].concat());
        assert!(states_of_vcpus(&own).len() >= 2, "{sample}");
        assert_eq!(states_of_vcpus(&own), states_of_vcpus(&original), "{sample}");
    }
}

#[test]
fn an_excerpt_keeps_the_names_and_regions_of_devices() {
    let folder = Folder::new();
    let sample = "samples/devices/vmm-quiet.devices.hvt";
    let excerpt = folder.convert("excerpt.hvt", &[sample, "--from", "30ms"]);
    let registers = |report: Value| {
        let mut all = std::collections::BTreeSet::new();
        for device in report["devices"].as_array().unwrap() {
            for it in device["registers"].as_array().unwrap() {
                all.insert([&device["name"], &it["region"], &it["address"]].map(Value::to_string));
            }
        }
        all
    };
    let original = registers(report(&["devices", sample, "--from", "30ms"]));
    assert!(!original.is_empty());
    assert_eq!(registers(report(&["devices", &excerpt])), original);
}
