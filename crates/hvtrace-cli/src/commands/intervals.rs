//! `hvtrace intervals`.

use anyhow::{Context, Result};
use hvtrace_analysis::intervals::{Report, intervals};
use hvtrace_analysis::summary::CpuTime;
use hvtrace_model::Span;

use crate::render::{Page, Style, Table, Time, count, share};
use crate::{Status, args};

/// Show CPU time, waiting, exits, calls and interrupts for each interval of time
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvtrace intervals trace.hvt --every 100ms --vm web
  hvtrace intervals xen.trace --where 'reason == MSR' --json")]
pub struct Args {
    /// The length of an interval: 100ms, or a number of ticks [default: a twentieth of the trace]
    #[arg(long, value_name = "DURATION")]
    every: Option<Span>,

    #[command(flatten)]
    reading: args::Reading,
}

pub fn run(args: Args) -> Result<Status> {
    args.reading.answer(
        |trace, selector| {
            let every = args.every.map(|span| span.ticks(&trace.clock)).transpose();
            intervals(trace, &selector, every.context("--every")?).context("--every")
        },
        |report, _| page(report, args.reading.report),
    )
}

fn page(report: &Report, limits: args::Report) -> Page {
    let time = Time::at(report.hz);
    let titles = [
        ">from",
        ">busy",
        ">unknown",
        ">running",
        ">runnable",
        ">slowest wake",
        ">exits",
        ">calls",
        ">interrupts",
    ];
    let mut table = Table::new(titles).top(limits.rows(1000));
    for interval in &report.intervals {
        let (CpuTime { guest, hypervisor, host, idle, unknown }, work) =
            (interval.time, interval.work);
        let busy = guest.saturating_add(hypervisor).saturating_add(host);
        let all = busy.saturating_add(idle).saturating_add(unknown);
        table.row([
            time.offset(interval.start - report.first),
            share(busy, all),
            share(unknown, all),
            share(work.running, interval.duration),
            share(work.runnable, interval.duration),
            time.duration(work.worst_wake_latency),
            count(work.exits),
            count(work.calls),
            count(interval.interrupts),
        ]);
    }
    let mut page = Page::default();
    page.table(&table);
    page.blank();
    page.paragraph(Style::Faint, "Busy and unknown are shares of all CPUs. Running and runnable add up the chosen tasks: 100% is one CPU. --json has each VM, and guest, hypervisor and host time.");
    page
}
