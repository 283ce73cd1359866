//! `hvtrace info`.

use anyhow::Result;
use hvtrace_model::{Census, CpuSet, Inventory, Selector, Source, Trace};
use serde::Serialize;
use serde_json::json;

use crate::args::{Reading, Report};
use crate::render::{Page, Table, Time, bar, count, counted, rate, share, wall_time};
use crate::{Status, selection};

/// Say what a trace holds: its clock, CPUs, events and losses
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hvtrace info trace.bin
  hvtrace info trace.bin --cpu 0-3 --from 1.5s --json")]
pub struct Args {
    #[command(flatten)]
    reading: Reading,
}

#[derive(Serialize)]
struct Document {
    #[serde(flatten)]
    inventory: Inventory,
    sources: Vec<serde_json::Value>,
}

pub fn run(args: Args) -> Result<Status> {
    args.reading.answer(count_events, |Document { inventory, .. }, trace| {
        let mut page = Page::default();
        page.table(&facts(trace, inventory));
        add_cpus(&mut page, inventory, args.reading.report);
        add_events(&mut page, trace, inventory, args.reading.report);
        page
    })
}

fn count_events(trace: &Trace, selector: Selector) -> Result<Document> {
    let (cpus, mut census) = (selector.cpus.clone(), Census::new(trace));
    selection::for_each_while(trace, selector, |origin, entry| {
        census.add(origin, entry);
        Ok(true)
    })?;
    let sources = trace.sources().iter().map(source_json).collect();
    Ok(Document { inventory: census.finish(&cpus), sources })
}

fn source_json(source: &Source) -> serde_json::Value {
    let Source { name, dialect, clock, properties, .. } = source;
    json!({
        "name": name, "dialect": dialect, "clock": clock.name, "hz": clock.hz,
        "properties": properties,
    })
}

fn facts(trace: &Trace, inventory: &Inventory) -> Table {
    let mut table = Table::new(["", ""]);
    let mut fact = |name: &str, value: String| table.row([name, &value]);
    let state = match (inventory.truncated, inventory.damaged) {
        (true, _) => " (the file ends early)",
        (_, true) => " (part of the file is damaged)",
        _ => "",
    };
    fact("Format", format!("{}{state}", inventory.format));
    for source in trace.sources() {
        let guest = source.system.host.as_ref().and(source.system.name.as_deref());
        fact("Source", hvtrace_analysis::name_in_guest(&source.name, guest));
        for (name, value) in &source.properties {
            fact("", format!("{name}: {}", crate::render::shorten(value, 70)));
        }
    }
    let hz = inventory.hz.map_or("rate unknown: for seconds, give it with --hz".into(), rate);
    let name = &trace.clock.name;
    fact("Clock", if name.is_empty() { hz } else { format!("{name}, {hz}") });
    if let Some(ns) = inventory.first_wall_ns {
        fact("Start", wall_time(ns));
    }
    if let (Some(first), Some(last)) = (inventory.first, inventory.last) {
        let duration = Time::new(&trace.clock).spelled(inventory.duration);
        fact("Duration", format!("{duration}, from tick {first} to {last}"));
    }
    let seconds = trace.clock.seconds(inventory.duration).filter(|&seconds| seconds > 0.0);
    let pace =
        |seconds| format!(", {} a second", count((inventory.events as f64 / seconds) as u64));
    fact("Events", count(inventory.events) + &seconds.map(pace).unwrap_or_default());
    fact("Lost", losses(inventory));
    if inventory.backward_steps > 0 {
        let events = counted(inventory.backward_steps, "event");
        fact("Disorder", format!("time steps back at {events}"));
    }
    table
}

fn losses(inventory: &Inventory) -> String {
    let mut parts = Vec::new();
    if inventory.lost > 0 {
        let logged = inventory.events.saturating_add(inventory.lost);
        parts.push(format!("{} ({})", count(inventory.lost), share(inventory.lost, logged)));
    }
    if inventory.lost_before > 0 {
        parts.push(format!("{} of them before the trace began", count(inventory.lost_before)));
    }
    if inventory.unsized_losses > 0 {
        parts.push(format!("an unknown number in {}", counted(inventory.unsized_losses, "place")));
    }
    if parts.is_empty() { "none".into() } else { parts.join(", ") }
}

fn add_cpus(page: &mut Page, inventory: &Inventory, report: Report) {
    let mut cpus: Vec<_> = inventory.cpus.iter().collect();
    let Some(most) = cpus.iter().map(|cpu| cpu.events).max() else { return };
    let rows = report.rows(16);
    if cpus.len() > rows {
        cpus.sort_by_key(|cpu| std::cmp::Reverse((cpu.lost, cpu.events)));
    }
    let place = if cpus.iter().any(|cpu| cpu.physical) { "CPU" } else { "Ring" };
    let mut table = Table::new([&format!(">{place}"), ">Events", ">Lost", ">Share", ""]).top(rows);
    for cpu in &cpus {
        let (part, bar) = (share(cpu.events, inventory.events), bar(cpu.events, most, 20));
        table.row([cpu.cpu.to_string(), count(cpu.events), count(cpu.lost), part, bar]);
    }
    page.heading(format!("{place}s {}", cpus.iter().map(|cpu| cpu.cpu).collect::<CpuSet>()));
    page.table(&table);
}

fn add_events(page: &mut Page, trace: &Trace, inventory: &Inventory, report: Report) {
    let Some(most) = inventory.by_event.first().map(|row| row.count) else { return };
    let titles = ["Event", "Group", ">Id", ">Count", ">Share", ""];
    let mut table = Table::new(titles).top(report.rows(20));
    for row in &inventory.by_event {
        let group = match trace.sources() {
            [_] => row.group.clone(),
            sources => format!("{}/{}", sources[row.source].name, row.group),
        };
        let id = if row.id < 0x1_0000 { row.id.to_string() } else { format!("{:#x}", row.id) };
        let (part, bar) = (share(row.count, inventory.events), bar(row.count, most, 20));
        table.row([row.name.clone(), group, id, count(row.count), part, bar]);
    }
    page.heading("Events");
    page.table(&table);
}
