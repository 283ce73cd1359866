//! `hvtrace why`.

pub(super) mod page;

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use hvtrace_analysis::DelayKind;
use hvtrace_analysis::why::{Question, ask};
use hvtrace_model::{Moment, Selector, Span, Trace};
use hvtrace_session::Copying;

use crate::{Status, args};

/// More than anyone reads; each explanation is kept in memory.
const MOST_DELAYS: usize = 1000;

/// Find the worst delays and explain each: who held the CPU, what ran, who was waited for
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvtrace why trace.hvt
  hvtrace why trace.hvt --vm web --vcpu 0 --at 1.25s
  hvtrace why trace.hvt --kind wake_latency --threshold 200us --json")]
pub struct Args {
    /// Only this vCPU or thread
    #[arg(long, value_name = "N")]
    vcpu: Option<u32>,

    /// Only delays that span this moment, written as for --from
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    at: Option<Moment>,

    /// Only these kinds of delay
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = kinds())]
    kind: Vec<DelayKind>,

    /// A delay this long is an alarm: 200us, or a number of ticks [default: 5ms]
    #[arg(long, value_name = "DURATION")]
    threshold: Option<Span>,

    /// A pattern that costs this share of the time is an alarm
    #[arg(long, value_name = "PERCENT", default_value_t = 5.0, value_parser = args::percent)]
    pattern_threshold: f64,

    #[command(flatten)]
    reading: args::Reading,
}

fn kinds() -> impl TypedValueParser<Value = DelayKind> {
    PossibleValuesParser::new(DelayKind::ALL.map(DelayKind::name))
        .try_map(|name| name.parse::<DelayKind>())
}

pub fn run(args: Args) -> Result<Status> {
    args.reading.answer_with(
        Copying::WhereOpeningIsSlow,
        |trace, selector| Ok(ask(trace, &question(&args, trace, selector)?)),
        |report, _| page::page(report, args.reading.report),
    )
}

fn question(args: &Args, trace: &Trace, selector: Selector) -> Result<Question> {
    let report = args.reading.report;
    let threshold = args.threshold.map(|span| span.ticks(&trace.clock));
    let at = args.at.map(|at| at.resolve(&hvtrace_engine::with_known_times(trace)));
    Ok(Question {
        selector,
        vcpu: args.vcpu,
        at: at.transpose().context("--at")?,
        kinds: args.kind.clone(),
        worst: report.rows(20).min(MOST_DELAYS),
        threshold: threshold.transpose().context("--threshold")?,
        pattern_share: args.pattern_threshold / 100.0,
        ..Question::default()
    })
}
