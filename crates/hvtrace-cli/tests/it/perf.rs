//! Real `perf.data` files, against what perf itself printed of them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;

use hvtrace_formats::Input;
use serde_json::{Value, json};

use crate::support::{Outcome, command, hvtrace};

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../samples/perf");
const KERNEL_BUILD: &str = "bb/603a9147d3efe4744bf83c83eee397c591cc20";
const VMM_BUILD: &str = "27/1967fc60d7f1393ed69ff2c716530aa86bda2a";

fn sample(name: &str) -> String {
    format!("{SAMPLES}/{name}")
}

fn unpacked(name: &str) -> Vec<u8> {
    Input::open(sample(name)).unwrap().bytes(16).unwrap()
}

fn summary(name: &str) -> Value {
    hvtrace(["summary", "--json", "--strict", &sample(name)]).json()
}

/// Each event's time, CPU, name and thread, in order.
fn events(name: &str) -> Vec<String> {
    let printed = hvtrace(["print", "--json", "--strict", &sample(name)]).text();
    let lines = printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let mut events = Vec::new();
    for event in lines.filter(|line| line["fields"].is_object()) {
        let tid = &event["fields"]["common_pid"];
        events.push(format!("{} {} {} {tid}", event["time"], event["cpu"], event["name"]));
    }
    events
}

/// The count of each stack, for a user whose home is `home`.
fn stacks(home: &Path, arguments: &[&str]) -> BTreeMap<String, u64> {
    let mut profile = command();
    profile.args(["profile", "--format", "folded", "--strict"]).args(arguments).env("HOME", home);
    let folded = Outcome::of(&mut profile).text();
    let stacks = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
    stacks.map(|(stack, count)| (stack.into(), count.parse().unwrap())).collect()
}

fn total(stacks: &BTreeMap<String, u64>, is_wanted: impl Fn(&str) -> bool) -> u64 {
    stacks.iter().filter(|(stack, _)| is_wanted(stack)).map(|(_, count)| count).sum()
}

/// Some of the rows of `perf report --sort sym` for `command.data`.
#[track_caller]
fn assert_named_as_by_perf(stacks: &BTreeMap<String, u64>) {
    for (function, samples) in [("fpu_swap_kvm_fpstate", 22), ("fput", 6), ("vcpu_main", 6)] {
        let leaf = format!(";{function}");
        assert_eq!(total(stacks, |stack| stack.ends_with(&leaf)), samples, "{function}");
    }
}

#[test]
fn a_pipe_and_a_compressed_file_have_the_events_of_perf_script() {
    for (data, name, count) in
        [("pipe.data.zst", "pipe", 762), ("compressed.data", "compressed", 495)]
    {
        let ours = events(data);
        assert_eq!(ours.len(), count);
        // `count` is `perf report`'s. `perf script` hides the wake-ups of interrupts that struck a guest.
        let theirs = events(&format!("{name}.script.txt.zst"));
        let (shared, hidden): (Vec<_>, Vec<_>) =
            ours.into_iter().partition(|event| theirs.contains(event));
        assert_eq!(shared, theirs);
        assert!(hidden.iter().all(|event| event.contains("sched_waking")), "{hidden:?}");
        let script = summary(&format!("{name}.script.txt.zst"));
        assert_eq!(summary(data)["cpus"], script["cpus"], "{name}");
    }
}

#[test]
fn standard_input_takes_a_file_as_well_as_a_pipe() {
    for (name, events) in [("pipe.data.zst", 762), ("compressed.data", 495)] {
        let input = File::open(sample(name)).unwrap();
        let summary = Outcome::of(command().args(["summary", "--json", "-"]).stdin(input)).json();
        assert_eq!(summary["events"], events);
    }
}

#[test]
fn losses_are_those_that_perf_counts() {
    // `perf report --stats`: 1,988 in records of their own, and 19 more in the kernel's totals.
    let summary = summary("lost.data.zst");
    assert_eq!(summary["events"], 3041);
    let lost = summary["lost"].as_u64().unwrap();
    assert_eq!(lost + summary["lost_before"].as_u64().unwrap_or(0), 2007, "{summary}");
}

#[test]
fn exits_are_those_of_perf_kvm_stat_report() {
    let mut exits = BTreeMap::<String, u64>::new();
    for row in summary("kvm-stat.data.zst")["exits"].as_array().unwrap() {
        let reason = row["reason"].as_str().unwrap().into();
        *exits.entry(reason).or_default() += row["count"].as_u64().unwrap();
    }
    // perf leaves out the last exit of each of the two vCPUs, since no entry follows it.
    assert_eq!(
        json!(exits),
        json!({"io": 180, "interrupt": 152, "cpuid": 18, "hlt": 18, "msr": 18})
    );
}

