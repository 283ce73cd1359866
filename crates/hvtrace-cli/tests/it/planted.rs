//! Faults that `labs/plant-faults` planted in real Xen and KVM; see `samples/faults/README.md`.

use serde_json::Value;

use crate::support::hvtrace;

fn report(command: &str, samples: &[&str]) -> Value {
    let files = samples.iter().map(|name| format!("samples/faults/{name}.hvt"));
    hvtrace([command.into(), "--json".into()].into_iter().chain(files)).json()
}

fn rows(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

fn changes(before: &str, after: &str) -> Vec<Value> {
    let diff = report("diff", &[before, after]);
    assert!(rows(&diff["changes"]).count() > 30);
    rows(&diff["changes"]).filter(|change| change["status"] == "changed").cloned().collect()
}

#[test]
fn why_puts_a_noisy_neighbour_first() {
    for sample in ["xen-noisy", "kvm-noisy"] {
        let why = report("why", &[sample]);
        let (delay, ranked, main) = (&why["delays"][0], &why["ranking"][0], &why["main_cause"]);
        let pattern = &why["patterns"][0];
        assert!(delay["alarm"] == true && pattern["alarm"] == true, "{sample}");
        assert_eq!(pattern["kind"], "noisy_neighbour", "{sample}");
        for (victim, culprit) in [
            (delay, &delay["causes"][0]["label"]),
            (ranked, &ranked["cause"]["label"]),
            (main, &main["cause"]["label"]),
            (pattern, &pattern["culprit"]),
        ] {
            let names = [&victim["label"], culprit].map(|label| label.as_str()?.split(' ').next());
            assert_eq!(names, [Some("web"), Some("batch")], "{sample}: {victim}");
        }
    }
}

#[test]
fn why_raises_no_alarm_on_the_controls() {
    for sample in ["xen-quiet", "kvm-quiet", "kvm-quiet-again"] {
        let why = report("why", &[sample]);
        let wakes = rows(&why["kinds"]).find(|kind| kind["kind"] == "wake_latency").unwrap();
        assert!(wakes["count"].as_u64() > Some(50) && why["threshold"].is_u64(), "{sample}");
        // Nor a long delay that is excused, as an interrupt given to the wrong VM's vCPU 0 would be.
        assert!(
            rows(&why["kinds"]).all(|kind| kind["max"].as_u64() < why["threshold"].as_u64()),
            "{sample}"
        );
        assert!(why["alarms"] == 0 && why["main_cause"].is_null(), "{sample}: {why}");
    }
}

#[test]
fn two_runs_of_one_workload_do_not_differ() {
    assert_eq!(changes("kvm-quiet", "kvm-quiet-again"), [] as [Value; 0]);
    assert_eq!(changes("kvm-quiet-again", "kvm-quiet"), [] as [Value; 0]);
}

#[test]
fn diff_finds_a_fifth_more_exits() {
    for control in ["kvm-quiet", "kvm-quiet-again"] {
        let found = changes(control, "kvm-more-exits");
        let first = found.first().expect("a change");
        assert_eq!(
            [&first["owner"], &first["metric"], &first["measure"]],
            ["web", "exit io", "rate"]
        );
        assert!((0.17..0.22).contains(&first["change"].as_f64().unwrap()), "{first}");
    }
}

#[test]
fn a_vm_and_its_vmm_have_different_labels() {
    let diff = report("diff", &["kvm-quiet", "kvm-noisy"]);
    let mut seen = std::collections::BTreeSet::new();
    for change in rows(&diff["changes"]) {
        assert!(
            seen.insert(["owner", "metric", "measure"].map(|key| change[key].to_string())),
            "{change}"
        );
    }
}
