//! `hvtrace exits`.

use anyhow::{Result, bail};
use hvtrace_analysis::places::{By, PlaceRow, Report, group_exits};
use hvtrace_model::AddressSpace;

use crate::render::{Page, Style, Table, Time, count, counted, shorten};
use crate::{Status, args};

/// Group exits by port, MMIO address or register, or by the guest's address
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvtrace exits trace.hvt
  hvtrace exits --by pc --vm web --top 50 trace.dat")]
pub struct Args {
    /// What exits must share; address,pc takes both
    #[arg(long, value_enum, value_delimiter = ',', default_value = "address")]
    by: Vec<Key>,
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
    /// The guest's thread that ran, if the trace has the guest's own events
    Thread,
}

pub fn run(args: Args) -> Result<Status> {
    let by = match [Key::Address, Key::Pc, Key::Thread].map(|key| args.by.contains(&key)) {
        [_, false, false] => By::Address,
        [false, true, false] => By::Pc,
        [true, true, false] => By::AddressAndPc,
        [false, false, true] => By::GuestThread,
        [.., true] => bail!("--by thread cannot be combined with another key"),
    };
    args.reading.answer(
        |trace, selector| Ok(group_exits(trace, &selector, by)),
        |report, _| page(report, args.reading.report),
    )
}

fn place(row: &PlaceRow) -> String {
    let space = match (row.space, &row.name) {
        (Some(AddressSpace::Port), _) => "port",
        (Some(AddressSpace::Mmio), _) => "MMIO",
        (Some(AddressSpace::Memory), _) => "memory",
        (Some(AddressSpace::Register), _) => "register",
        (None, Some(thread)) => return thread.clone(),
        (None, None) => "pc",
    };
    let name = row.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    let pc = row.pc.map(|pc| format!(" from {pc:#x}")).unwrap_or_default();
    format!("{space} {:#x}{name}{pc}", row.address)
}

fn page(report: &Report, limits: args::Report) -> Page {
    let (mut page, time) = (Page::default(), Time::at(report.hz));
    let columns = ["", "reason", "place", ">count", ">writes", ">total", ">max", ">in the VMM"];
    let mut table = Table::new(columns).top(limits.rows(20));
    for row in &report.places {
        let cost = row.cost;
        table.row([
            shorten(&row.label, 30).into(),
            row.reason.clone(),
            place(row),
            count(cost.count),
            if cost.reads + cost.writes == 0 { "-".into() } else { count(cost.writes) },
            time.duration(cost.total),
            time.duration(cost.max),
            time.duration(cost.user_space),
        ]);
    }
    if !report.places.is_empty() {
        page.heading("Exits by place, by total time");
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
