//! The tasks that work at a steady rate.

use std::cmp::Reverse;

use hvtrace_model::TaskKind;

use super::Sheet;
use crate::render::{Table, count};

impl Sheet<'_> {
    pub(super) fn periods(&mut self) {
        let tasks = &self.report.vcpus;
        // Beside vCPUs, a host's own periodic threads are only noise.
        let has_vcpus = tasks.iter().any(|row| row.kind == TaskKind::Vcpu);
        let shown = tasks.iter().filter(|row| !has_vcpus || row.kind == TaskKind::Vcpu);
        let mut rows: Vec<_> =
            shown.filter_map(|row| Some((row, row.periodic.as_ref()?))).collect();
        if rows.is_empty() {
            return;
        }
        rows.sort_by_key(|(_, periodic)| Reverse(periodic.jitter));
        self.page.heading(
            "Periodic work (jitter: how far the time between two starts is from the period)",
        );
        let titles = ["", "starts at", ">cycles", ">period", ">typical jitter", ">worst"];
        let mut table = Table::new(titles).top(self.limits.rows(8));
        for (row, periodic) in rows {
            let cause = self.label(periodic.interrupt.as_deref().unwrap_or("wake-up"));
            let times = [periodic.period, periodic.typical_jitter, periodic.jitter];
            let times = times.map(|ticks| self.time.duration(ticks));
            table.row(
                [self.label(&row.label), cause, count(periodic.cycles)].into_iter().chain(times),
            );
        }
        self.page.table(&table);
    }
}
