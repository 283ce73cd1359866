//! Real KVM recordings, against what trace-cmd counts in them and what their VMM says it did.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::hvtrace;

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../samples/kvm");

fn sample(name: &str) -> PathBuf {
    Path::new(SAMPLES).join(name)
}

fn report(command: &str, file: &Path) -> Value {
    hvtrace([command, "--json", "--strict", file.to_str().unwrap()]).json()
}

fn documents(file: &Path) -> Vec<Value> {
    let text = std::fs::read_to_string(file).unwrap();
    serde_json::Deserializer::from_str(&text).into_iter().map(Result::unwrap).collect()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// Adds up `rows` by `key`, as a JSON object.
fn totals(rows: &Value, key: &str, count: &str) -> Value {
    let mut sums = BTreeMap::<_, u64>::new();
    for row in list(rows) {
        let name = row[key].as_str().map_or_else(|| row[key].to_string(), String::from);
        *sums.entry(name).or_default() += row[count].as_u64().unwrap();
    }
    json!(sums)
}

fn thread<'a>(summary: &'a Value, tid: &Value) -> &'a Value {
    list(&summary["vcpus"]).iter().find(|task| task["tid"] == *tid).unwrap()
}

fn check_sums(summary: &Value) {
    let sum = |row: &Value, keys: [&str; 5]| {
        keys.iter().map(|key| row[key].as_u64().unwrap()).sum::<u64>()
    };
    for cpu in list(&summary["cpus"]) {
        assert_eq!(
            sum(cpu, ["guest", "hypervisor", "host", "idle", "unknown"]),
            summary["duration"]
        );
    }
    for task in list(&summary["vcpus"]) {
        assert_eq!(
            sum(task, ["running", "runnable", "blocked", "offline", "unknown"]),
            summary["duration"]
        );
    }
}

/// Compares with the counts taken from `trace-cmd report`, and returns the summary.
fn check_expected(file: &Path, expected: &Path) -> Value {
    let (info, summary, expected) =
        (report("info", file), report("summary", file), &documents(expected)[0]);
    assert_eq!(info["events"], expected["events"], "{file:?}");
    assert_eq!(totals(&info["by_event"], "name", "count"), expected["events_by_name"], "{file:?}");
    assert_eq!(totals(&info["cpus"], "cpu", "events"), expected["events_by_cpu"], "{file:?}");
    assert_eq!(info["lost"], expected["dropped"]["events_counted_in_gaps"], "{file:?}");
    // A loss before a CPU's first event is a gap to trace-cmd; `dropped` has one on each CPU.
    let openings = if info["lost_before"] == 0 { 0 } else { list(&info["cpus"]).len() as u64 };
    assert_eq!(summary["gaps"].as_u64().unwrap() + openings, expected["dropped"]["gaps"]);
    assert_eq!(info["unsized_losses"], expected["dropped"]["gaps_without_count"], "{file:?}");
    let rounding = if info["format"] == "trace.dat" { 0 } else { 500 };
    for (ours, theirs) in [("first", "first_ns"), ("last", "last_ns")] {
        assert!(
            info[ours].as_u64().unwrap().abs_diff(expected[theirs].as_u64().unwrap()) <= rounding
        );
    }
    let threads = expected["vcpu_threads"].as_object().unwrap();
    assert_eq!(
        list(&summary["vcpus"]).iter().filter(|task| task["kind"] == "vcpu").count(),
        threads.len()
    );
    for (tid, facts) in threads {
        let task = thread(&summary, &tid.parse().unwrap());
        assert_eq!(totals(&task["exits"], "reason", "count"), facts["exits_by_reason"], "{file:?}");
        assert_eq!(task["name"], facts["comm"], "{file:?}");
        assert_eq!(format!("CPU {}/KVM", task["vcpu"]), facts["comm"], "{file:?}");
    }
    check_sums(&summary);
    summary
}

/// Compares with what `known-exits` says that it did.
fn check_truth(summary: &Value, truth: &Path, knows_process: bool) {
    for vm in documents(truth) {
        for vcpu in list(&vm["vcpus"]) {
            let task = thread(summary, &vcpu["tid"]);
            let exits = totals(&task["exits"], "reason", "count");
            for reason in ["io", "cpuid", "hlt", "msr"] {
                assert_eq!(exits[reason].as_u64().unwrap_or(0), vcpu[reason], "{reason}");
            }
            let interrupts = list(&task["virtual_interrupts"]);
            for step in ["injected", "taken"] {
                assert_eq!(
                    interrupts.iter().map(|irq| irq[step].as_u64().unwrap()).sum::<u64>(),
                    vcpu["interrupts"]
                );
            }
            assert_eq!(task["vm"], if knows_process { vm["pid"].clone() } else { Value::Null });
        }
    }
}

