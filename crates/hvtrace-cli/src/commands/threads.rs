//! `hvtrace threads`.

use std::cmp::Reverse;

use anyhow::Result;
use hvtrace_analysis::threads::{By, Report, profile_threads};
use hvtrace_analysis::{Distribution, name_in_guest};
use hvtrace_model::Ticks;

use crate::render::{Page, Style, Table, Time, count, counted, share, shorten};
use crate::{Status, args};

/// Profile a kernel: processes, threads, blocked states, calls, interrupts, messages, migrations
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvtrace threads trace.kev
  hvtrace threads --vm io-sock --by thread trace.kev     # one process, and all it talks to")]
pub struct Args {
    /// Who counts as one sender or receiver of messages
    #[arg(long, value_enum, default_value = "process")]
    by: Key,
    #[command(flatten)]
    reading: args::Reading,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Key {
    Process,
    Thread,
}

pub fn run(args: Args) -> Result<Status> {
    let by = if args.by == Key::Thread { By::Thread } else { By::Process };
    args.reading.answer(
        |trace, selector| Ok(profile_threads(trace, &selector, by)),
        |report, _| page(report, args.reading.report),
    )
}

fn page(report: &Report, limits: args::Report) -> Page {
    Sheet { report, limits, time: Time::at(report.hz), page: Page::default() }.fill()
}

struct Sheet<'a> {
    report: &'a Report,
    limits: args::Report,
    time: Time,
    page: Page,
}

