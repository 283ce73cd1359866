//! The top of a summary: the whole machine in a few lines, then CPUs and VMs.

use std::cmp::Reverse;

use hvtrace_analysis::summary::{CpuRow, CpuTime, Report, TaskRow};
use hvtrace_model::{TaskKind, Ticks};

use super::{Sheet, URGENT};
use crate::render::{Style, Table, bar, count, counted, share};

/// A process's ring is no CPU, unless its events say what it runs. Nor is a guest's.
fn cpus(report: &Report) -> Vec<&CpuRow> {
    let of_host = report.cpus.iter().filter(|cpu| cpu.of_guest.is_none());
    of_host.filter(|cpu| cpu.physical || cpu.time.unknown < report.duration).collect()
}

impl Sheet<'_> {
    /// The time of all CPUs together.
    pub(super) fn capacity(&self) -> Ticks {
        self.report.duration.saturating_mul(cpus(self.report).len() as u64)
    }

    /// What to call the time between tasks: a trace of threads alone has no hypervisor.
    fn privileged(&self) -> &'static str {
        let (tasks, exits) = (&self.report.vcpus, &self.report.exits);
        let only_threads = tasks.iter().all(|row| row.kind == TaskKind::Thread);
        if only_threads && !tasks.is_empty() && exits.is_empty() { "kernel" } else { "hypervisor" }
    }

    pub(super) fn headline(&mut self) {
        let report = self.report;
        let vms = report.vms.iter().filter(|vm| vm.kind == TaskKind::Vcpu).count() as u64;
        let tasks = |kind| report.vcpus.iter().filter(|row| row.kind == kind).count() as u64;
        let sizes = [
            (cpus(report).len() as u64, "CPU"),
            (vms, "VM"),
            (tasks(TaskKind::Vcpu), "vCPU"),
            (tasks(TaskKind::Thread), "thread"),
        ];
        let mut parts = vec![self.time.spelled(report.duration)];
        parts.extend(sizes.iter().filter(|size| size.0 > 0).map(|&(n, noun)| counted(n, noun)));
        parts.push(counted(report.events, "event"));
        if report.gaps == 0 {
            parts.push("none lost".into());
        }
        self.page.styled(Style::Strong, parts.join(", "));
        for caveat in report.caveats.iter().filter(|caveat| URGENT.contains(&caveat.kind)) {
            self.page.paragraph(Style::Warning, &caveat.text);
        }
        self.worst_waits();
    }

    fn worst_waits(&mut self) {
        let any_vcpu = self.report.vcpus.iter().any(|row| row.kind == TaskKind::Vcpu);
        let tasks = || {
            self.report
                .vcpus
                .iter()
                .filter(move |row| !row.partly_seen && (!any_vcpu || row.kind == TaskKind::Vcpu))
        };
        if let Some(row) =
            tasks().filter(|row| row.states.runnable > 0).max_by_key(|row| row.states.runnable)
        {
            let waited = share(row.states.runnable, self.report.duration);
            self.page.line(format!("Waited most for a CPU: {}, {waited} of the time.", row.label));
        }
        if let Some(row) =
            tasks().filter(|row| row.wake_latency.max > 0).max_by_key(|row| row.wake_latency.max)
        {
            let slowest = self.time.spelled(row.wake_latency.max);
            self.page.line(format!("Slowest from wake-up to running: {}, {slowest}.", row.label));
        }
    }

    pub(super) fn whole_machine(&mut self) {
        let (cpus, capacity) = (cpus(self.report), self.capacity());
        if capacity == 0 {
            return;
        }
        let sum = |part: fn(&CpuTime) -> Ticks| {
            cpus.iter().map(|cpu| part(&cpu.time)).fold(0, u64::saturating_add)
        };
        let switching = cpus.iter().map(|cpu| cpu.switching).fold(0, u64::saturating_add);
        let guests = self.report.vms.iter().filter(|vm| vm.kind == TaskKind::Vcpu);
        let own_tasks = self.report.vms.iter().filter(|vm| vm.kind == TaskKind::Hypervisor);
        let mut guests: Vec<_> =
            guests.map(|vm| (vm_name(vm.vm, vm.name.as_deref()), vm.own)).collect();
        let mut inside: Vec<_> =
            own_tasks.map(|vm| (vm_name(vm.vm, vm.name.as_deref()), vm.own)).collect();
        inside.push(("context switches".into(), switching));
        guests.sort_by_key(|part| Reverse(part.1));
        inside.sort_by_key(|part| Reverse(part.1));

        self.page.heading("Where the CPU time went");
        let mut table = Table::new(["", ">", ">", ""]);
        let mut row = |name: &str, ticks: Ticks| {
            if ticks > 0 {
                table.row([
                    name,
                    &share(ticks, capacity),
                    &self.time.duration(ticks),
                    &bar(ticks, capacity, 50),
                ]);
            }
        };
        for (name, ticks, parts) in [
            ("guests", sum(|time| time.guest), guests),
            (self.privileged(), sum(|time| time.hypervisor), inside),
            ("host threads", sum(|time| time.host), Vec::new()),
            ("idle", sum(|time| time.idle), Vec::new()),
            ("unknown", sum(|time| time.unknown), Vec::new()),
        ] {
            row(name, ticks);
            let (shown, rest) = parts.split_at(parts.len().min(self.limits.rows(6)));
            shown.iter().for_each(|(name, ticks)| row(&format!("  {name}"), *ticks));
            row(
                &format!("  {} more", rest.len()),
                rest.iter().map(|part| part.1).fold(0, u64::saturating_add),
            );
        }
        self.page.table(&table);
    }

    pub(super) fn each_cpu(&mut self) {
        let mut cpus = cpus(self.report);
        let rows = self.limits.rows(8);
        if cpus.is_empty() {
            return;
        }
        if cpus.len() > rows {
            cpus.sort_by_key(|cpu| cpu.time.idle + cpu.time.unknown);
        }
        self.page.heading(if cpus.len() > rows { "CPUs, busiest first" } else { "CPUs" });
        let titles = [
            ">CPU",
            ">guest",
            &format!(">{}", self.privileged()),
            ">host",
            ">idle",
            ">unknown",
            ">switches",
            ">interrupts",
        ];
        let mut table = Table::new(titles).top(rows);
        for cpu in cpus {
            let CpuTime { guest, hypervisor, host, idle, unknown } = cpu.time;
            let shares = [guest, hypervisor, host, idle, unknown]
                .map(|ticks| share(ticks, self.report.duration));
            let counts = [cpu.switches, cpu.interrupts].map(count);
            table.row([cpu.cpu.to_string()].into_iter().chain(shares).chain(counts));
        }
        self.page.table(&table);
    }

    pub(super) fn tasks(&mut self) {
        let (vcpus, others): (Vec<_>, Vec<_>) =
            self.report.vcpus.iter().partition(|row| row.kind == TaskKind::Vcpu);
        self.task_table("vCPU", vcpus, 16);
        let (of_guests, of_host): (Vec<_>, Vec<_>) =
            others.into_iter().partition(|row| row.guest.is_some());
        self.task_table("Thread", of_host, 8);
        self.task_table("Guest thread", of_guests, 8);
        self.held_back();
    }

    fn held_back(&mut self) {
        let times = |row: &TaskRow| {
            let held = row.held;
            [held.throttled, held.paused, held.memory, held.stolen]
        };
        let total = |row: &TaskRow| times(row).into_iter().fold(0, Ticks::saturating_add);
        let mut tasks: Vec<_> = self.report.vcpus.iter().collect();
        tasks.retain(|row| total(row) > 0 || row.held.disk_requests.count > 0);
        tasks.sort_by_key(|row| Reverse((total(row), row.held.disk_requests.total)));
        if tasks.is_empty() {
            return;
        }
        self.page.heading(
            "What held tasks back (stolen: a guest's thread seemed to run, and its vCPU did not)",
        );
        let titles =
            ["", ">throttled", ">paused", ">memory", ">stolen", ">disk requests", ">slowest"];
        let mut table = Table::new(titles).top(self.limits.rows(8));
        for row in &tasks {
            let mut shares = times(row).map(|ticks| share(ticks, self.report.duration));
            if row.held.throttled_inferred > 0 {
                shares[0].insert(0, '~');
            }
            let [requests, .., slowest] = self.cells(&row.held.disk_requests);
            table
                .row([self.label(&row.label)].into_iter().chain(shares).chain([requests, slowest]));
        }
        self.page.table(&table);
        if tasks.iter().any(|row| row.held.throttled_inferred > 0) {
            self.page.styled(
                Style::Faint,
                "  ~ inferred from the task's waits; `hvtrace why` gives the evidence",
            );
        }
    }

    fn task_table(&mut self, noun: &str, mut tasks: Vec<&TaskRow>, usual: usize) {
        let rows = self.limits.rows(usual);
        if tasks.is_empty() {
            return;
        }
        let mut order = "";
        if tasks.len() > rows {
            tasks.sort_by_key(|row| Reverse(row.states.running + row.states.runnable));
            order = ", busiest first";
        }
        self.page.heading(format!("{noun}s{order} (runnable: ready, but waiting for a CPU)"));
        let states = [">running", ">runnable", ">blocked", ">offline", ">unknown"];
        let mut table = Table::new([""].into_iter().chain(states).chain([">migrations"])).top(rows);
        for row in &tasks {
            let time = row.states;
            let ticks = [time.running, time.runnable, time.blocked, time.offline, time.unknown];
            let shares = ticks.map(|ticks| share(ticks, self.report.duration));
            table.row(
                [self.label(&row.label)].into_iter().chain(shares).chain([count(row.migrations)]),
            );
        }
        self.page.table(&table);

        tasks.retain(|row| row.wake_latency.count + row.preemptions.count > 0);
        tasks.sort_by_key(|row| Reverse(row.wake_latency.max.max(row.preemptions.max)));
        if tasks.is_empty() {
            return;
        }
        self.page
            .heading(format!("{noun} waits for a CPU: after a wake-up, and after being preempted"));
        let titles = ["", ">wake-ups", ">p50", ">p99", ">max", ">preempted", ">p50", ">max"];
        let mut table = Table::new(titles).top(self.limits.rows(usual / 2));
        for row in tasks {
            let ([wakes, _, p50, p99, max], [preempted, _, usual, _, longest]) =
                (self.cells(&row.wake_latency), self.cells(&row.preemptions));
            table.row([self.label(&row.label), wakes, p50, p99, max, preempted, usual, longest]);
        }
        self.page.table(&table);
    }
}

pub(super) fn vm_name(id: u32, name: Option<&str>) -> String {
    name.map_or_else(|| format!("VM {id}"), |name| format!("{name} (VM {id})"))
}
