//! What `hvtrace threads` shows. Field names are JSON keys; times are ticks.

#![allow(missing_docs)]

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hvtrace_model::{TaskKind, Ticks, Topic, Trace};
use serde::Serialize;

use super::calls::Cost;
use super::messages::{Receiver, Traffic};
use super::{By, Found};
use crate::summary::{self, Caveat, CpuRow, HeldTime, IrqRow, StateTime, WaitRow};
use crate::{Distribution, Machine};
use hvtrace_engine::TaskId;

/// Every list but `cpus` has its greatest first.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    pub hz: Option<u64>,
    pub start: Ticks,
    pub duration: Ticks,
    pub cpus: Vec<CpuRow>,
    pub processes: Vec<ProcessRow>,
    /// Every task but the idle ones.
    pub threads: Vec<ThreadRow>,
    pub calls: Vec<CallRow>,
    pub interrupts: Vec<IrqRow>,
    pub messages: Vec<MessageRow>,
    pub migrations: Vec<MigrationRow>,
    pub caveats: Vec<Caveat>,
}

/// A process or a VM.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ProcessRow {
    pub pid: u32,
    /// How many processes had its id before.
    pub generation: u32,
    pub name: Option<String>,
    /// The VM whose kernel it belongs to; `None` on the host.
    pub guest: Option<String>,
    pub threads: u64,
    pub running: Ticks,
    pub runnable: Ticks,
    pub calls: u64,
    /// Messages and notifications.
    pub sent: u64,
    pub received: u64,
    pub migrations: u64,
}

/// A thread or a vCPU.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ThreadRow {
    pub pid: Option<u32>,
    pub tid: u32,
    pub generation: u32,
    pub name: Option<String>,
    pub label: String,
    /// The VM whose kernel it belongs to; `None` on the host.
    pub guest: Option<String>,
    /// The last that it was seen to have.
    pub priority: Option<i32>,
    #[serde(flatten)]
    pub states: StateTime,
    #[serde(flatten)]
    pub held: HeldTime,
    /// Time in the source's own finer states.
    pub waits: Vec<WaitRow>,
    pub calls: u64,
    pub sent: u64,
    pub received: u64,
    pub cpus: Vec<u32>,
    pub migrations: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CallRow {
    pub kind: String,
    pub name: String,
    pub code: Option<u32>,
    pub count: u64,
    /// From entry to exit, of those whose exit is in the trace.
    pub latency: Distribution,
    /// The part of that in which the caller held a CPU.
    pub on_cpu: Ticks,
}

