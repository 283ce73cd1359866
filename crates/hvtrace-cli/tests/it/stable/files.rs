//! Files as the first release wrote or read them. They are never written again.

use std::fs;
use std::path::Path;

use hvtrace_capture::Configuration;

use super::sample;
use crate::support::hvtrace;

/// Makes a plain file of `samples/pool/NAME-1.pool.zst`.
pub fn unpack_pool(name: &str, path: &Path) {
    let input = hvtrace_formats::Input::open(sample(&format!("pool/{name}-1.pool.zst"))).unwrap();
    let mut bytes = Vec::new();
    input.read_into(0, input.len() as usize, &mut bytes);
    fs::write(path, bytes).unwrap();
}

#[test]
fn a_pool_of_version_1_gives_its_events_and_losses() {
    let printed =
        hvtrace("print --json --marks --strict samples/pool/events-1.pool.zst".split(' '));
    let expected = fs::read_to_string(sample("pool/events-1.jsonl")).unwrap();
    let parse = |text: &str| -> Vec<serde_json::Value> {
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let (printed, expected) = (parse(&printed.text()), parse(&expected));
    assert_eq!(printed.len(), expected.len());
    for (printed, expected) in printed.iter().zip(&expected) {
        let is_kept = |(key, value)| printed.get(key) == Some(value);
        assert!(expected.as_object().unwrap().iter().all(is_kept), "{printed} was {expected}");
    }
}

/// The figures follow from `run_period` in the program that logged it, `examples/kernel/rtos.c`.
#[test]
fn a_kernels_pool_of_version_1_keeps_its_meanings() {
    let summary =
        hvtrace("summary --json --strict samples/pool/kernel-1.pool.zst".split(' ')).json();
    let threads = summary["vcpus"].as_array().unwrap().iter();
    let running: serde_json::Value =
        threads.map(|it| (it["name"].as_str().unwrap(), it["running"].clone())).collect();
    assert_eq!(running, serde_json::json!({ "client": 300, "server": 605, "batch": 8000 }));
    let kinds = summary["diagnostics"].as_array().unwrap().iter().map(|it| &it["kind"]);
    assert!(kinds.eq(["task_filter"].iter()), "{summary:#}");
}

#[test]
fn a_saved_recording_keeps_every_setting() {
    fn assert_holds(saved: &toml::Table, expected: &toml::Table) {
        for (key, value) in expected {
            match (saved.get(key), value) {
                (Some(toml::Value::Table(saved)), toml::Value::Table(it)) => {
                    assert_holds(saved, it)
                }
                (saved, _) => assert_eq!(saved, Some(value), "{key}"),
            }
        }
    }
    let text = fs::read_to_string(sample("config/recording.toml")).unwrap();
    let configuration: Configuration = toml::from_str(&text).unwrap();
    configuration.record.check().unwrap();
    assert_holds(&toml::Table::try_from(configuration).unwrap(), &text.parse().unwrap());
}

/// Each rule's name starts with its verdict.
#[test]
fn every_form_of_budget_is_judged() {
    let line = "check --json samples/faults/kvm-noisy.hvt samples/config/budgets.toml";
    let outcome = hvtrace(line.split(' '));
    assert_eq!(outcome.status, 1, "{}", outcome.stderr);
    let report: serde_json::Value = serde_json::from_str(&outcome.stdout).unwrap();
    let rules = report["rules"].as_array().unwrap();
    assert_eq!(rules.len(), 11);
    for rule in rules {
        assert_eq!(
            rule["name"].as_str().unwrap().split(':').next(),
            rule["verdict"].as_str(),
            "{rule}"
        );
    }
}
