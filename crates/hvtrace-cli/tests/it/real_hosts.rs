//! No false alarm and no false pass on what real hosts log. The inputs' README says what each shows.

use std::io::Write;

use serde_json::Value;

use crate::support::{Outcome, corpus, hvtrace};

const MICROSECOND: u64 = 1000;
const MILLISECOND: u64 = 1_000_000;

/// Runs `command` on a case. Its first word is the subcommand, and its second the file.
fn run(command: &str) -> Outcome {
    let mut words: Vec<String> = command.split(' ').map(String::from).collect();
    words[1].insert_str(0, "samples/cases/answers/");
    hvtrace(words)
}

fn json(command: &str) -> Value {
    run(&format!("{command} --json")).json()
}

fn rows(list: &Value) -> &[Value] {
    list.as_array().expect("it is a list")
}

fn number(value: &Value) -> u64 {
    value.as_u64().expect("it is a number")
}

/// The summary's rows of vCPUs, without other threads.
fn vcpus(summary: &Value) -> Vec<&Value> {
    rows(&summary["vcpus"]).iter().filter(|row| row["kind"] == "vcpu").collect()
}

/// The percentage of the trace that the first vCPU spends in `column`.
fn share(summary: &Value, column: &str) -> f64 {
    100.0 * number(&vcpus(summary)[0][column]) as f64 / number(&summary["duration"]) as f64
}

fn interrupt_latency(case: &str) -> Value {
    json(&format!("summary {case}"))["virtual_interrupts"][0]["latency"].clone()
}

fn verdict(case: &str, rule: &str) -> Value {
    let mut rules = tempfile::Builder::new().suffix(".toml").tempfile().unwrap();
    write!(rules, "[[rule]]\nrequire = \"{rule}\"\n").unwrap();
    let case = format!("samples/cases/answers/{case}");
    let outcome = hvtrace(["check", "--json", &case, rules.path().to_str().unwrap()]);
    let report: Value = serde_json::from_str(&outcome.stdout).expect(&outcome.stderr);
    report["rules"][0]["verdict"].clone()
}

#[test]
fn an_exit_that_hangs_until_its_vm_is_killed_fails_a_budget() {
    assert_eq!(verdict("hung-exit.txt", "max(exit) < 29s"), "failed");
    assert_eq!(verdict("hung-exit.txt", "max(exit) < 31s"), "passed");
}

#[test]
fn an_interrupt_that_is_never_delivered_fails_a_budget() {
    let case = "undelivered-interrupt.txt";
    assert_eq!(verdict(case, "max(interrupt_latency) < 29s"), "failed");
    assert_eq!(verdict(case, "max(interrupt_latency) < 31s"), "undecided");
}

#[test]
fn the_first_wait_of_a_vcpu_that_starts_late_counts() {
    let why = json("why late-vcpu.hvt --vm web --kind wake_latency");
    assert_eq!(number(&why["delays"][0]["duration"]) / MILLISECOND, 50);
}

#[test]
fn two_machines_keep_their_own_threads() {
    let summary = json("summary same-ids.a.txt samples/cases/answers/same-ids.b.txt --offset 10ms");
    let threads = rows(&summary["vcpus"]).iter().filter(|row| row["tid"] == 500);
    let found: Vec<_> = threads.map(|row| (&row["name"], number(&row["migrations"]))).collect();
    assert_eq!(found, [(&"hostd".into(), 0), (&"nginx".into(), 0)]);
}

#[test]
fn ordinary_work_raises_no_alarm() {
    let cases = [
        "idle-halt.txt",
        "long-poll.txt",
        "exits-only.txt",
        "posted-interrupt.txt",
        "nested-interrupt.txt",
        "arm-spi.txt",
        "handler-for-other-vm.txt",
        "doorbell.txt.zst",
    ];
    for case in cases {
        assert_eq!(json(&format!("why {case}"))["alarms"], 0, "{case}");
    }
}

#[test]
fn a_vcpu_that_moves_with_no_scheduler_events_keeps_running() {
    let summary = json("summary migrate-no-sched.txt");
    assert!(share(&summary, "running") > 99.0, "{summary}");
    assert!(!summary["caveats"].to_string().contains("records are missing"));
}

#[test]
fn exits_alone_give_counts_and_advice_but_no_times() {
    let summary = json("summary exits-only.txt");
    let exits = rows(&summary["exits"]).iter();
    let counts: Vec<_> = exits.map(|row| [&row["count"], &row["unfinished"]].map(number)).collect();
    assert_eq!(counts, [[3, 3], [3, 3]]);
    for command in ["summary", "why"] {
        let text = run(&format!("{command} exits-only.txt")).text();
        assert!(text.contains("kvm_entry") && !text.contains("0 ns"), "{text}");
    }
}

#[test]
fn the_scheduler_alone_gives_threads_their_own_ids() {
    let delay = &json("why scheduler-only.txt")["delays"][0];
    assert_eq!(delay["label"], "CPU 0/KVM (thread 5010)");
    assert_eq!(delay["causes"][0]["label"], "CPU 0/KVM (thread 6010)");
}

#[test]
fn a_wake_up_that_is_logged_before_its_sleep_still_ends_it() {
    let delay = &json("why early-waking.txt")["delays"][0];
    assert_eq!(delay["kind"], "wake_latency");
    assert_eq!(delay["duration"], 19_996 * MICROSECOND);
    assert_eq!(delay["causes"][0]["tid"], 700);
}