#[test]
fn processes_and_names_come_from_the_file() {
    let summary = summary("pipe.data.zst");
    let vcpus = summary["vcpus"].as_array().unwrap().iter().filter(|it| it["kind"] == "vcpu");
    let mut vcpus: Vec<_> = vcpus.map(|it| json!([it["vm"], it["tid"], it["name"]])).collect();
    vcpus.sort_by_key(Value::to_string);
    assert_eq!(vcpus, [json!([107, 113, "--name=web0"]), json!([108, 115, "--name=batch0"])]);
}

#[test]
fn guests_and_their_host_are_profiled_apart() {
    let home = tempfile::tempdir().unwrap();
    let map = home.path().join("guest.map");
    fs::write(&map, "0000000000001000 T guest_start\n0000000000002000 D end\n").unwrap();
    let guest_symbols = format!("108={}", map.display());
    let host_symbols = format!("host={}", sample("kallsyms.zst"));
    let file = sample("guests.data.zst");
    let stacks = stacks(home.path(), &[&file, "-s", &guest_symbols, "-s", &host_symbols]);

    // As `perf report -D` marks them.
    assert_eq!(total(&stacks, |_| true), 329);
    assert_eq!(total(&stacks, |stack| stack.starts_with("host;")), 132);
    assert_eq!(total(&stacks, |stack| stack.starts_with("host;[swapper];")), 75);
    assert_eq!(total(&stacks, |stack| stack.starts_with("known-exits (VM 107);0x")), 42);
    assert_eq!(stacks["known-exits (VM 108);guest_start"], 155);
    assert!(total(&stacks, |stack| stack.contains(";kvm_vcpu_ioctl [kvm];")) > 0);
}

#[test]
fn symbols_are_found_by_build_id_and_never_in_another_build() {
    let home = tempfile::tempdir().unwrap();
    let cache = |build: &str, name: &str, bytes: &[u8]| {
        let folder = home.path().join(".debug/.build-id").join(build);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(name), bytes).unwrap();
    };
    let file = sample("command.data.zst");
    let mut other_build = unpacked("known-exits.zst");
    let id = other_build.windows(4).position(|bytes| bytes == [0x27, 0x19, 0x67, 0xfc]).unwrap();
    other_build[id] = 0;
    cache(VMM_BUILD, "elf", &other_build);
    let unnamed = stacks(home.path(), &[&file]);
    assert_eq!(total(&unnamed, |stack| stack.contains("vcpu_main") || stack.contains("fput")), 0);
    assert!(total(&unnamed, |stack| stack.contains(";known-exits+0x")) >= 6);

    cache(VMM_BUILD, "elf", &unpacked("known-exits.zst"));
    cache(KERNEL_BUILD, "kallsyms", &unpacked("kallsyms.zst"));
    assert_named_as_by_perf(&stacks(home.path(), &[&file]));
}

#[test]
fn a_kernel_that_has_moved_keeps_its_names_but_its_modules_do_not() {
    let home = tempfile::tempdir().unwrap();
    let mut moved = String::new();
    for line in String::from_utf8(unpacked("kallsyms.zst")).unwrap().lines() {
        let (address, rest) = line.split_once(' ').unwrap();
        let step = if rest.ends_with(']') { 0 } else { 0x1a0_0000 };
        moved += &format!("{:x} {rest}\n", u64::from_str_radix(address, 16).unwrap() + step);
    }
    let map = home.path().join("kallsyms");
    fs::write(&map, moved).unwrap();
    let map = format!("host={}", map.display());
    let vmm = sample("known-exits.zst");
    let stacks = stacks(home.path(), &[&sample("command.data.zst"), "-s", &map, "-s", &vmm]);
    assert_named_as_by_perf(&stacks);
    assert_eq!(total(&stacks, |stack| stack.contains("[kvm]")), 0);
}

#[test]
fn the_text_of_perf_script_gives_the_same_stacks() {
    let home = tempfile::tempdir().unwrap();
    let text = stacks(home.path(), &[&sample("command.script.txt.zst")]);
    assert_eq!(total(&text, |_| true), 255);
    assert_named_as_by_perf(&text);

    let kernel = format!("host={}", sample("kallsyms.zst"));
    let data = stacks(home.path(), &[&sample("command.data.zst"), "-s", &kernel]);
    // The text has names for libraries too, so only what the kernel did is compared.
    let in_kernel = |stacks: BTreeMap<String, u64>| {
        let mut counts = BTreeMap::<String, u64>::new();
        for (stack, count) in stacks {
            let Some((_, inner)) = stack.split_once(";entry_SYSCALL_64") else { continue };
            let functions = inner.split(';').map(|frame| frame.split(' ').next().unwrap());
            *counts.entry(Vec::from_iter(functions).join(";")).or_default() += count;
        }
        counts
    };
    let expected = in_kernel(text);
    assert!(expected.len() > 50);
    assert_eq!(in_kernel(data), expected);
}
