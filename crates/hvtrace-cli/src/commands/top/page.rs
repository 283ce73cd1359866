//! One frame as a page.

use std::cmp::Reverse;

use hvtrace_analysis::DelayKind;
use hvtrace_analysis::live::Frame;
use hvtrace_analysis::summary::{CpuTime, Report, TaskRow};

use crate::render::{Page, Style, Table, Time, bar, bytes, count, share, shorten};

/// What the user has chosen, and what the frames do not know.
#[derive(Default)]
pub struct View {
    pub paused: bool,
    pub order: usize,
    pub unseen_bytes: u64,
}

const ORDERS: [&str; 4] = ["steal", "CPU", "exits", "slowest wake-up"];

/// Lines that are not rows: the title, headings, column names and "more" lines.
const OVERHEAD: usize = 17;

/// `lines` is the height of the screen, if there is one.
pub fn page(frame: &Frame, view: &View, lines: Option<usize>) -> Page {
    let (report, mut page) = (&frame.summary, Page::default());
    let (time, room) =
        (Time::at(report.hz), lines.map_or(40, |lines| lines.saturating_sub(OVERHEAD)));
    let state = if view.paused { "; PAUSED" } else { "" };
    let keys = if lines.is_some() { "    q quit, space pause, s sort" } else { "" };
    let (events, lost) = (pace(report, report.events), count(report.lost - report.lost_before));
    let unit = if time.has_rate() { "a second" } else { "in all" };
    page.styled(
        Style::Strong,
        format!(
            "The last {}: {events} events {unit}, {lost} lost{state}{keys}",
            time.spelled(report.duration)
        ),
    );
    if view.unseen_bytes > 0 {
        page.styled(
            Style::Warning,
            format!("Behind: {} went unseen. Choose fewer --groups.", bytes(view.unseen_bytes)),
        );
    }
    let fifth = (room / 5).max(1);
    for (title, table) in [
        ("CPUs, busiest first".to_owned(), cpus(report, fifth)),
        (
            format!(
                "Tasks, by {} (steal: ready, but waiting for a CPU)",
                ORDERS[view.order % ORDERS.len()]
            ),
            tasks(frame, view, room.saturating_sub(3 * fifth).max(1)),
        ),
        ("Exits, costliest first".into(), exits(report, fifth)),
        ("Longest delays".into(), latencies(frame, fifth)),
    ] {
        if !table.is_empty() {
            page.heading(title);
            page.table(&table);
        }
    }
    if report.vcpus.is_empty() {
        page.caveats(report.caveats.iter().filter(|caveat| caveat.kind == "no_scheduling"));
    }
    page
}

/// A count for each second, where there are seconds.
fn pace(report: &Report, n: u64) -> String {
    count(
        report
            .hz
            .map_or(n, |hz| (n as f64 * hz as f64 / report.duration.max(1) as f64).round() as u64),
    )
}

fn cpus(report: &Report, rows: usize) -> Table {
    let mut cpus: Vec<_> = report
        .cpus
        .iter()
        .filter(|cpu| cpu.physical || cpu.time.unknown < report.duration)
        .collect();
    cpus.sort_by_key(|cpu| cpu.time.idle + cpu.time.unknown);
    let mut table = Table::new([
        ">CPU",
        ">guest",
        ">hypervisor",
        ">host",
        ">idle",
        ">unknown",
        ">switches",
        ">irqs",
        "",
    ])
    .top(rows)
    .without_hint();
    for cpu in cpus {
        let CpuTime { guest, hypervisor, host, idle, unknown } = cpu.time;
        let shares =
            [guest, hypervisor, host, idle, unknown].map(|ticks| share(ticks, report.duration));
        let rest = [
            pace(report, cpu.switches),
            pace(report, cpu.interrupts),
            bar(guest + hypervisor + host, report.duration, 12),
        ];
        table.row([cpu.cpu.to_string()].into_iter().chain(shares).chain(rest));
    }
    table
}

fn tasks(frame: &Frame, view: &View, rows: usize) -> Table {
    let report = &frame.summary;
    let wakes = frame.latencies.iter().filter(|row| row.kind == DelayKind::WakeLatency);
    let wakes: std::collections::BTreeMap<_, _> =
        wakes.map(|row| (row.who.label.as_deref(), row.time.max)).collect();
    let figures = |row: &TaskRow| {
        let exits = row.exits.iter().map(|exit| exit.time.count).sum();
        [
            row.states.runnable,
            row.states.running,
            exits,
            wakes.get(&Some(&*row.label)).copied().unwrap_or(0),
        ]
    };
    let mut tasks: Vec<_> = report
        .vcpus
        .iter()
        .map(|row| (row, figures(row)))
        .filter(|(row, figures)| figures != &[0; 4] || held_back(row).is_some())
        .collect();
    tasks.sort_by_key(|(_, figures)| Reverse((figures[view.order % ORDERS.len()], figures[1])));
    let mut table =
        Table::new(["", ">CPU", ">steal", ">in exits", ">exits", ">slowest wake", "held back"])
            .top(rows)
            .without_hint();
    for (row, [steal, running, exits, wake]) in tasks {
        let [running, steal, handling] = [running, steal, row.handling + row.user_space]
            .map(|ticks| share(ticks, report.duration));
        let wake = if wake == 0 { "-".into() } else { Time::at(report.hz).duration(wake) };
        table.row([
            shorten(&row.label, 28).into(),
            running,
            steal,
            handling,
            pace(report, exits),
            wake,
            held_back(row).map_or(String::new(), |(what, ticks)| {
                format!("{what} {}", share(ticks, report.duration))
            }),
        ]);
    }
    table
}

/// What held a task back most in the frame, and for how long.
fn held_back(row: &TaskRow) -> Option<(&'static str, u64)> {
    let held = row.held;
    let all = [("throttled", held.throttled), ("paused", held.paused), ("memory", held.memory)];
    all.into_iter().filter(|&(_, ticks)| ticks > 0).max_by_key(|&(_, ticks)| ticks)
}

fn exits(report: &Report, rows: usize) -> Table {
    let mut table =
        Table::new(["", ">exits", ">of a CPU", ">p50", ">p99", ">max"]).top(rows).without_hint();
    for exit in &report.exits {
        let times = [exit.time.p50, exit.time.p99, exit.time.max]
            .map(|ticks| Time::at(report.hz).duration(ticks));
        let first = [
            shorten(&exit.reason, 28).into(),
            pace(report, exit.time.count),
            share(exit.time.total, report.duration),
        ];
        table.row(first.into_iter().chain(times));
    }
    table
}

fn latencies(frame: &Frame, rows: usize) -> Table {
    let mut table = Table::new(["", "", ">count", ">p50", ">max"]).top(rows).without_hint();
    for row in &frame.latencies {
        let [p50, max] =
            [row.time.p50, row.time.max].map(|ticks| Time::at(frame.summary.hz).duration(ticks));
        table.row([
            &*shorten(row.who.label.as_deref().unwrap_or(""), 28),
            row.kind.name(),
            &count(row.time.count),
            &p50,
            &max,
        ]);
    }
    table
}