impl Sheet<'_> {
    fn fill(mut self) -> Page {
        self.headline();
        self.processes();
        self.threads();
        self.waits();
        self.calls();
        self.interrupts();
        self.messages();
        self.migrations();
        self.page.caveats(&self.report.caveats);
        self.page
    }

    /// Adds a table, unless it is empty.
    fn section<const N: usize>(
        &mut self,
        heading: &str,
        titles: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) {
        let mut table = Table::new(titles).top(self.limits.rows(10));
        rows.into_iter().for_each(|row| table.row(row));
        if !table.is_empty() {
            self.page.heading(heading);
            self.page.table(&table);
        }
    }

    fn headline(&mut self) {
        let Report { duration, cpus, processes, threads, .. } = self.report;
        // A guest's CPUs are threads of its host's, and add nothing to the machine.
        let cpus = || cpus.iter().filter(|cpu| cpu.physical && cpu.of_guest.is_none());
        let noun = if processes.len() == 1 { "process" } else { "processes" };
        let mut parts = vec![
            self.time.spelled(*duration),
            counted(cpus().count() as u64, "CPU"),
            format!("{} {noun}", count(processes.len() as u64)),
            counted(threads.len() as u64, "thread"),
        ];
        let capacity = duration.saturating_mul(cpus().count() as u64);
        let idle = cpus().map(|cpu| cpu.time.idle).fold(0, Ticks::saturating_add);
        parts.extend((idle > 0).then(|| format!("{} idle", share(idle, capacity))));
        self.page.styled(Style::Strong, parts.join(", "));
    }

    fn processes(&mut self) {
        let (report, time) = (self.report, self.time);
        let rows = report.processes.iter().map(|row| {
            let name = name_in_guest(row.name.as_deref().unwrap_or("-"), row.guest.as_deref());
            [
                row.pid.to_string(),
                shorten(&name, 28).into(),
                count(row.threads),
                time.duration(row.running),
                share(row.running, report.duration),
                time.duration(row.runnable),
                count(row.calls),
                count(row.sent),
                count(row.received),
            ]
        });
        let titles = [
            ">pid",
            "",
            ">threads",
            ">running",
            ">of a CPU",
            ">ready",
            ">calls",
            ">sent",
            ">received",
        ];
        self.section("Processes, busiest first", titles, rows);
    }

    fn threads(&mut self) {
        let (report, time) = (self.report, self.time);
        let rows = report.threads.iter().map(|row| {
            [
                name(&row.label),
                row.priority.map_or("-".into(), |priority| priority.to_string()),
                time.duration(row.states.running),
                share(row.states.running, report.duration),
                time.duration(row.states.runnable),
                time.duration(row.states.blocked),
                count(row.migrations),
            ]
        });
        let titles =
            ["", ">priority", ">running", ">of a CPU", ">ready", ">blocked", ">migrations"];
        self.section("Threads, busiest first", titles, rows);

        let of_guests = report.threads.iter().filter(|row| row.guest.is_some());
        let rows = of_guests.map(|row| {
            let real = row.states.running.saturating_sub(row.held.stolen);
            [name(&row.label), time.duration(real), time.duration(row.held.stolen)]
        });
        self.section("Running time of guests' threads", ["", ">real", ">stolen by the host"], rows);
    }

    fn waits(&mut self) {
        let (report, time) = (self.report, self.time);
        let rows = report
            .threads
            .iter()
            .flat_map(|thread| thread.waits.iter().map(move |wait| (thread, wait)));
        let rows = rows.map(|(thread, wait)| {
            let [p50, p99, max] = spread(time, &wait.time);
            let total = time.duration(wait.time.total);
            [name(&thread.label), wait.state.clone(), count(wait.time.count), total, p50, p99, max]
        });
        let titles = ["", "state", ">count", ">total", ">p50", ">p99", ">max"];
        self.section("What those threads were blocked in", titles, rows);
    }

    fn calls(&mut self) {
        let (report, time) = (self.report, self.time);
        let rows = report.calls.iter().map(|row| {
            let timed =
                |ticks| if row.latency.count == 0 { "-".into() } else { time.duration(ticks) };
            let [p50, p99, max] = spread(time, &row.latency);
            [
                name(&row.name),
                count(row.count),
                timed(row.on_cpu),
                timed(row.latency.total),
                p50,
                p99,
                max,
            ]
        });
        let titles = ["", ">count", ">on a CPU", ">in all", ">p50", ">p99", ">max"];
        self.section("Calls from entry to exit, costliest first", titles, rows);
    }

    fn interrupts(&mut self) {
        let (report, time) = (self.report, self.time);
        let rows = report.interrupts.iter().map(|row| {
            let [total, p50, p99, max] = [row.total, row.p50, row.p99, row.max]
                .map(|it| it.map_or("-".into(), |it| time.duration(it)));
            let part = row.total.map_or("-".into(), |total| share(total, report.duration));
            [name(&row.label()), count(row.count), total, part, p50, p99, max]
        });
        let titles = ["", ">count", ">total", ">of a CPU", ">p50", ">p99", ">max"];
        self.section("Interrupts, costliest first", titles, rows);
    }

    fn messages(&mut self) {
        let (report, time) = (self.report, self.time);
        let rows = report.messages.iter().map(|row| {
            let ([p50, p99, max], [.., queued]) =
                (spread(time, &row.round_trip), spread(time, &row.queued));
            let [from, to] = [&row.from, &row.to].map(|party| shorten(&party.label, 28).into());
            [from, to, count(row.messages), count(row.notifications), p50, p99, max, queued]
        });
        let titles = ["from", "to", ">messages", ">pulses", ">p50", ">p99", ">max", ">max queued"];
        self.section("Who sends to whom, with round trips, most first", titles, rows);
    }

    fn migrations(&mut self) {
        let report = self.report;
        let mut movers: Vec<_> = report.threads.iter().filter(|row| row.migrations > 0).collect();
        movers.sort_by_key(|row| Reverse(row.migrations));
        let rows = movers.into_iter().map(|row| {
            let cpus: Vec<_> = row.cpus.iter().map(u32::to_string).collect();
            [name(&row.label), count(row.migrations), shorten(&cpus.join(","), 48).into()]
        });
        self.section("Migrations by thread", ["", ">count", "CPUs"], rows);
        let rows = report.migrations.iter();
        let rows = rows.map(|row| [row.from.to_string(), row.to.to_string(), count(row.count)]);
        self.section("Migrations by CPU", [">from", ">to", ">count"], rows);
    }
}

/// A name that leaves a table room for its numbers.
fn name(text: &str) -> String {
    shorten(text, 36).into()
}

/// p50, p99 and max.
fn spread(time: Time, of: &Distribution) -> [String; 3] {
    [of.p50, of.p99, of.max]
        .map(|ticks| if of.count == 0 { "-".into() } else { time.duration(ticks) })
}
