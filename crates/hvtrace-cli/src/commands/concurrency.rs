//! `hvtrace concurrency`.

use anyhow::Result;
use hvtrace_analysis::concurrency::{Report, VmRow, VmState, concurrency};
use hvtrace_model::{Topic, Trace};

use crate::render::{Page, Style, Table, Time, share, shorten};
use crate::{Status, args};

/// Say whether each VM's vCPUs ran together, or some waited while others ran
#[derive(clap::Args)]
#[command(after_help = "Example:
  hvtrace concurrency trace.hvt --vm db")]
pub struct Args {
    #[command(flatten)]
    reading: args::Reading,
}

const COLUMNS: [(&str, VmState); 7] = [
    (">all run", VmState::FullRun),
    (">some run", VmState::PartialRun),
    (">hazard", VmState::ConcurrencyHazard),
    (">some wait", VmState::PartialContention),
    (">all wait", VmState::FullContention),
    (">blocked", VmState::Blocked),
    (">unknown", VmState::Unknown),
];

pub fn run(args: Args) -> Result<Status> {
    args.reading.answer(
        |trace, selector| Ok(concurrency(trace, &selector)),
        |report, trace| page(report, trace, args.reading.report),
    )
}

fn page(report: &Report, trace: &Trace, limits: args::Report) -> Page {
    let mut page = Page::default();
    if report.vms.is_empty() {
        let how = trace.how_to_enable(Topic::Scheduling);
        let remedy = how.map_or(String::new(), |how| format!(" To see them, {how}."));
        page.line(format!("The trace has no run states of a VM's vCPUs.{remedy}"));
        return page;
    }
    let of = |row: &VmRow, state| row.states.get(&state).copied().unwrap_or_default();
    let mut vms: Vec<_> = report.vms.iter().collect();
    vms.sort_by_key(|row| std::cmp::Reverse(of(row, VmState::ConcurrencyHazard).total));
    let titles = ["VM", ">vCPUs"].into_iter().chain(COLUMNS.map(|column| column.0));
    let mut table = Table::new(titles.chain([">max hazard"])).top(limits.rows(20));
    for row in vms {
        let name = shorten(&format!("{} {}", row.vm, row.name.as_deref().unwrap_or("")), 14).into();
        let shares = COLUMNS.map(|(_, state)| share(of(row, state).total, report.duration));
        let longest = Time::at(report.hz).duration(of(row, VmState::ConcurrencyHazard).max);
        table.row([name, row.vcpus.to_string()].into_iter().chain(shares).chain([longest]));
    }
    page.table(&table);
    page.blank();
    page.paragraph(Style::Faint, "Hazard: some vCPUs run while others wait for a CPU, so the first may spin on a lock that the others hold. In \"some run\" and \"some wait\", the rest are blocked.");
    page
}
