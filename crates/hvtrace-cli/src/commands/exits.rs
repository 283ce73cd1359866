//! `hvtrace exits`.

use anyhow::Result;
use hvtrace_analysis::places::{By, Report, group_exits};
use hvtrace_model::AddressSpace;

use crate::render::{Page, Style, Table, Time, count, counted, shorten};
use crate::{Status, args};

/// Group exits by port, MMIO address or register, or by the guest's address
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvtrace exits trace.hvt
  hvtrace exits --by pc --vm web --top 50 trace.dat")]
pub struct Args {
    /// What exits must share
    #[arg(long, value_enum, default_value = "address")]
    by: Key,
    #[command(flatten)]
    reading: args::Reading,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Key {
    /// The port, MMIO address, register or memory that they touched
    Address,
    /// The guest's program counter
    #[value(alias = "rip")]
    Pc,
}

pub fn run(args: Args) -> Result<Status> {
    let by = if args.by == Key::Pc { By::Pc } else { By::Address };
    args.reading.answer(
        |trace, selector| Ok(group_exits(trace, &selector, by)),
        |report, _| page(report, args.reading.report),
    )
}

fn page(report: &Report, limits: args::Report) -> Page {
    let (mut page, time) = (Page::default(), Time::at(report.hz));
    let columns = ["", "reason", "place", ">count", ">writes", ">total", ">max", ">in the VMM"];
    let mut table = Table::new(columns).top(limits.rows(20));
    for row in &report.places {
        let space = match row.space {
            Some(AddressSpace::Port) => "port",
            Some(AddressSpace::Mmio) => "MMIO",
            Some(AddressSpace::Memory) => "memory",
            Some(AddressSpace::Register) => "register",
            None => "pc",
        };
        let cost = row.cost;
        table.row([
            shorten(&row.label, 30).into(),
            row.reason.clone(),
            format!("{space} {:#x}", row.address),
            count(cost.count),
            if cost.reads + cost.writes == 0 { "-".into() } else { count(cost.writes) },
            time.duration(cost.total),
            time.duration(cost.max),
            time.duration(cost.user_space),
        ]);
    }
    if !report.places.is_empty() {
        page.heading("Exits by place, dearest first");
        page.table(&table);
    } else if report.without_place == 0 {
        page.paragraph(
            Style::Plain,
            "There are no exits, or the filters take none; `hvtrace summary` lists their reasons, or says which events show them.",
        );
    }
    let left_out = [
        (report.without_place, "with no place in the trace"),
        (report.beyond_limit, "at too many other places"),
    ];
    for (exits, why) in left_out.into_iter().filter(|&(exits, _)| exits > 0) {
        page.paragraph(Style::Plain, format!("Not listed: {} {why}.", counted(exits, "exit")));
    }
    page
}
