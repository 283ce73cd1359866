//! `hvtrace record --flight`: keeps a window in memory, and saves it when something happens.
//!
//! ```text
//! sources ── recorder ──┬── window ───────────────────── saved here, on the main thread
//!                       └── feed ── watcher (decodes) ── firings ──┘
//! ```

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use hvtrace_analysis::live::{Firing, Trigger, Triggers};
use hvtrace_capture::remote::Client;
use hvtrace_capture::{FeedGauge, FeedReader, FileSink, Flight, Report, Window, feed};
use hvtrace_formats::hvt::{Live, LiveConsumer};
use hvtrace_model::{Entry, Origin, Trace};

use super::shelf::Shelf;
use super::{Recording, WATCHED_BYTES};
use crate::render::{Time, bytes};
use crate::{Status, output};

/// Sources report their clock's rate and their first tracks within this time.
const SETTLING: Duration = Duration::from_secs(2);

const DEFAULT_MEMORY_BYTES: u64 = 256 << 20;
const DEFAULT_DISK_BYTES: u64 = 1 << 30;

/// What the watcher tells the main thread.
enum News {
    /// All that was recorded before this has been judged.
    Reached(Instant),
    /// When the entry that did it was recorded, and what to tell the user.
    Fired(Instant, String),
    Problem(String),
}

struct Watcher {
    triggers: Triggers,
    news: mpsc::Sender<News>,
    /// Firings before this are inside a window that will be saved anyway.
    quiet_until: Option<Instant>,
    after: Duration,
}

impl LiveConsumer for Watcher {
    fn reshape(&mut self, trace: &Trace) {
        self.triggers.reshape(trace);
    }

    fn take(&mut self, trace: &Trace, origin: &Origin, entry: &Entry<'_>, arrived: Instant) {
        if let Some(Firing { trigger, time, delay }) = self.triggers.take(trace, origin, entry)
            && self.quiet_until.is_none_or(|until| arrived > until)
        {
            self.quiet_until = Some(arrived + self.after);
            let spelled =
                |(who, ticks)| format!(" ({who}, {})", Time::new(&trace.clock).spelled(ticks));
            let text =
                format!("`{trigger}` at tick {time}{}", delay.map(spelled).unwrap_or_default());
            let _ = self.news.send(News::Fired(arrived, text));
        }
    }
}

impl Watcher {
    fn run(mut self, reader: FeedReader, gauge: &FeedGauge) -> std::io::Result<()> {
        let (mut live, started) = (Live::new(reader), Instant::now());
        let mut told = Vec::new();
        loop {
            let goes_on = live.step(|| gauge.position(), &mut self)?;
            let _ = self
                .news
                .send(News::Reached(live.oldest_waiting().unwrap_or_else(|| gauge.position())));
            for problem in
                self.triggers.problems().filter(|_| !goes_on || started.elapsed() > SETTLING)
            {
                if !told.contains(&problem) {
                    told.push(problem.clone());
                    let _ = self.news.send(News::Problem(problem));
                }
            }
            if !goes_on {
                return Ok(());
            }
        }
    }
}

/// The main thread's side: trims the window, and saves it when that is due.
struct Pilot<'a> {
    args: &'a Flight,
    /// With the time that a part-filled chunk may wait in the producer.
    before: Duration,
    after: Duration,
    window: Window,
    shelf: Shelf,
    news: mpsc::Receiver<News>,
    judged_until: Instant,
    /// How long the recording has run, and when that was learnt. It stands still while a link is cut.
    heard: (Duration, Instant),
    pending: Option<(Instant, String)>,
    /// The moment up to which the last save holds the recording.
    saved_until: Option<Instant>,
    gauge: Arc<FeedGauge>,
    /// The bytes that the watcher had missed when that was last said, and when.
    told_behind: Option<(u64, Instant)>,
}