/// One end of a message. `tid` is `None` for a whole process.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Party {
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub label: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct MessageRow {
    pub from: Party,
    pub to: Party,
    /// Those whose sender waits for a reply.
    pub messages: u64,
    /// Pulses and signals.
    pub notifications: u64,
    /// From sending until the receiver took it.
    pub queued: Distribution,
    /// From sending until the reply, of the messages whose reply is in the trace.
    pub round_trip: Distribution,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct MigrationRow {
    pub from: u32,
    pub to: u32,
    pub count: u64,
}

/// Calls made, and messages sent and received.
type Counts = BTreeMap<TaskId, [u64; 3]>;

impl Report {
    pub(super) fn new(
        trace: &Trace,
        machine: &Machine,
        mut summary: summary::Report,
        mut found: Found<'_>,
        by: By,
    ) -> Self {
        found.messages.give_up();
        let mut counts = Counts::new();
        let calls = calls(trace, machine, &found, &mut counts);
        let messages = messages(machine, &found, by, &mut counts);
        let (processes, threads) = tasks(machine, std::mem::take(&mut summary.vcpus), &counts);

        let (lanes, mut moves) = (trace.lanes(), BTreeMap::<_, u64>::new());
        for (&(task, from, to), count) in &found.migrations {
            if machine.task(task).kind != TaskKind::Idle && machine.is_in(task, &found.selector.vms)
            {
                *moves.entry((lanes[from].cpu, lanes[to].cpu)).or_default() += count;
            }
        }
        let migrations =
            moves.into_iter().map(|((from, to), count)| MigrationRow { from, to, count });
        let mut migrations: Vec<_> = migrations.collect();
        migrations.sort_by_key(|row| Reverse(row.count));

        let mut caveats = summary.caveats;
        caveats.retain(|caveat| caveat.kind != "no_entries");
        for (lacks, topic, kind, noun) in [
            (calls.is_empty(), Topic::Calls, "no_calls", "call"),
            (summary.interrupts.is_empty(), Topic::Interrupts, "no_interrupts", "interrupt"),
            (messages.is_empty(), Topic::Messages, "no_messages", "message"),
        ] {
            if lacks && found.selector.is_all() {
                let how = trace.how_to_enable(topic).map(|how| format!(" To see them, {how}."));
                let text = format!("The trace has no {noun}.{}", how.unwrap_or_default());
                caveats.push(Caveat { kind, text });
            }
        }
        let summary::Report { hz, start, duration, cpus, interrupts, .. } = summary;
        Self {
            hz,
            start,
            duration,
            cpus,
            processes,
            threads,
            calls,
            interrupts,
            messages,
            migrations,
            caveats,
        }
    }
}

fn tasks(
    machine: &Machine,
    rows: Vec<summary::TaskRow>,
    counts: &Counts,
) -> (Vec<ProcessRow>, Vec<ThreadRow>) {
    let (mut processes, mut threads) = (BTreeMap::<_, ProcessRow>::new(), Vec::new());
    for row in rows {
        let [calls, sent, received] = counts.get(&row.id).copied().unwrap_or_default();
        if let Some(group) = machine.group(row.id) {
            let (pid, generation) = (group.id, group.generation);
            let new = || ProcessRow {
                pid,
                generation,
                name: group.name.clone(),
                guest: row.guest.clone(),
                ..Default::default()
            };
            let sum = processes.entry((group.system, pid, generation)).or_insert_with(new);
            sum.threads += 1;
            sum.running = sum.running.saturating_add(row.states.running);
            sum.runnable = sum.runnable.saturating_add(row.states.runnable);
            sum.calls += calls;
            sum.sent += sent;
            sum.received += received;
            sum.migrations += row.migrations;
        }
        threads.push(ThreadRow {
            pid: row.vm,
            tid: row.tid.unwrap_or(row.vcpu),
            generation: row.generation,
            name: row.name,
            label: row.label,
            priority: machine.task(row.id).priority,
            guest: row.guest,
            states: row.states,
            held: row.held,
            waits: row.waits,
            calls,
            sent,
            received,
            cpus: row.cpus,
            migrations: row.migrations,
        });
    }
    let mut processes: Vec<_> = processes.into_values().collect();
    processes.sort_by_key(|row| Reverse(row.running));
    threads.sort_by_key(|row| Reverse(row.states.running));
    (processes, threads)
}

fn calls(trace: &Trace, machine: &Machine, found: &Found<'_>, counts: &mut Counts) -> Vec<CallRow> {
    let mut named = BTreeMap::<_, Cost>::new();
    for (&(task, code), cost) in &found.calls {
        if machine.is_in(task, &found.selector.vms) {
            counts.entry(machine.resolve(task)).or_default()[0] += cost.count;
            named.entry(machine.code_name(trace.sources(), code)).or_default().add(cost);
        }
    }
    let rows = named.into_iter().map(|(name, cost)| CallRow {
        kind: name.kind,
        name: name.name,
        code: name.number,
        count: cost.count,
        latency: cost.latency.distribution(),
        on_cpu: cost.on_cpu,
    });
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_key(|row| Reverse((row.on_cpu, row.count)));
    rows
}

fn messages(machine: &Machine, found: &Found<'_>, by: By, counts: &mut Counts) -> Vec<MessageRow> {
    let (vms, mut pairs) = (&found.selector.vms, BTreeMap::<_, Traffic>::new());
    for (&(sender, receiver), traffic) in &found.messages.traffic {
        let count = traffic.messages + traffic.notifications;
        counts.entry(machine.resolve(sender)).or_default()[1] += count;
        let (to, is_wanted) = match receiver {
            Receiver::Task(task) => {
                let received = traffic.queued.count().max(traffic.round_trip.count());
                counts.entry(machine.resolve(task)).or_default()[2] += received;
                (party(machine, task, by), machine.is_in(task, vms))
            }
            Receiver::Process(group) => {
                let group = machine.group_by_id(group);
                let name = group.name.as_deref();
                (process(group.id, name), vms.matches(group.id, name) && !vms.names_threads())
            }
            Receiver::Unknown => (Party { pid: None, tid: None, label: "unknown".into() }, false),
        };
        if is_wanted || machine.is_in(sender, vms) {
            pairs.entry((party(machine, sender, by), to)).or_default().add(traffic);
        }
    }
    let rows = pairs.into_iter().map(|((from, to), traffic)| MessageRow {
        from,
        to,
        messages: traffic.messages,
        notifications: traffic.notifications,
        queued: traffic.queued.distribution(),
        round_trip: traffic.round_trip.distribution(),
    });
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_key(|row| Reverse(row.messages + row.notifications));
    rows
}

fn party(machine: &Machine, task: TaskId, by: By) -> Party {
    let id = machine.resolve(task);
    match (machine.group(id), machine.task(id)) {
        (Some(group), _) if by == By::Process => process(group.id, group.name.as_deref()),
        (group, task) => Party {
            pid: group.map(|group| group.id),
            tid: task.tid().or(task.number()),
            label: machine.label(id),
        },
    }
}

fn process(pid: u32, name: Option<&str>) -> Party {
    let label = name.map_or_else(|| format!("process {pid}"), |name| format!("{name} ({pid})"));
    Party { pid: Some(pid), tid: None, label }
}
