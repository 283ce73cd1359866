//! Turns sums into a report: resolves tasks, names codes, selects and sorts.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use hvtrace_engine::{CodeId, CodeName, Duration, Evidence, Machine, Phase, TaskId};
use hvtrace_model::{Lane, RunState, Selector, TaskKind, Ticks, Topic, Totals, Trace};

use super::merge::Merge;
use super::sums::{ExitSums, Handled, LaneSums, TaskSums};
use super::{
    CallRow, CpuRow, CpuTime, ExitRow, HeldTime, Report, StateTime, Sums, Switches, TaskRow,
    UnattributedRow, VirqRow, VmRow, WaitRow, caveats,
};
use crate::who::{guest_name, guest_of, guest_of_code};

struct Rows<'a> {
    trace: &'a Trace,
    machine: &'a Machine,
    lanes: Vec<Lane>,
    duration: Ticks,
}

impl Report {
    /// Reports on `sums`, which a finished `machine` has filled.
    pub fn new(
        trace: &Trace,
        selector: &Selector,
        machine: &Machine,
        totals: &Totals,
        sums: &Sums,
    ) -> Self {
        let period = machine.period_in(selector.window);
        let duration = period.length().ticks();
        let rows = Rows { trace, machine, lanes: trace.lanes(), duration };
        let (named, anonymous) = rows.wanted_tasks(selector, sums);
        let mut all = TaskSums::default();
        for sums in named.iter().map(|(_, sums)| &**sums).chain(anonymous.values()) {
            all.exits.merge(&sums.exits);
            all.unexplained_exits.merge(&sums.unexplained_exits);
            all.calls.merge(&sums.calls);
            all.virqs.merge(&sums.virqs);
        }

        let lanes = rows
            .lanes
            .iter()
            .zip(&sums.totals.lanes)
            .filter(|(lane, _)| selector.cpus.contains(lane.cpu));
        let cpus: Vec<_> = lanes.map(|(lane, sums)| rows.cpu(lane, sums)).collect();
        let mut vcpus: Vec<_> = named.iter().map(|(id, sums)| rows.task(*id, sums)).collect();
        vcpus.sort_by_key(|row| {
            (
                machine.task(row.id).system,
                row.vm.is_none(),
                row.vm,
                row.kind,
                row.vcpu,
                row.tid,
                row.generation,
            )
        });
        let unattributed = anonymous.iter().map(|(&cpu, sums)| UnattributedRow {
            cpu,
            exits: rows.exits(sums),
            calls: rows.handled(sums.calls.iter()),
        });
        let mut report = Self {
            hz: trace.clock.hz,
            start: period.start.ticks(),
            duration,
            events: totals.events(),
            lost: totals.lost(),
            lost_before: totals.sum(|tally| tally.lost_before),
            gaps: totals.sum(|tally| tally.gaps),
            vms: rows.vms(&named),
            vcpus,
            unattributed: unattributed
                .filter(|row| row.exits.len() + row.calls.len() > 0)
                .collect(),
            exits: rows.exits(&all),
            calls: rows.handled(all.calls.iter()),
            virtual_interrupts: rows.virqs(&all),
            interrupts: rows.interrupts(&sums.totals.irqs),
            context_switches: Switches {
                count: cpus.iter().map(|cpu| cpu.switches).sum(),
                cost: sums.totals.switch_cost.distribution(),
                to_guest_entry: sums.totals.switch_to_entry.distribution(),
            },
            cpus,
            caveats: Vec::new(),
        };
        report.caveats = caveats::find(trace, selector, machine, totals, &report);
        report
    }
}

type Named<'a> = Vec<(TaskId, Cow<'a, TaskSums>)>;

static NO_SUMS: LazyLock<TaskSums> = LazyLock::new(TaskSums::default);

