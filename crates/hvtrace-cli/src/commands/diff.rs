//! `hvtrace diff`.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use hvtrace_analysis::diff::{self, Change, Measure, Profile, Report, compare};
use hvtrace_model::{Topic, Trace};
use hvtrace_session::Session;

use crate::asking::ask;
use crate::render::{Page, Style, Table, Time, count, counted, shorten};
use crate::{Status, args, output};

/// Say what changed between two traces: shares, rates and latencies, largest first
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvtrace diff good.hvt bad.hvt
  hvtrace diff good.hvt bad.hvt --vm web --from 2s --min-change 5")]
pub struct Args {
    /// The trace to compare with
    before: PathBuf,
    /// The trace in question
    after: PathBuf,

    /// A smaller difference is no change
    #[arg(long, value_name = "PERCENT", default_value_t = 10.0, value_parser = args::percent)]
    min_change: f64,

    #[command(flatten)]
    input: args::InputOptions,
    #[command(flatten)]
    filters: args::Filters,
    #[command(flatten)]
    report: args::Report,
}

pub fn run(args: Args) -> Result<Status> {
    ensure!(
        args.before != *"-" || args.after != *"-",
        "only one trace can come from standard input"
    );
    let copying = args.filters.copying();
    let sessions =
        [args.input.open(&args.before, copying)?, args.input.open(&args.after, copying)?];
    let before = profile(&sessions[0], &args.filters)?;
    let after = profile(&sessions[1], &args.filters)?;
    let traces = sessions.map(|session| session.trace().clone());
    let report = compare(&before, &after, args.min_change / 100.0)?;
    if let Some(cause) = why_nothing(&report, &traces) {
        traces.iter().for_each(|trace| output::report(&trace.diagnostics));
        bail!("there is nothing to compare: {cause}");
    }
    args.report.print(&report, traces.each_ref(), || page(&report, args.report))?;
    args.input.finish(&traces[0]).and(args.input.finish(&traces[1]))
}

fn profile(session: &Session, filters: &args::Filters) -> Result<Profile> {
    let selector = filters.resolve(session)?;
    ask(session, "Reading", |trace| Profile::of(trace, &selector))
}

/// "No change" would be a false comfort.
fn why_nothing(report: &Report, traces: &[Trace; 2]) -> Option<String> {
    if report.duration_before == 0 || report.duration_after == 0 {
        return Some("a trace has no length, or --from and --until select none of it".into());
    }
    report.changes.is_empty().then(|| {
        let topics = [Topic::Scheduling, Topic::Exits, Topic::Devices];
        let mut ways = Vec::from_iter(topics.into_iter().filter_map(|it| traces[1].how_to_enable(it)));
        ways.dedup();
        let advice = if ways.is_empty() { String::new() } else { format!(". To record them, {}", ways.join("; or ")) };
        format!("no switch, exit, call, interrupt or device access is in the traces, or passes the filters{advice}")
    })
}

fn page(report: &Report, limits: args::Report) -> Page {
    let (mut page, time) = (Page::default(), Time::at(report.hz));
    let with = |status| report.changes.iter().filter(move |change| change.status == status);
    let [before, after] =
        [report.duration_before, report.duration_after].map(|ticks| time.spelled(ticks));
    let among = format!(
        "among {} measures, from {before} of trace to {after}",
        count(report.changes.len() as u64)
    );
    match with(diff::Status::Changed).count() {
        0 => page.styled(
            Style::Good,
            format!("No change of {}% or more {among}.", report.floor * 100.0),
        ),
        changes => {
            page.styled(Style::Warning, format!("{} {among}.", counted(changes as u64, "change")))
        }
    }
    let changed = |measures: &[Measure]| {
        with(diff::Status::Changed).filter(|change| measures.contains(&change.measure)).collect()
    };
    let mut shares: Vec<&Change> = changed(&[Measure::Share]);
    let points = |change: &Change| (change.after - change.before).abs();
    shares.sort_by(|a, b| points(b).total_cmp(&points(a)));
    for (title, changes, rows) in [
        ("Shares of the time, largest change first", shares, 8),
        ("Latencies", changed(&[Measure::P50, Measure::P99, Measure::Stalls]), 8),
        ("Rates", changed(&[Measure::Rate]), 8),
        ("Perhaps changed: the samples are small", with(diff::Status::SmallSample).collect(), 5),
    ] {
        let mut table = Table::new(["", "", "", ">before", ">after", ">change", ">samples"])
            .top(limits.rows(rows));
        changes.into_iter().for_each(|change| table.row(cells(change, time)));
        if !table.is_empty() {
            page.heading(title);
            page.table(&table);
        }
    }
    page.caveats(&report.caveats);
    page
}

fn cells(change: &Change, time: Time) -> [String; 7] {
    let value = |value: f64| match change.measure {
        Measure::Share => format!("{:.1}%", value * 100.0),
        Measure::Stalls => format!("{:.2}%", value * 100.0),
        Measure::Rate if value < 100.0 => format!("{value:.1}"),
        Measure::Rate => count(value.round() as u64),
        Measure::P50 | Measure::P99 => time.duration(value.round() as u64),
    };
    let stall = format!("> {}", time.duration(change.longer_than.unwrap_or(0.0) as u64));
    let measure = match change.measure {
        Measure::Share => "share",
        Measure::Rate if time.has_rate() => "per s",
        Measure::Rate => "per Gt",
        Measure::P50 => "p50",
        Measure::P99 => "p99",
        Measure::Stalls => &stall,
    };
    let ratio = match change.change {
        None => "new".into(),
        Some(_) if change.after == 0.0 => "gone".into(),
        Some(ratio) if ratio >= 1.0 => format!("{:.1}×", ratio + 1.0),
        Some(ratio) if ratio < -0.9 => format!("1/{:.0}", 1.0 / (ratio + 1.0)),
        Some(ratio) => format!("{:+.0}%", ratio * 100.0),
    };
    let (owner, metric) =
        (shorten(change.owner.as_deref().unwrap_or("host"), 16), shorten(&change.metric, 30));
    let samples = format!("{}/{}", change.samples_before, change.samples_after);
    [
        owner.into(),
        metric.into(),
        measure.into(),
        value(change.before),
        value(change.after),
        ratio,
        samples,
    ]
}
