//! Static partitioning: guests that sleep in a call, and work at a steady rate.

use serde_json::{Value, json};

use super::{Board, CASES, ENTER, LEAVE, SCHEMA};
use crate::support::hvtrace;

fn case(command: &str, name: &str) -> Value {
    hvtrace([command, "--json", &format!("{CASES}/{name}.hvt")]).json()
}

#[test]
fn entries_and_exits_alone_raise_no_alarm_for_a_guest_that_may_sleep() {
    let why = case("why", "entries-and-exits-only");
    assert_eq!(why["alarms"], 0, "{why:#}");
    let patterns = why["patterns"].as_array().unwrap();
    assert!(patterns.iter().all(|pattern| pattern["kind"] != "exit_storm"), "{patterns:#?}");
}

#[test]
fn a_guest_that_gives_way_to_the_idle_vm_is_blocked_and_has_a_period() {
    let summary = case("summary", "idle-recipe");
    let vcpu = &summary["vcpus"][1];
    assert!(vcpu["blocked"].as_f64().unwrap() > 0.95 * summary["duration"].as_f64().unwrap());
    let seconds = vcpu["periodic"]["period"].as_f64().unwrap() / summary["hz"].as_f64().unwrap();
    assert!((0.0097..0.0103).contains(&seconds), "{:#}", vcpu["periodic"]);
}

const SLEEP: u16 = 5;
const RESUME: u16 = 6;
const INJECT: u16 = 7;

/// VM 1 wakes every 10 ms and works for 1 ms; but cycle 20 starts 300 µs late and takes 3 ms. VM 2
/// never sleeps, and gets an interrupt every 5 ms. VM 3 wakes at no steady rate.
fn partitions() -> Board {
    let schema = format!(
        "{SCHEMA}event 5 sleep sched\nfield cpu u32\n\
         means switch(vm = 65535, vcpu = cpu, from_state = blocked)\n\
         event 6 resume sched\nfield vm u32\nmeans wake(vm = vm)\nmeans switch(vm = vm)\n\
         event 7 inject other\nfield irq u32\nmeans virq_inject(irq = irq)\n\
         declare vm(id = 65535, kind = idle)\n"
    );
    let board = Board::new(3, &schema, |_| {});
    let work = |cpu: usize, vm, start, length| {
        board.log(cpu, start, RESUME, vm);
        board.log(cpu, start + 2, ENTER, vm);
        board.log(cpu, start + length - 2, LEAVE, 1);
        board.log(cpu, start + length, SLEEP, cpu as u32);
    };
    board.log(1, 1000, ENTER, 2);
    for n in 0..40 {
        let (delay, length) = if n == 20 { (300, 3000) } else { (0, 1000) };
        work(0, 1, 1000 + n * 10_000 + delay, length);
        work(2, 3, 1000 + n * n * 200 + n * 100, 50);
    }
    for n in 1..79 {
        board.log(1, 1000 + n * 5000, LEAVE, 2);
        board.log(1, 1001 + n * 5000, INJECT, 27);
        board.log(1, 1002 + n * 5000, ENTER, 2);
    }
    board
}

#[test]
fn summary_gives_the_period_and_the_jitter() {
    let board = partitions();
    let summary = board.run("summary --json memory").json();
    let facts = |vm: usize| {
        let periodic = &summary["vcpus"][vm - 1]["periodic"];
        json!(["interrupt", "period", "jitter", "shortest", "longest"].map(|key| &periodic[key]))
    };
    assert_eq!(facts(1), json!([null, 10_000, 300, 9700, 10_300]));
    assert_eq!(facts(2), json!(["virq 27", 5000, 0, 5000, 5000]));
    assert_eq!(summary["vcpus"][2]["periodic"], Value::Null);
    assert!(board.run("summary memory").text().contains("Periodic work"));
    assert_eq!(board.run("why --json memory").json()["alarms"], 0);
}

fn check(board: &Board, vm: u32, require: &str) -> Value {
    board.write("rules.toml", format!("[[rule]]\nvm = {vm}\nrequire = '{require}'"));
    let outcome = board.run("check --json memory rules.toml");
    serde_json::from_str::<Value>(&outcome.stdout).expect(&outcome.stderr)["rules"][0].take()
}

#[test]
fn check_holds_a_guest_to_a_deadline() {
    let board = partitions();
    for (vm, require, verdict) in [
        (1, "max(response_time) <= 3ms", "passed"),
        (1, "p90(response_time) <= 1ms", "passed"),
        (1, "max(jitter) <= 300us", "passed"),
        (1, "max(jitter) < 300us", "failed"),
        (2, "max(jitter) < 1us", "passed"),
        (2, "max(response_time) < 1s", "matches_nothing"),
        (3, "max(jitter) < 1s", "matches_nothing"),
    ] {
        assert_eq!(check(&board, vm, require)["verdict"], verdict, "VM {vm}: {require}");
    }
    let missed = check(&board, 1, "max(response_time) < 2ms");
    let found =
        json!([missed["verdict"], missed["over"], missed["value"], missed["moments"][0]["start"]]);
    assert_eq!(found, json!(["failed", 1, 3000.0, 201_300]));
}

#[test]
fn a_guest_that_hangs_at_the_end_does_not_pass() {
    let board = partitions();
    board.log(1, 900_000, LEAVE, 2);
    assert_eq!(check(&board, 1, "max(jitter) < 1ms")["verdict"], "undecided");
    board.log(0, 401_000, RESUME, 1);
    assert_eq!(check(&board, 1, "max(response_time) < 5ms")["verdict"], "failed");
}
