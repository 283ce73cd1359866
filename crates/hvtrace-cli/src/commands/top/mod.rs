//! `hvtrace top`.

mod page;
mod screen;

use std::ffi::OsString;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use hvtrace_analysis::live::{Frame, Monitor};
use hvtrace_capture::{Control, FeedGauge, FeedReader, Period, Plan, feed};
use hvtrace_formats::hvt::{Live, LiveConsumer};
use hvtrace_formats::output::Claim;
use hvtrace_model::{Entry, Origin, Trace};

use super::record::steering::{self, Steering};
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
    let mut target = steering::target(&args.remote, &plan, &args.command, true)?;
    let signals = Signals::catch()?;
    let (writer, reader) = feed();
    let gauge = reader.gauge();
    let (sender, frames) = mpsc::channel();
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

    let outcome = std::thread::scope(|scope| {
        let watcher = scope.spawn(|| watch(reader, &gauge, args.every.0, &sender));
        let mut steering = Steering::silent(&signals);
        let mut failure = None;
        let outcome = target.record_bytes(&plan, writer, &Claim::default(), &mut |report| {
            let has_enough = display.tick().unwrap_or_else(|error| {
                failure.get_or_insert(error);
                true
            });
            match steering.tick(report) {
                Control::Continue if has_enough => Control::Stop,
                control => control,
            }
        });
        watcher
            .join()
            .map_err(|_| anyhow!("the watcher panicked"))?
            .context("cannot watch the recording")?;
        failure.map_or(Ok(()), Err)?;
        anyhow::Ok(outcome?)
    })?;
    display.tick()?;
    drop(display.screen.take());
    outcome.report.warnings.iter().for_each(output::warning);
    if gauge.dropped() > 0 {
        output::warning(
            "top fell behind, and shows the time that it missed as unknown: choose fewer --groups",
        );
    }
    Ok(steering::status_of(&outcome))
}
