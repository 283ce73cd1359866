//! `hvtrace check`.

mod junit;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use hvtrace_analysis::check::{Outcome, Report, Rules, Unit, Verdict, check};
use hvtrace_model::Trace;

use crate::asking::ask;
use crate::destination::{Destination, Force, Kind};
use crate::render::{Page, Style, Time, count, counted};
use crate::{Status, args, config, output};

/// Hold a trace to budgets, for CI: exit status 1 unless every rule passes
#[derive(clap::Args)]
// One list, because clap allows no flag between a list and an argument after it.
#[command(
    override_usage = "hvtrace check [OPTIONS] <TRACE>... <RULES>",
    mut_arg("paths", |paths| paths.value_name("FILE").help("The trace, or several to merge; then the rules, in TOML"))
)]
#[command(after_help = "Example:
  hvtrace check trace.hvt budgets.toml --junit results.xml

with budgets.toml:
  [[rule]]
  vm = \"web\"
  require = \"p99(wake_latency) < 200us\"

  [[rule]]
  require = \"lost_events == 0\"")]
pub struct Args {
    /// Write the results as JSON
    #[arg(long)]
    json: bool,

    /// Also write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,

    #[command(flatten)]
    force: Force,

    #[command(flatten)]
    input: args::Input,

    #[arg(skip)]
    rules: PathBuf,

    #[command(flatten)]
    filters: args::Filters,
}

pub fn run(mut args: Args) -> Result<Status> {
    args.rules = args.input.paths.pop().unwrap_or_default();
    ensure!(
        !args.input.paths.is_empty(),
        "give a trace and then the rules, as in `hvtrace check trace.hvt budgets.toml`"
    );
    // A damaged trace proves nothing, so no verdict is given on one.
    args.input.options.strict = true;
    ensure!(
        args.junit != Some("-".into()),
        "--junit takes a file: the results go to standard output"
    );
    let guard = args.force.guard(args.input.all_paths().chain([&args.rules]));
    let junit = args.junit.as_ref().map(|path| Destination::open(path, &guard, Kind::Text));
    let junit = junit.transpose().context("--junit")?;
    let judged = judge(&args);
    // An error is written too, or CI would show the results of an earlier run.
    let written = junit.map_or(Ok(()), |mut destination| {
        let suite = args.rules.to_string_lossy();
        let xml = match &judged {
            Ok((_, report)) => junit::document(&suite, report, details),
            Err(error) => junit::error(&suite, &format!("{error:#}")),
        };
        destination.write_all(xml.as_bytes())?;
        destination.commit()
    });
    let (trace, report) = judged?;
    written?;
    if args.json {
        output::print_json_with(&report, &trace.diagnostics)?;
    } else {
        page(&report).print()?;
    }
    Ok(if report.passed { Status::Done } else { Status::CheckFailed })
}

fn judge(args: &Args) -> Result<(Trace, Report)> {
    let rules: Rules = config::read(&args.rules)?;
    ensure!(!rules.rules.is_empty(), "{}: there is no [[rule]] in it", args.rules.display());
    let session = args.input.open_with(args.filters.copying())?;
    let selector = args.filters.resolve(&session)?;
    let report = ask(&session, "Reading", |trace| check(trace, &selector, &rules))??;
    args.input.finish(session.trace())?;
    Ok((session.trace().clone(), report))
}

fn page(report: &Report) -> Page {
    let mut page = Page::default();
    for rule in &report.rules {
        let (style, word) = match rule.verdict {
            Verdict::Passed => (Style::Good, "ok"),
            Verdict::Failed => (Style::Bad, "FAILED"),
            Verdict::Undecided => (Style::Warning, "UNDECIDED"),
            Verdict::MatchesNothing => (Style::Warning, "NO MATCH"),
        };
        page.styled(style, format!("{word:<10} {}", rule.name));
        details(report, rule)
            .iter()
            .for_each(|line| page.paragraph(Style::Plain, format!("{:11}{line}", "")));
    }
    let passed = report.rules.iter().filter(|rule| rule.verdict == Verdict::Passed).count();
    page.blank();
    page.styled(
        Style::Strong,
        format!("{passed} of {} passed.", counted(report.rules.len() as u64, "rule")),
    );
    page
}

/// What was measured, then the note or the offending moments.
fn details(report: &Report, rule: &Outcome) -> Vec<String> {
    let time = Time::at(report.hz);
    let measured = rule.value.map(|value| match rule.unit {
        Unit::Ticks => format!(
            "{}, with {} of {} over the limit",
            time.spelled(value as u64),
            count(rule.over),
            count(rule.samples)
        ),
        Unit::Count => count(value as u64),
        Unit::PerSecond => format!("{value:.1} a second"),
        Unit::Share => format!("{:.2}%", value * 100.0),
    });
    let wanted = if rule.name == rule.require {
        String::new()
    } else {
        format!("; required: {}", rule.require)
    };
    let moments = rule.moments.iter().map(|moment| {
        let (at, who) = (
            time.offset(moment.start - report.first),
            moment.who.label.as_deref().unwrap_or_default(),
        );
        format!("at {at}: {who}, {}", time.spelled(moment.duration))
    });
    let mut lines: Vec<_> =
        measured.map(|value| format!("measured: {value}{wanted}")).into_iter().collect();
    lines.extend(rule.note.clone().into_iter().chain(moments));
    lines
}