impl Rows<'_> {
    /// The sums of each wanted task, with those of its stand-ins; and of the rest by CPU.
    fn wanted_tasks<'s>(
        &self,
        selector: &Selector,
        sums: &'s Sums,
    ) -> (Named<'s>, BTreeMap<u32, TaskSums>) {
        let (mut named, mut anonymous) = (BTreeMap::new(), BTreeMap::<u32, TaskSums>::new());
        for (id, _) in self.machine.tasks() {
            // A window may end before anything is told of a task.
            let sums = sums.totals.tasks.get(id.index()).unwrap_or(&NO_SUMS);
            let id = self.machine.resolve(id);
            let task = self.machine.task(id);
            if task.kind == TaskKind::Idle || !self.machine.is_in(id, &selector.vms) {
                continue;
            }
            if task.key.is_some() {
                let add = |earlier: &mut Cow<'_, TaskSums>| earlier.to_mut().merge(sums);
                named.entry(id).and_modify(add).or_insert(Cow::Borrowed(sums));
            } else if let Some(lane) = self.machine.last_lane(id) {
                anonymous.entry(self.lanes[lane].cpu).or_default().merge(sums);
            }
        }
        let all_cpus = self.lanes.iter().all(|lane| selector.cpus.contains(lane.cpu));
        let ran_there = |sums: &TaskSums| {
            sums.lanes.iter().any(|lane| selector.cpus.contains(self.lanes[lane].cpu))
        };
        (named.into_iter().filter(|(_, sums)| all_cpus || ran_there(sums)).collect(), anonymous)
    }

    fn cpu(&self, lane: &Lane, sums: &LaneSums) -> CpuRow {
        let [guest, hypervisor, host, idle, _] = sums.usage.map(Duration::ticks);
        let unknown = self.duration - (guest + hypervisor + host + idle);
        CpuRow {
            cpu: lane.cpu,
            physical: lane.physical,
            of_guest: guest_name(self.machine.system(lane.system)),
            time: CpuTime { guest, hypervisor, host, idle, unknown },
            switching: sums.switching.ticks(),
            switches: sums.switches,
            interrupts: sums.interrupts,
            interrupt_time: sums.interrupt_time.ticks(),
        }
    }

    /// The states of `tasks` tasks. Time before a task's first mention is unknown too.
    fn states(&self, sums: &TaskSums, tasks: usize) -> StateTime {
        let [running, runnable, blocked, offline, _] = sums.states.map(Duration::ticks);
        let known: Duration = sums.states[..RunState::Unknown as usize].iter().copied().sum();
        let unknown = Duration::of(self.duration) * tasks as u64 - known;
        StateTime { running, runnable, blocked, offline, unknown: unknown.ticks() }
    }

    /// What held these tasks back, in all.
    fn held(&self, tasks: &[(TaskId, &TaskSums)]) -> HeldTime {
        let mut held = HeldTime::default();
        let mut disk_requests = crate::Histogram::default();
        for &(id, sums) in tasks {
            held.stolen.merge(&sums.stolen.ticks());
            let Some(conditions) = &sums.conditions else { continue };
            held.paused.merge(&conditions.paused.ticks());
            held.memory.merge(&conditions.memory.ticks());
            disk_requests.merge(&conditions.disk_requests);
            for (&grounds, time) in &conditions.throttled {
                let Some(grounds) = self.machine.confirm(id, grounds) else { continue };
                held.throttled.merge(&time.ticks());
                if grounds.evidence != Evidence::Measured {
                    held.throttled_inferred.merge(&time.ticks());
                }
            }
        }
        HeldTime { disk_requests: disk_requests.distribution(), ..held }
    }

    fn task(&self, id: TaskId, sums: &TaskSums) -> TaskRow {
        let task = self.machine.task(id);
        let group = self.machine.group(id);
        let wait = |(name, time): (CodeName, Cow<'_, crate::Histogram>)| WaitRow {
            state: name.name,
            code: name.number,
            time: time.distribution(),
        };
        let mut waits: Vec<_> = self.by_name(sums.waits.iter()).into_iter().map(wait).collect();
        waits.sort_by_key(|row| Reverse(row.time.total));
        TaskRow {
            id,
            vm: group.map(|group| group.id),
            vcpu: task.number().unwrap_or_default(),
            kind: task.kind,
            name: task.name.clone().or_else(|| group?.name.clone()),
            label: self.machine.label(id),
            partly_seen: self.machine.system_of(id).records(Topic::Scheduling)
                && self.machine.is_partly_seen(id),
            guest: guest_of(self.machine, id),
            tid: task.tid(),
            generation: task.generation,
            states: self.states(sums, 1),
            held: self.held(&[(id, sums)]),
            own: sums.time_in(Phase::Own).ticks(),
            handling: sums.time_in(Phase::Handling).ticks(),
            user_space: sums.time_in(Phase::UserSpace).ticks(),
            polling: sums.time_in(Phase::Polling).ticks(),
            cpus: sums.lanes.iter().map(|lane| self.lanes[lane].cpu).collect(),
            migrations: sums.migrations,
            wake_latency: sums.wake_latency.distribution(),
            preemptions: sums.preemptions.distribution(),
            periodic: sums.cycles.find().map(|found| found.report(self.trace, self.machine)),
            waits,
            exits: self.exits(sums),
            calls: self.handled(sums.calls.iter()),
            virtual_interrupts: self.virqs(sums),
        }
    }

    fn vms(&self, tasks: &Named<'_>) -> Vec<VmRow> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (id, sums) in tasks {
            if let Some(group) = self.machine.group(*id) {
                let key = (group.system, group.id, group.generation);
                groups.entry(key).or_default().push((*id, &**sums));
            }
        }
        groups.into_values().filter_map(|members| self.vm(members)).collect()
    }

    /// Of a VM's members, only its vCPUs are summed.
    fn vm(&self, mut members: Vec<(TaskId, &TaskSums)>) -> Option<VmRow> {
        let &(first, _) = members.first()?;
        let group = self.machine.group(first)?;
        let kind = members.iter().map(|&(id, _)| self.machine.task(id).kind).min()?;
        members.retain(|&(id, _)| kind != TaskKind::Vcpu || self.machine.is_vcpu(id));
        let mut sums = TaskSums::default();
        for (_, member) in &members {
            sums.merge(member);
        }
        Some(VmRow {
            vm: group.id,
            generation: group.generation,
            name: group.name.clone(),
            kind,
            vcpus: members.len(),
            guest: guest_of(self.machine, first),
            states: self.states(&sums, members.len()),
            held: self.held(&members),
            own: sums.time_in(Phase::Own).ticks(),
            handling: sums.time_in(Phase::Handling).ticks(),
            user_space: sums.time_in(Phase::UserSpace).ticks(),
            polling: sums.time_in(Phase::Polling).ticks(),
            wake_latency: sums.wake_latency.distribution(),
            exits: self.exits(&sums),
            calls: self.handled(sums.calls.iter()),
        })
    }

    fn by_name<'s, V: Merge + Clone + 's>(
        &self,
        sums: impl IntoIterator<Item = (&'s CodeId, &'s V)>,
    ) -> BTreeMap<CodeName, Cow<'s, V>> {
        let mut named = BTreeMap::<_, Cow<'_, V>>::new();
        for (&code, sums) in sums {
            named
                .entry(self.machine.code_name(self.trace.sources(), code))
                .and_modify(|earlier| earlier.to_mut().merge(sums))
                .or_insert(Cow::Borrowed(sums));
        }
        named
    }

    fn exits(&self, sums: &TaskSums) -> Vec<ExitRow> {
        let row = |reason: String, code: Option<u32>, sums: &ExitSums| ExitRow {
            reason,
            code,
            time: sums.handling.distribution(),
            user_space: sums.user_space.ticks(),
            polling: sums.polling.ticks(),
            unfinished: sums.unfinished,
        };
        let named = self.by_name(sums.exits.iter()).into_iter();
        let mut rows: Vec<_> =
            named.map(|(name, sums)| row(name.name, name.number, &sums)).collect();
        if sums.unexplained_exits.handling.count() > 0 {
            rows.push(row("no reason logged".into(), None, &sums.unexplained_exits));
        }
        rows.sort_by_key(|row| {
            Reverse((row.time.total.saturating_add(row.user_space), row.time.count))
        });
        rows
    }

    fn handled<'s>(
        &self,
        sums: impl IntoIterator<Item = (&'s CodeId, &'s Handled)>,
    ) -> Vec<CallRow> {
        let row = |(name, sums): (CodeName, Cow<'_, Handled>)| {
            let time = sums.timed.as_ref().map(|timed| timed.distribution());
            CallRow {
                kind: name.kind,
                name: name.name,
                code: name.number,
                guest: None,
                count: sums.count,
                timed: time.map_or(0, |time| time.count),
                total: time.map(|time| time.total),
                p50: time.map(|time| time.p50),
                p99: time.map(|time| time.p99),
                max: time.map(|time| time.max),
            }
        };
        let mut rows: Vec<_> = self.by_name(sums).into_iter().map(row).collect();
        rows.sort_by_key(|row| Reverse((row.total, row.count)));
        rows
    }

    /// A guest's timer has the name of its host's, and must not be added to it.
    fn interrupts<'s>(
        &self,
        sums: impl IntoIterator<Item = (&'s CodeId, &'s Handled)>,
    ) -> Vec<CallRow> {
        let mut by_guest = BTreeMap::<_, Vec<_>>::new();
        for (code, sums) in sums {
            by_guest.entry(guest_of_code(self.trace, *code)).or_default().push((code, sums));
        }
        let mut rows = Vec::new();
        for (guest, sums) in by_guest {
            let own = self.handled(sums).into_iter();
            rows.extend(own.map(|row| CallRow { guest: guest.clone(), ..row }));
        }
        rows.sort_by_key(|row| Reverse((row.total, row.count)));
        rows
    }

    fn virqs(&self, sums: &TaskSums) -> Vec<VirqRow> {
        let named = self.by_name(sums.virqs.iter()).into_iter();
        let mut rows: Vec<_> = named
            .map(|(name, sums)| VirqRow {
                name: name.name,
                code: name.number,
                injected: sums.injected,
                taken: sums.taken,
                latency: sums.latency.distribution(),
            })
            .collect();
        rows.sort_by_key(|row| Reverse(row.injected.max(row.taken)));
        rows
    }
}
