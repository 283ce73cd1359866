//! `hvtrace boot`.

use anyhow::{Result, ensure};
use hvtrace_analysis::boot::{Step, Waterfall, waterfall};
use hvtrace_formats::boot_log;

use crate::render::{Page, Style, Table, Time, bar, counted};
use crate::{Status, args};

const BAR_COLUMNS: usize = 24;

/// Show a boot's checkpoints as a waterfall, with the time between them
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvtrace boot memory.dump
  hvtrace boot --json boot.hvt")]
pub struct Args {
    #[command(flatten)]
    input: args::Input,
    #[command(flatten)]
    report: args::Report,
}

pub fn run(mut args: Args) -> Result<Status> {
    args.input.options.prefers_boot_log = true;
    let session = args.input.open()?;
    let trace = session.trace();
    let report = waterfall(trace);
    ensure!(
        !report.steps.is_empty() || trace.format == boot_log::FORMAT.name,
        "the trace has no boot log, and no markers to show in its place"
    );
    args.report.print(&report, [trace], || page(&report, args.report))?;
    args.input.finish(trace)
}

fn page(report: &Waterfall, limits: args::Report) -> Page {
    let (mut page, time) = (Page::default(), Time::at(report.hz));
    let steps = counted(report.steps.len() as u64, "checkpoint");
    page.heading(format!("{steps} in {}", time.spelled(report.duration)));
    let mut table =
        Table::new([">at", ">took", "", ">CPU", "stage", "checkpoint"]).top(limits.rows(200));
    for step in &report.steps {
        table.row([
            time.duration(step.elapsed),
            time.duration(step.took),
            span(step, report.duration),
            step.cpu.to_string(),
            step.stage.clone(),
            step.name.clone(),
        ]);
    }
    if let Some(first) = report.steps.first() {
        page.table(&table);
        page.blank();
        page.line(format!("The first came {} after the clock started.", time.spelled(first.time)));
    }
    if report.dropped > 0 {
        let dropped = counted(report.dropped, "checkpoint");
        page.paragraph(
            Style::Warning,
            format!("Dropped: {dropped}. A larger log would keep more."),
        );
    }
    if report.lost > 0 {
        let lost = counted(report.lost, "event");
        page.paragraph(
            Style::Warning,
            format!("Lost: {lost}, perhaps with checkpoints among them."),
        );
    }
    if report.beyond_limit > 0 {
        page.line(format!("Not listed: {}.", counted(report.beyond_limit, "later checkpoint")));
    }
    if !time.has_rate() {
        page.paragraph(Style::Faint, Time::NO_RATE);
    }
    page
}

/// A bar from the previous checkpoint to this one.
fn span(step: &Step, duration: u64) -> String {
    let start = u128::from(step.elapsed.saturating_sub(step.took)) * BAR_COLUMNS as u128;
    let indent = (start / u128::from(duration.max(1))) as usize;
    " ".repeat(indent.min(BAR_COLUMNS - 1)) + &bar(step.took, duration, BAR_COLUMNS)
}
