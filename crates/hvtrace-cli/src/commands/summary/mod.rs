//! `hvtrace summary`.

mod causes;
mod overview;
mod periods;

use anyhow::Result;
use hvtrace_analysis::Distribution;
use hvtrace_analysis::summary::{Report, summarise};

use crate::render::{Page, Time, count, shorten};
use crate::{Status, args};

/// Say where the time went: by CPU, VM and vCPU, and by exit, call and interrupt
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvtrace summary trace.hvt
  hvtrace summary --hz 2.4GHz --vm 3 --from 1.5s --until 2s xen.trace")]
pub struct Args {
    #[command(flatten)]
    reading: args::Reading,
}

pub fn run(args: Args) -> Result<Status> {
    args.reading.answer(
        |trace, selector| Ok(summarise(trace, &selector)),
        |report, _| page(report, args.reading.report),
    )
}

/// The caveats that change how all the rest reads. They go in the headline.
const URGENT: [&str; 4] = ["lost_events", "only_exits", "no_switches", "partly_seen"];

/// A report on its way to a page.
struct Sheet<'a> {
    report: &'a Report,
    limits: args::Report,
    time: Time,
    page: Page,
}

fn page(report: &Report, limits: args::Report) -> Page {
    let mut sheet = Sheet { report, limits, time: Time::at(report.hz), page: Page::default() };
    sheet.headline();
    sheet.whole_machine();
    sheet.tasks();
    sheet.periods();
    sheet.each_cpu();
    sheet.exits();
    sheet.calls();
    sheet.interrupts();
    sheet.switches();
    sheet.page.caveats(report.caveats.iter().filter(|it| !URGENT.contains(&it.kind)));
    sheet.page
}

impl Sheet<'_> {
    /// Count, total, p50, p99 and max.
    fn cells(&self, of: &Distribution) -> [String; 5] {
        let time = |ticks| if of.count == 0 { "-".into() } else { self.time.duration(ticks) };
        [count(of.count), time(of.total), time(of.p50), time(of.p99), time(of.max)]
    }

    /// A name that leaves a table room for its numbers.
    fn label(&self, name: &str) -> String {
        shorten(name, 30).into()
    }
}
