//! `hvtrace top`.

mod page;
mod screen;

use std::ffi::OsString;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use hvtrace_analysis::live::{Frame, Monitor};
use hvtrace_capture::{FeedGauge, FeedReader, FileSink, Period, Plan, feed};
use hvtrace_formats::hvt::{Live, LiveConsumer};
use hvtrace_model::{Entry, Origin, Trace};

use super::record::{Recording, WATCHED_BYTES};
use crate::args::{RemoteArgs, SourceArgs, SwitchArgs};
use crate::signals::Signals;
use crate::{Status, output};
use page::View;
use screen::Screen;

/// Watch live sources: CPU shares, steal time, exits and latencies
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvtrace top --kvm
  hvtrace top --remote ssh://dom0 --xen --every 2s
  hvtrace top my-vmm --json --duration 10s

Keys: q quits, space pauses, s changes the order. Without a terminal, frames follow one another.")]
pub struct Args {
    /// The length of a frame
    #[arg(long, value_name = "DURATION", default_value = "1s")]
    every: Period,

    /// Stop after this long
    #[arg(short, long, value_name = "DURATION")]
    duration: Option<Period>,

    /// Write each frame as one line of JSON: the keys of `summary`, and `latencies`
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    sources: SourceArgs,
    #[command(flatten)]
    switches: SwitchArgs,
    #[command(flatten)]
    remote: RemoteArgs,

    /// Run this, and watch it and its descendants
    #[arg(last = true, value_name = "COMMAND", help_heading = "Sources")]
    command: Vec<OsString>,
}

struct Framer(Monitor);

impl LiveConsumer for Framer {
    fn reshape(&mut self, trace: &Trace) {
        self.0.reshape(trace);
    }

    fn take(&mut self, trace: &Trace, origin: &Origin, entry: &Entry<'_>, _: Instant) {
        self.0.take(trace, origin, entry);
    }
}

fn watch(
    reader: FeedReader,
    gauge: &FeedGauge,
    every: Duration,
    frames: &mpsc::Sender<Frame>,
) -> std::io::Result<()> {
    let (mut live, mut framer, mut due) =
        (Live::new(reader), Framer(Monitor::default()), Instant::now() + every);
    loop {
        let goes_on = live.step(|| gauge.position(), &mut framer)?;
        if !goes_on || Instant::now() >= due {
            due = Instant::now() + every;
            let frame = framer.0.frame(live.trace()).filter(|frame| frame.summary.duration > 0);
            frame.into_iter().for_each(|frame| _ = frames.send(frame));
        }
        if !goes_on {
            return Ok(());
        }
    }
}

struct Display<'a> {
    json: bool,
    screen: Option<Screen>,
    view: View,
    frames: mpsc::Receiver<Frame>,
    shown: Option<Frame>,
    every: Duration,
    last_news: Instant,
    gauge: &'a FeedGauge,
}

impl Display<'_> {
    /// Shows what is new, and returns whether the user has had enough.
    fn tick(&mut self) -> Result<bool> {
        let mut changed = false;
        self.view.unseen_bytes = self.gauge.dropped();
        for frame in self.frames.try_iter().filter(|_| !self.view.paused).collect::<Vec<_>>() {
            if self.json {
                output::print(serde_json::to_string(&frame)? + "\n")?;
            } else if self.screen.is_none() {
                output::print(page::page(&frame, &self.view, None).text(false) + "\n")?;
            }
            (self.shown, self.last_news, changed) = (Some(frame), Instant::now(), true);
        }
        if !self.view.paused && !self.json && self.last_news.elapsed() > 2 * self.every {
            (self.shown, self.last_news) = (None, Instant::now());
            match &self.screen {
                Some(screen) => screen.say("No events are coming; q quits.")?,
                None => output::print("No events are coming.\n")?,
            }
        }
        let Some(screen) = &self.screen else { return Ok(output::pipe_closed()) };
        let Some(pressed) = screen.keys(&mut self.view)? else { return Ok(true) };
        if let Some(frame) = self.shown.as_ref().filter(|_| changed || pressed) {
            screen.draw(|rows| page::page(frame, &self.view, Some(rows)))?;
        }
        Ok(false)
    }
}

pub fn run(args: Args) -> Result<Status> {
    ensure!(args.every.0 >= Duration::from_millis(20), "--every must be 20ms or more");
    let plan = Plan {
        duration: args.duration,
        flush: Some(Period(Duration::from_millis(100).min(args.every.0 / 2))),
        from_now: args.command.is_empty(),
        sources: args.sources.sources(),
        filter: args.switches.filter(),
        ..Plan::default()
    };
    let client = args.remote.connect(&plan.sources)?;
    ensure!(client.is_none() || args.command.is_empty(), "an agent runs no commands");
    let (signals, (mut writer, reader, gauge), (sender, frames)) =
        (Signals::catch()?, feed(WATCHED_BYTES), mpsc::channel());
    let screen = (!args.json && output::is_smart_terminal(&std::io::stdout()))
        .then(Screen::open)
        .transpose()?;
    let mut display = Display {
        json: args.json,
        screen,
        view: View::default(),
        frames,
        shown: None,
        every: args.every.0,
        last_news: Instant::now(),
        gauge: &gauge,
    };

    let (report, status) = std::thread::scope(|scope| {
        let (gauge, every) = (&gauge, args.every.0);
        let watcher = scope.spawn(move || watch(reader, gauge, every, &sender));
        let mut failure = None;
        let tick =
            &mut |_: &_| display.tick().unwrap_or_else(|error| failure.replace(error).is_none());
        let recording = Recording {
            plan: &plan,
            command: &args.command,
            signals: &signals,
            owns_stdout: true,
            announces: false,
        };
        let outcome = match client {
            Some(mut client) => {
                let report = recording.run_there(&mut client, None, &mut writer, tick);
                drop(writer);
                report.map(|report| (report, Status::Done))
            }
            None => FileSink::new(writer, plan.compress)
                .map_err(Into::into)
                .and_then(|sink| recording.run(sink, tick)),
        };
        watcher
            .join()
            .map_err(|_| anyhow!("the watcher panicked"))?
            .context("cannot watch the recording")?;
        failure.map_or(outcome, Err)
    })?;
    display.tick()?;
    drop(display.screen.take());
    report.warnings.iter().for_each(output::warning);
    if gauge.dropped() > 0 {
        output::warning(
            "top fell behind, and shows the time that it missed as unknown: choose fewer --groups",
        );
    }
    Ok(status)
}
