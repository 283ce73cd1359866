//! The keys of every JSON output and their types, over inputs that between them fill every list.

// A smaller build has fewer.
#![cfg(feature = "default")]

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;

use super::{Listing, sample};
use crate::live::{Running, Site, flood_program};

/// `@` stands for `samples/`. Each runs in a folder that holds what `prepare` makes.
const RUNS: &[&str] = &[
    "info @faults/kvm-quiet.hvt",
    "info cut.hvt",
    "print @devices/vmm-quiet.kvm.hvt @devices/vmm-quiet.devices.hvt",
    "print --marks events.pool",
    "print --marks cut.hvt",
    "print @eventlib/two-cpus.txt",
    "summary @faults/kvm-noisy.hvt",
    "summary @faults/xen-noisy.hvt",
    "summary @arm/interrupt-storm.hvt",
    "summary @qnx/control-loop.kev",
    "summary unattributed.hvt",
    "threads --by thread @qnx/control-loop.kev",
    "threads @arm/interrupt-storm.hvt",
    "threads @faults/kvm-noisy.hvt",
    "exits @faults/kvm-noisy.hvt",
    "devices @devices/vmm-slow.devices.hvt",
    "devices @qemu/linux-arm64.log.zst --svd @qemu/pl011.svd",
    "devices @qemu/seabios.log.zst",
    "devices @virtualbox/vmm.tracelog.zst",
    "intervals @faults/kvm-noisy.hvt",
    "concurrency @xen/noisy-neighbour.xentrace.zst --hz 2.6GHz",
    "concurrency @faults/xen-noisy.hvt",
    "profile @faults/kvm-noisy.hvt",
    "profile samples.txt --period 100",
    "why @faults/kvm-noisy.hvt --threshold 1ms",
    "why @arm/interrupt-storm.hvt",
    "why @arm/priority-inversion.hvt",
    "boot @boot/two-cpus.bin",
    "diff @faults/kvm-quiet.hvt @faults/kvm-noisy.hvt",
    "diff @devices/vmm-quiet.kvm.hvt @devices/vmm-slow.kvm.hvt",
    "diff @arm/interrupt-storm-quiet.hvt @arm/interrupt-storm.hvt",
    "check @faults/kvm-noisy.hvt @config/budgets.toml",
    "convert @boot/two-cpus.bin -o boot.hvt",
    "record -- FLOOD",
    "record --flight 1s -- FLOOD",
    "mask --pool kernel.pool",
    "list --pool kernel.pool",
    "list flood",
];

/// Their keys are a trace's own.
const OPEN_ENDED: [&str; 2] = ["fields", "properties"];
/// Each has one shape wherever it stands, and is listed once.
const SHARED: [&str; 2] = ["caveats", "diagnostics"];

/// A key that is null in all these runs is listed without a type.
fn describe(listing: &mut Listing, path: &str, value: &Value) {
    listing.add(path, "key");
    match value {
        Value::Null => {}
        Value::Bool(_) => listing.add(path, "boolean"),
        Value::Number(it) => listing.add(path, if it.is_f64() { "number" } else { "integer" }),
        Value::String(_) => listing.add(path, "string"),
        Value::Array(items) => {
            listing.add(path, "array");
            let shared = SHARED.iter().find(|key| path.ends_with(*key));
            let path = shared.map_or(format!("{path}[]"), |key| format!("* .{key}[]"));
            items.iter().for_each(|item| describe(listing, &path, item));
        }
        Value::Object(members) => {
            listing.add(path, "object");
            if !OPEN_ENDED.iter().any(|key| path.ends_with(key)) {
                members
                    .iter()
                    .for_each(|(key, it)| describe(listing, &format!("{path}.{key}"), it));
            }
        }
    }
}

fn documents(text: &str) -> impl Iterator<Item = Value> {
    serde_json::Deserializer::from_str(text).into_iter().map(Result::unwrap)
}

fn run(site: &Site, line: &str) -> String {
    let mut command = site.prepare(crate::support::command());
    let word = |word: &str| match word.strip_prefix('@') {
        Some(name) => sample(name),
        None if word == "FLOOD" => flood_program(),
        None => word.into(),
    };
    let outcome = crate::support::Outcome::of(command.args(line.split(' ').map(word)));
    assert!(outcome.status < 2, "{line}: {}", outcome.stderr);
    outcome.stdout
}

fn prepare(site: &Site) {
    let whole = std::fs::read(sample("faults/kvm-quiet.hvt")).unwrap();
    std::fs::write(site.path("cut.hvt"), &whole[..whole.len() - 100]).unwrap();
    std::fs::write(site.path("samples.txt"), crate::profile::mixed()).unwrap();
    for name in ["events", "kernel"] {
        super::files::unpack_pool(name, &site.path(&format!("{name}.pool")));
    }
    run(
        site,
        "convert @xen/noisy-neighbour.xentrace.zst --event hvm_*,pv_* --until +99000000 -o unattributed.hvt",
    );
}

/// The frames of `top`. What `summary` has too is listed there: which frame fills what is chance.
fn frames(site: &Site) -> Vec<Value> {
    let mut command = site.prepare(Command::new(env!("CARGO_BIN_EXE_hvtrace")));
    command.args(["top", "--json", "--"]).arg(flood_program().with_file_name("stall"));
    let text = Running::start(command.args(["quiet:20", "stall", "quiet:20"])).finish().text();
    let mut frames = Vec::from_iter(documents(&text));
    for (key, value) in frames.iter_mut().flat_map(|frame| frame.as_object_mut().unwrap()) {
        value.as_array_mut().filter(|_| key != "latencies").into_iter().for_each(Vec::clear);
    }
    frames
}

#[test]
fn keys_and_types_are_as_promised() {
    let (site, mut listing) = (Site::new(), Listing::default());
    prepare(&site);
    frames(&site).iter().for_each(|frame| describe(&mut listing, "top ", frame));
    let mut covered = BTreeSet::from(["top"]);
    for line in RUNS {
        let _producer = (*line == "list flood").then(|| site.flood("wait", 8, "pause=before"));
        let (command, rest) = line.split_once(' ').unwrap();
        let name = if rest.starts_with("--flight") { "record --flight" } else { command };
        for document in documents(&run(&site, &format!("{command} --json {rest}"))) {
            let name = if document.get("mark").is_some() { "print --marks" } else { name };
            describe(&mut listing, &format!("{name} "), &document);
        }
        covered.insert(command);
    }
    for command in hvtrace_cli::command().get_subcommands() {
        let is_switch =
            |arg: &clap::Arg| arg.get_id() == "json" && !arg.get_action().takes_values();
        let has_json = command.get_arguments().any(is_switch);
        assert!(!has_json || covered.contains(command.get_name()), "RUNS lacks `{command}`");
    }
    listing.0.retain(|subject, _| !subject.ends_with(' '));
    listing.assert_is_promised("json.txt");
}
