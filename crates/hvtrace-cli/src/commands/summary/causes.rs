//! The rest of a summary: exits, calls, interrupts and context switches.

use std::cmp::Reverse;

use hvtrace_analysis::summary::{CallRow, ExitRow};
use hvtrace_model::TaskKind;

use super::Sheet;
use super::overview::vm_name;
use crate::render::{Table, count, shorten};

/// One VM's, or one task's, exits and calls.
struct Owner<'a> {
    name: String,
    exits: &'a [ExitRow],
    calls: &'a [CallRow],
}

impl<'a> Sheet<'a> {
    /// VMs; or single tasks, where there is one VM to show or a task has no VM.
    fn owners(&self) -> Vec<Owner<'a>> {
        let report = self.report;
        let by_task = report.vms.len() == 1;
        let vms = report.vms.iter().filter(|_| !by_task).map(|vm| Owner {
            name: match (vm.kind, &vm.name) {
                (TaskKind::Thread, name) => {
                    format!("{} ({})", name.as_deref().unwrap_or("process"), vm.vm)
                }
                (_, name) => vm_name(vm.vm, name.as_deref()),
            },
            exits: &vm.exits,
            calls: &vm.calls,
        });
        let tasks = report.vcpus.iter().filter(|row| by_task || row.vm.is_none());
        let tasks = tasks.map(|row| Owner {
            name: row.label.clone(),
            exits: &row.exits,
            calls: &row.calls,
        });
        let unnamed = report.unattributed.iter().map(|row| Owner {
            name: format!("someone on CPU {}", row.cpu),
            exits: &row.exits,
            calls: &row.calls,
        });
        vms.chain(tasks).chain(unnamed).collect()
    }

    pub(super) fn exits(&mut self) {
        let owners = self.owners();
        let mut rows: Vec<_> = owners
            .iter()
            .flat_map(|owner| owner.exits.iter().map(move |row| (owner, row)))
            .collect();
        if rows.is_empty() {
            return;
        }
        rows.sort_by_key(|(_, row)| Reverse(row.time.total.saturating_add(row.user_space)));
        self.page.heading(
            "Exits from guest to hypervisor, costliest first (time off the CPU is not counted)",
        );
        let mut table = Table::new(["", "reason", ">count", ">total", ">p50", ">p99", ">max"])
            .top(self.limits.rows(12));
        for (owner, row) in &rows {
            let names = [shorten(&owner.name, 24).into(), shorten(&row.reason, 22).into()];
            let mut cells = self.cells(&row.time);
            // None of them was seen to end.
            if row.unfinished == row.time.count && row.time.total == 0 {
                cells[1..].fill("-".into());
            }
            table.row(names.into_iter().chain(cells));
        }
        self.page.table(&table);

        rows.retain(|(_, row)| row.user_space > 0 || row.polling > 0);
        rows.sort_by_key(|(_, row)| Reverse(row.user_space.saturating_add(row.polling)));
        if !rows.is_empty() {
            self.page.heading("Further CPU time of those exits");
            let mut table =
                Table::new(["", "reason", ">in the VMM", ">halt polling"]).top(self.limits.rows(6));
            for (owner, row) in rows {
                let times = [row.user_space, row.polling].map(|ticks| self.time.duration(ticks));
                table.row([self.label(&owner.name), row.reason.clone()].into_iter().chain(times));
            }
            self.page.table(&table);
        }
    }

    pub(super) fn calls(&mut self) {
        let owners = self.owners();
        let mut kinds: Vec<_> = self.report.calls.iter().map(|row| row.kind.as_str()).collect();
        kinds.sort_unstable();
        kinds.dedup();
        for kind in kinds {
            let rows = owners
                .iter()
                .flat_map(|owner| owner.calls.iter().map(move |row| (owner.name.as_str(), row)));
            let mut rows: Vec<_> = rows.filter(|(_, row)| row.kind == kind).collect();
            rows.sort_by_key(|(_, row)| Reverse((row.total, row.count)));
            self.handled(&format!("{}s", capitalised(kind)), &rows);
        }
    }

    pub(super) fn interrupts(&mut self) {
        let rows: Vec<_> = self.report.interrupts.iter().map(|row| ("", row)).collect();
        self.handled("Physical interrupts", &rows);
        if self.report.virtual_interrupts.is_empty() {
            return;
        }
        self.page.heading("Virtual interrupts, and their wait from injection to the guest");
        let mut table = Table::new(["", ">injected", ">taken", ">p50", ">p99", ">max"])
            .top(self.limits.rows(6));
        for row in &self.report.virtual_interrupts {
            let [.., p50, p99, max] = self.cells(&row.latency);
            let logged = |n| if n == 0 { "-".into() } else { count(n) };
            table.row([
                self.label(&row.name),
                logged(row.injected),
                logged(row.taken),
                p50,
                p99,
                max,
            ]);
        }
        self.page.table(&table);
    }

    /// A table of calls or interrupts, with times only if the source logs their ends.
    fn handled(&mut self, title: &str, rows: &[(&str, &CallRow)]) {
        if rows.is_empty() {
            return;
        }
        let timed = rows.iter().any(|(_, row)| row.timed > 0);
        let owned = rows.iter().any(|(owner, _)| !owner.is_empty());
        self.page.heading(format!(
            "{title}, {}",
            if timed { "costliest first" } else { "commonest first" }
        ));
        let titles = ["", "", ">count", ">total", ">p50", ">p99", ">max"];
        let columns = usize::from(!owned)..if timed { titles.len() } else { 3 };
        let mut table = Table::new(&titles[columns.clone()]).top(self.limits.rows(8));
        for (owner, row) in rows {
            let times = [row.total, row.p50, row.p99, row.max];
            let times =
                times.map(|ticks| ticks.map_or("-".into(), |ticks| self.time.duration(ticks)));
            let room = if owned && timed { 22 } else { 44 };
            let names =
                [shorten(owner, 24).into(), shorten(&row.label(), room).into(), count(row.count)];
            table.row(&names.into_iter().chain(times).collect::<Vec<_>>()[columns.clone()]);
        }
        self.page.table(&table);
    }

    pub(super) fn switches(&mut self) {
        let switches = &self.report.context_switches;
        if switches.count == 0 && switches.cost.count == 0 {
            return;
        }
        self.page.heading(format!("Context switches: {}", count(switches.count)));
        let mut table = Table::new(["", ">timed", ">total", ">p50", ">p99", ">max"]);
        for (name, cost) in [
            ("scheduling and switching", &switches.cost),
            ("until the next guest entry", &switches.to_guest_entry),
        ] {
            if cost.count > 0 {
                table.row([name.to_owned()].into_iter().chain(self.cells(cost)));
            }
        }
        if table.is_empty() {
            self.page.line("  No event marks the end of a switch, so their cost is unknown.");
        } else {
            self.page.table(&table);
        }
    }
}

fn capitalised(text: &str) -> String {
    match text.split_once(' ') {
        Some((short, rest)) if short.len() <= 2 => format!("{} {rest}", short.to_uppercase()),
        _ => {
            text.chars().take(1).flat_map(char::to_uppercase).chain(text.chars().skip(1)).collect()
        }
    }
}
