//! `info` and `print` on a real Xen capture.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::Value;

use crate::support::{Outcome, command, hvtrace};

const SAMPLE: &str = "samples/xen/noisy-neighbour.xentrace.zst";
const SAMPLE_PATH: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../samples/xen/noisy-neighbour.xentrace.zst");

fn run(name: &str, flags: &[&str]) -> Outcome {
    hvtrace([name, SAMPLE].iter().chain(flags))
}

fn printed(flags: &[&str]) -> Vec<Value> {
    let text = run("print", &[&["--json"], flags].concat()).text();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

#[test]
fn print_lists_in_time_order_what_info_counts() {
    let (info, events) = (run("info", &["--json"]).json(), printed(&[]));
    assert_eq!(info["events"], events.len());
    assert_eq!(info["truncated"], false);
    assert_eq!(info["first"], events[0]["time"]);
    assert_eq!(info["last"], events[events.len() - 1]["time"]);
    assert!(events.is_sorted_by_key(|event| number(&event["time"])));
    for (table, key, total) in [("cpus", "cpu", "events"), ("by_event", "id", "count")] {
        let keys: Vec<_> = events.iter().map(|event| number(&event[key])).collect();
        for row in info[table].as_array().unwrap() {
            let wanted = number(&row[key]);
            assert_eq!(row[total], keys.iter().filter(|&&key| key == wanted).count());
        }
    }
}

#[test]
fn windows_and_cpus_divide_the_trace() {
    let events = |flags: &[&str]| {
        number(&run("info", &[&["--json", "--hz", "2.6GHz"], flags].concat()).json()["events"])
    };
    let whole = events(&[]);
    for [one, other] in
        [[["--until", "0.1s"], ["--from", "0.1s"]], [["--cpu", "0"], ["--cpu", "1-9"]]]
    {
        let part = events(&one);
        assert!(0 < part && part < whole);
        assert_eq!(part + events(&other), whole);
    }
}

#[test]
fn a_printed_time_finds_its_event_again() {
    let page = run("print", &["--hz", "2.6GHz", "-n", "500"]).text();
    let line = page.lines().last().unwrap();
    let from = format!("{}s", line.split(' ').next().unwrap());
    let again = run("print", &["--hz", "2.6GHz", "--from", &from, "-n", "4"]).text();
    assert!(again.starts_with(from.trim_end_matches('s')) && again.contains(line), "{again}");
}

#[test]
fn a_cut_file_is_read_with_a_warning_unless_strict() {
    let cut = tempfile::NamedTempFile::new().unwrap();
    let bytes = std::fs::read(SAMPLE_PATH).unwrap();
    std::fs::write(&cut, &bytes[..bytes.len() / 2]).unwrap();
    let info = |flag| Outcome::of(command().args(["info", "-", flag]).stdin(cut.reopen().unwrap()));
    let lenient = info("--json");
    assert!(lenient.stderr.starts_with("warning: "), "{}", lenient.stderr);
    let document = lenient.json();
    assert!(document["truncated"] == true && number(&document["events"]) > 0);
    assert_eq!(document["diagnostics"][0]["severity"], "truncated");
    assert!(info("--strict").error().contains("could not be read"));
}

#[test]
fn a_closed_pipe_is_quiet_and_a_full_disk_is_not() {
    let mut print = command();
    print.args(["print", SAMPLE]).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = print.spawn().unwrap();
    BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let ended = child.wait_with_output().unwrap();
    assert_eq!((ended.status.code(), ended.stderr.as_slice()), (Some(0), &b""[..]));

    let full = File::options().write(true).open("/dev/full").unwrap();
    assert!(Outcome::of(print.stdout(full)).error().contains("cannot write"));
}

#[test]
fn filters_that_cannot_apply_say_what_to_do() {
    let without_rate = "samples/eventlib/two-cpus.txt";
    assert!(hvtrace(["print", without_rate, "--from", "1s"]).error().contains("--hz"));
    assert!(run("print", &["--where", "resaon == 1"]).error().contains("did you mean `reason`"));
    assert!(run("info", &["--cpu", "77"]).stderr.contains("the trace's CPUs are: 0-"));
}