#[test]
fn time_in_the_guest_is_known_on_every_kind_of_host() {
    let cases = [
        ("isolated-vcpu.txt", 99.0),
        ("fast-path-5.10.txt", 99.0),
        ("loongarch.txt", 89.0),
        ("s390.txt", 89.0),
        ("power.txt", 89.0),
    ];
    for (case, least) in cases {
        let in_guest = share(&json(&format!("summary {case}")), "own");
        assert!(in_guest > least, "{case}: {in_guest}%");
    }
}

#[test]
fn a_posted_interrupt_has_a_latency_of_zero() {
    let latency = interrupt_latency("posted-interrupt.txt");
    assert_eq!([&latency["count"], &latency["max"]].map(number), [1, 0]);
}

#[test]
fn a_nested_guests_interrupt_is_delivered_inside_an_exit() {
    let latency = interrupt_latency("nested-interrupt.txt");
    assert_eq!([&latency["count"], &latency["max"]].map(number), [3, 3 * MICROSECOND]);
}

#[test]
fn an_interrupt_whose_vcpu_is_not_known_gets_no_latency() {
    for case in ["arm-spi.txt", "handler-for-other-vm.txt"] {
        let latency = interrupt_latency(case);
        assert_eq!(latency["count"].as_u64().unwrap_or(0), 0, "{case}");
    }
}

#[test]
fn a_kernel_thread_of_vhost_injects_for_the_vm_in_its_name() {
    let delay = &json("why vhost-kthread.txt --kind interrupt_latency")["delays"][0];
    assert_eq!(delay["vm"], 6000);
    assert_eq!(delay["duration"], 20_002 * MICROSECOND);
}

#[test]
fn vcpus_are_numbered_as_their_vmm_counts() {
    let delay = &json("why apic-ids.txt --vcpu 3")["delays"][0];
    assert_eq!(delay["label"], "VM 5000 vCPU 3");
    assert_eq!(delay["duration"], 20 * MILLISECOND);
}

#[test]
fn a_thread_that_preempts_a_softirq_is_to_blame_for_its_own_time() {
    let why = json("why preempted-softirq.txt --kind preempted");
    let causes = rows(&why["delays"][0]["causes"]);
    assert_eq!(causes[0]["label"], "servo (thread 800)");
    assert_eq!(causes[0]["ticks"], 20 * MILLISECOND);
    let softirq = &json("summary preempted-softirq.txt")["interrupts"][0];
    assert_eq!(softirq["name"], "TIMER");
    assert_eq!(softirq["total"], 15 * MICROSECOND);
}

#[test]
fn riscv_exits_have_reasons_and_addresses() {
    let exits = json("exits riscv.txt --by pc");
    let places = rows(&exits["places"]).iter();
    let mut found: Vec<_> =
        places.map(|row| (number(&row["address"]) & 0xffff, row["reason"].to_string())).collect();
    found.sort();
    let reasons =
        ["SUPERVISOR_SYSCALL", "VIRTUAL_INST_FAULT", "STORE_GUEST_PAGE_FAULT", "IRQ_S_TIMER"];
    let expected = (0..).step_by(0x1000).zip(reasons.map(|name| format!("{name:?}")));
    assert_eq!(found, Vec::from_iter(expected));
}

#[test]
fn an_empty_name_is_no_name() {
    assert_eq!(vcpus(&json("summary empty-vm-name.dat"))[0]["label"], "VM 7101 vCPU 0");
}

#[test]
fn xen_on_intel_counts_an_interrupt_once() {
    let summary = json("summary xen-intel-irq.xentrace --hz 1GHz");
    assert_eq!(summary["cpus"][0]["interrupts"], 20);
}

#[test]
fn under_xens_core_scheduling_each_vcpu_runs_on_its_own_thread() {
    let summary = json("summary xen-core-scheduling.xentrace --hz 1GHz");
    assert_eq!(vcpus(&summary).len(), 2);
    for (cpu, vcpu) in vcpus(&summary).into_iter().enumerate() {
        let percent = 100 * number(&vcpu["running"]) / number(&summary["duration"]);
        assert!((79..=82).contains(&percent), "{vcpu}");
        assert_eq!(vcpu["cpus"], serde_json::json!([cpu]));
    }
}

#[test]
fn nvidias_virtual_interrupts_are_counted_and_timed() {
    let summary = json("summary eventlib-virq.txt");
    let virq = &summary["virtual_interrupts"][0];
    assert_eq!(
        [&virq["code"], &virq["injected"], &virq["latency"]["max"]].map(number),
        [27, 2, 600]
    );
    let maintenance = rows(&summary["interrupts"]).iter().find(|row| row["name"] == "maintenance");
    assert_eq!(maintenance.unwrap()["count"], 2);
    let threads = run("threads eventlib-virq.txt").text();
    assert!(threads.contains("virq forwarding 27") && threads.contains("undelivered virq 40"));
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs HVTRACE_CORPUS")]
fn captures_from_real_intel_hosts_raise_no_alarm() {
    for name in ["intel-pair-host.v7.dat.zst", "intel-one-cpu.report.txt.zst"] {
        let file = corpus().join("intel").join(name);
        let why = hvtrace(["why", "--json", file.to_str().unwrap()]).json();
        assert_eq!(why["alarms"], 0, "{name}");
    }
}