impl Pilot<'_> {
    fn fire(&mut self, at: Instant, cause: String) {
        if self.pending.is_none()
            && self.saved_until.is_none_or(|until| self.args.repeat && at > until)
        {
            output::note(format_args!("triggered by {cause}"));
            self.pending = Some((at, cause));
        }
    }

    fn listen(&mut self) {
        while let Ok(news) = self.news.try_recv() {
            match news {
                News::Reached(time) => self.judged_until = time,
                News::Fired(at, cause) => self.fire(at, cause),
                News::Problem(text) => output::warning(text),
            }
        }
        let dropped = self.gauge.dropped();
        let is_news =
            |(told, at): (u64, Instant)| dropped > told && at.elapsed() > Duration::from_secs(60);
        if dropped > 0 && self.told_behind.is_none_or(is_news) {
            self.told_behind = Some((dropped, Instant::now()));
            output::warning(format_args!(
                "the watcher fell behind and has not seen {}, so a trigger there is missed; the window is \
                 whole. Record fewer --groups",
                bytes(dropped)
            ));
        }
    }

    /// Returns whether the recording may end.
    fn tick(&mut self, report: &Report) -> Result<bool> {
        self.listen();
        if report.elapsed != self.heard.0 {
            self.heard = (report.elapsed, Instant::now());
        }
        let judged = if self.args.triggers.is_empty() {
            self.heard.1
        } else {
            self.judged_until.min(self.heard.1)
        };
        let oldest_wanted = self.pending.as_ref().map_or(judged, |pending| pending.0);
        if let Some(time) = oldest_wanted.checked_sub(self.before) {
            self.window.recent().forget_before(time);
        }
        // In a full window, whatever comes after the trigger pushes out its cause.
        let is_full = |at: Instant| {
            self.window.recent().is_short_of(at.checked_sub(self.before).unwrap_or(at))
        };
        if self.pending.as_ref().is_some_and(|&(at, _)| at.elapsed() >= self.after || is_full(at)) {
            self.save()?;
        }
        Ok(self.saved_until.is_some() && !self.args.repeat)
    }

    fn save(&mut self) -> Result<()> {
        let Some((at, cause)) = self.pending.take() else { return Ok(()) };
        let (mut recent, start) =
            (self.window.recent().clone(), at.checked_sub(self.before).unwrap_or(at));
        self.saved_until = Some(Instant::now());
        recent.forget_before(start);
        if recent.is_short_of(start) {
            let harm = if recent.is_short_of(at) {
                "may lack the trigger's moment"
            } else {
                "is shorter than --flight and --after"
            };
            output::warning(format_args!("the window {harm}: raise --max-memory and --max-disk"));
        }
        self.shelf.save(&recent, cause)
    }
}

/// The triggers of `flight`, or the reason why one makes no sense.
pub(super) fn triggers(flight: &Flight) -> Result<Vec<Trigger>> {
    let parse = |text: &String| text.parse().map_err(|why| anyhow!("the trigger {text:?}: {why}"));
    flight.triggers.iter().map(parse).collect()
}

/// Records until a window has been saved or, with `--repeat`, until the recording ends.
pub(super) fn run(
    args: &Flight,
    triggers: Vec<Trigger>,
    recording: &Recording<'_>,
    client: Option<Client>,
    path: &Path,
    json: bool,
) -> Result<Status> {
    let (plan, flight) = (recording.plan, args.window.map_or(Duration::ZERO, |flight| flight.0));
    let asked = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(signal_hook::consts::SIGUSR1, Arc::clone(&asked))
        .context("cannot catch signals")?;
    let after = args.after.map_or(flight / 4, |after| after.0);
    let disk = args.max_disk.map_or(DEFAULT_DISK_BYTES, |size| size.0);
    let memory = args.max_memory.map_or(DEFAULT_MEMORY_BYTES, |size| size.0);
    let window = Window::new(memory.min(disk).try_into().unwrap_or(usize::MAX));
    let ((writer, reader, gauge), (sender, news)) = (feed(WATCHED_BYTES), mpsc::channel());
    let mut pilot = Pilot {
        args,
        before: flight + plan.flush_period(),
        after: after + plan.flush_period(),
        window: window.clone(),
        shelf: Shelf::new(path, args.repeat, disk, plan.compress)?,
        news,
        judged_until: Instant::now(),
        heard: (Duration::ZERO, Instant::now()),
        pending: None,
        saved_until: None,
        gauge: Arc::clone(&gauge),
        told_behind: None,
    };
    let mut failure = None;
    let tick = &mut |report: &Report| {
        // Relaxed: the flag guards no other data.
        if asked.swap(false, Ordering::Relaxed) {
            pilot.fire(Instant::now(), "SIGUSR1".into());
        }
        pilot.tick(report).unwrap_or_else(|error| failure.replace(error).is_none())
    };
    let outcome = if triggers.is_empty() {
        recording.run_anywhere(client, window, tick)
    } else {
        let watcher =
            Watcher { triggers: Triggers::new(triggers), news: sender, quiet_until: None, after };
        let watching = std::thread::spawn(move || watcher.run(reader, &gauge));
        let outcome = recording.run_anywhere(
            client,
            (window, FileSink::new(writer, Default::default())?),
            tick,
        );
        let watched = watching.join().map_err(|_| anyhow!("the watcher panicked"))?;
        outcome.and_then(|outcome| watched.context("cannot watch the recording").and(Ok(outcome)))
    };
    failure.map_or(Ok(()), Err)?;
    pilot.listen();
    // A target that crashes is what the window is kept for.
    if outcome.is_err() && !pilot.heard.0.is_zero() {
        pilot.fire(pilot.heard.1, "the loss of the recording".into());
    } else if outcome.is_ok() && args.triggers.is_empty() && pilot.saved_until.is_none() {
        pilot.fire(Instant::now(), "the end of the recording".into());
    }
    pilot.save()?;
    let (report, status) = outcome?;
    report.warnings.iter().for_each(output::warning);
    if json {
        output::print_json(&serde_json::json!({
            "providers": report.providers, "events": report.events, "lost": report.lost,
            "seconds": report.elapsed.as_secs_f64(), "saved": pilot.shelf.saved,
            "unwatched_bytes": pilot.gauge.dropped(),
        }))?;
    } else if pilot.saved_until.is_none() {
        output::note("no trigger fired, so nothing was saved");
    }
    Ok(status)
}