#[test]
fn every_form_of_one_recording_has_the_exits_that_were_made() {
    let whole = report("summary", &sample("known.v7.dat"));
    let forms = ["v6.dat", "trace.txt", "report.txt", "report-N.txt", "report-R.txt", "perf.txt"];
    for form in forms {
        let summary = report("summary", &sample(&format!("known.{form}.zst")));
        check_truth(&summary, &sample("known.truth.json"), form != "perf.txt");
        check_sums(&summary);
        assert_eq!(
            totals(&summary["exits"], "code", "count"),
            totals(&whole["exits"], "code", "count"),
            "{form}"
        );
    }
    assert_eq!(report("summary", &sample("known.v6.dat.zst"))["vcpus"], whole["vcpus"]);
}

#[test]
fn two_vms_with_a_vcpu_0_stay_apart() {
    let file = sample("two-vms.dat.zst");
    let summary = check_expected(&file, &sample("two-vms.expected.json"));
    check_truth(&summary, &sample("two-vms.truth.json"), true);
    // Only the exits that go to the VMM spend time there.
    for exit in list(&summary["exits"]) {
        assert_eq!(
            exit["user_space"] != 0,
            exit["reason"] == "io" || exit["reason"] == "npf",
            "{exit}"
        );
    }
}

#[test]
fn exits_group_by_port_mmio_and_guest_address() {
    let exits = |by| {
        hvtrace(["exits", "--json", "--vm", "147", "--by", by, "samples/kvm/two-vms.dat.zst"])
            .json()
    };
    let by_address = exits("address");
    let writes = |space: &str, address: u64| {
        let row = list(&by_address["places"])
            .iter()
            .find(|row| row["space"] == space && row["address"] == address);
        row.unwrap()["writes"].clone()
    };
    // 400 rounds of 7 data writes, a doorbell, 5 MMIO writes and an acknowledgement.
    let found = [
        writes("port", 0x10),
        writes("port", 0x11),
        writes("mmio", 0x10000),
        writes("register", 0x80b),
    ];
    assert_eq!(found, [2800, 400, 2000, 400]);
    let by_pc = exits("pc");
    let halts: Vec<_> = list(&by_pc["places"])
        .iter()
        .filter(|row| row["reason"] == "hlt")
        .map(|row| &row["count"])
        .collect();
    assert_eq!(halts, [400]);
    assert!(hvtrace(["exits", "samples/kvm/two-vms.dat.zst"]).text().contains("port 0x10 "));
}

#[test]
fn arm64_halts_tell_polling_from_handling() {
    let summary =
        check_expected(&sample("arm64-guest.dat.zst"), &sample("arm64-guest.expected.json"));
    for exit in list(&summary["exits"]) {
        assert_eq!(exit["polling"] != 0, exit["reason"] == "WFx", "{exit}");
    }
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs HVTRACE_CORPUS")]
fn the_corpus_gives_its_expected_counts() {
    let corpus = crate::support::corpus();
    for entry in corpus.join("kvm").read_dir().unwrap() {
        let file = entry.unwrap().path();
        let name = file.file_name().unwrap().to_str().unwrap();
        if name.ends_with(".zst") {
            let stem = name.split('.').next().unwrap();
            check_expected(&file, &file.with_file_name(format!("{stem}.expected.json")));
        }
    }
    let others = [
        ("arm32-thermal.v6.dat.zst", 525, "bprint", 501),
        ("arm64-sched.v6.dat.zst", 3724, "sched_switch", 399),
        ("desktop-waking.trace.txt.zst", 146, "sched_waking", 12),
    ];
    for (name, events, event, count) in others {
        let file = corpus.join("public").join(name);
        let info = report("info", &file);
        assert_eq!(
            (&info["events"], &totals(&info["by_event"], "name", "count")[event]),
            (&json!(events), &json!(count))
        );
        check_sums(&report("summary", &file));
    }
}

#[test]
fn entries_and_exits_alone_give_each_vcpu_its_exits_and_a_warning() {
    let site = crate::live::Site::new();
    let whole = sample("known.v7.dat");
    let input = hvtrace_formats::Input::open(sample("known.trace.txt.zst")).unwrap();
    let (mut lines, mut text) = (hvtrace_formats::Lines::new(&input), String::new());
    while let Some(line) = lines.next() {
        let line = String::from_utf8_lossy(line.text);
        if line.contains(" kvm_exit:") || line.contains(" kvm_entry:") {
            text += &(line + "\n");
        }
    }
    std::fs::write(site.path("few.txt"), text).unwrap();
    let (few, whole) = (report("summary", &site.path("few.txt")), report("summary", &whole));
    let vcpus: Vec<_> = list(&whole["vcpus"]).iter().filter(|it| it["kind"] == "vcpu").collect();
    for vcpu in &vcpus {
        let exits = |row: &Value| totals(&row["exits"], "reason", "count");
        assert_eq!(exits(thread(&few, &vcpu["tid"])), exits(vcpu));
    }
    let warns =
        |summary: &Value| list(&summary["caveats"]).iter().any(|it| it["kind"] == "no_switches");
    assert_eq!((vcpus.len(), warns(&few), warns(&whole)), (2, true, false));
}
