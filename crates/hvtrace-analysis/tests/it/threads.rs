//! Calls and messages by thread.

use hvtrace_analysis::threads::{By, Report, profile_threads};
use hvtrace_model::MessageStep::{self, Notify, Receive, Reply, Send};
use hvtrace_model::{Activity, RunState, Selector, TaskKey};

use crate::script::{Script, code, vcpu};

fn message(step: MessageStep, token: u32, peer: Option<TaskKey>) -> Activity {
    Activity::Message { step, token, peer }
}

/// VM `n + 1` holds CPU `n`.
fn three_running() -> Script {
    let mut script = Script::default();
    (0..3).for_each(|cpu| _ = script.at(cpu, 0, Activity::Running(vcpu(cpu + 1))));
    script
}

fn report(script: &Script) -> Report {
    profile_threads(&script.trace(), &Selector::default(), By::Thread)
}

/// From, to, messages, notifications, and the totals of queueing and of round trips.
fn traffic(script: &Script) -> Vec<[u64; 6]> {
    let rows = report(script).messages.into_iter().map(|row| {
        let [from, to] = [row.from, row.to].map(|party| party.pid.unwrap_or(0).into());
        [from, to, row.messages, row.notifications, row.queued.total, row.round_trip.total]
    });
    rows.collect()
}

/// ```text
/// client 1   send(7) ───────────────────────────────── 60
/// client 2      send(8) ──────────────────── 50
/// server 3            receive(8) receive(7)  reply(8)  reply(7)
/// ```
#[test]
fn steps_are_joined_by_token_or_by_client() {
    for (tokens, named) in [([7, 8], false), ([0, 0], true), ([7, 8], true)] {
        let client = |vm| named.then(|| vcpu(vm));
        let mut script = three_running();
        script.at(0, 10, message(Send, tokens[0], None)).at(1, 20, message(Send, tokens[1], None));
        script.at(2, 30, message(Receive, tokens[1], client(2))).at(
            2,
            40,
            message(Receive, tokens[0], client(1)),
        );
        script.at(2, 50, message(Reply, tokens[1], client(2))).at(
            2,
            60,
            message(Reply, tokens[0], client(1)),
        );
        assert_eq!(
            traffic(&script),
            [[1, 3, 1, 0, 30, 50], [2, 3, 1, 0, 10, 30]],
            "{tokens:?} {named}"
        );
    }
}

#[test]
fn a_message_without_its_end_counts_without_its_time() {
    let mut script = three_running();
    // One that times out, then one that is answered.
    script.at(0, 10, message(Send, 7, Some(vcpu(3)))).at(0, 100, message(Send, 7, Some(vcpu(3))));
    script.at(2, 105, message(Receive, 7, None)).at(2, 110, message(Reply, 7, None));
    // Two pulses, of which one is taken; and one whose receiver is never known.
    script.at(1, 120, message(Notify, 9, Some(vcpu(3)))).at(
        1,
        121,
        message(Notify, 9, Some(vcpu(3))),
    );
    script.at(2, 124, message(Receive, 9, None)).at(1, 125, message(Notify, 5, None));
    // The reply after a gap may be to another message.
    script.at(0, 130, message(Send, 7, Some(vcpu(3)))).lose(1, 140, 150).at(
        2,
        160,
        message(Reply, 7, None),
    );
    assert_eq!(traffic(&script), [[1, 3, 3, 0, 5, 10], [2, 3, 0, 2, 4, 0], [2, 0, 0, 1, 0, 0]]);
}

#[test]
fn a_call_that_blocks_and_moves_is_slow_but_cheap() {
    let (caller, other) = (vcpu(1), vcpu(2));
    let state = |task, to| Activity::State { task, from: None, to, why: None };
    let mut script = Script::default();
    script.at(0, 0, Activity::Running(caller)).at(1, 0, Activity::Running(other));
    script.at(0, 10, Activity::CallBegin(code(4))).at(0, 13, state(caller, RunState::Blocked));
    script.at(1, 500, Activity::Wake(caller)).at(1, 600, state(other, RunState::Blocked));
    script.at(1, 600, state(caller, RunState::Running)).at(1, 604, Activity::CallEnd);
    script.at(1, 700, Activity::CallBegin(code(4)));

    let report = report(&script);
    let call = &report.calls[0];
    assert_eq!((call.count, call.latency.count, call.latency.total, call.on_cpu), (2, 1, 594, 7));
    let moves: Vec<_> = report.migrations.iter().map(|row| (row.from, row.to, row.count)).collect();
    assert_eq!(moves, [(0, 1, 1)]);
    let processes =
        report.processes.iter().map(|row| (row.pid, row.running, row.calls, row.migrations));
    assert_eq!(processes.collect::<Vec<_>>(), [(2, 600, 0, 0), (1, 113, 2, 1)]);
}
