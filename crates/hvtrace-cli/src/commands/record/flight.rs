//! `hvtrace record --flight`: gives the flight recorder its triggers, and puts its notices in words.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use hvtrace_analysis::live::{self, Firing};
use hvtrace_capture::flight::{
    Cause, Findings, Flight, FlightOutcome, FlightRecorder, Notice, Observer, SavedFile, Triggers,
};
use hvtrace_capture::{Control, FeedReader, Report};
use hvtrace_formats::hvt::{Live, LiveConsumer};
use hvtrace_model::{Entry, Origin, Trace};
use serde_json::json;

use super::job::Job;
use super::steering::{Steering, status_of};
use crate::render::{Time, bytes};
use crate::signals::Signals;
use crate::{Status, destination, output};

/// The triggers of `flight` if it has any, or the reason why one makes no sense.
pub fn triggers(flight: &Flight) -> Result<Option<Box<dyn Triggers>>> {
    if flight.triggers.is_empty() {
        return Ok(None);
    }
    let mut parsed = Vec::new();
    for text in &flight.triggers {
        parsed.push(text.parse().map_err(|why| anyhow!("the trigger {text:?}: {why}"))?);
    }
    Ok(Some(Box::new(Conditions(parsed))))
}

pub fn run(job: &Job<'_>, flight: &Flight, triggers: Option<Box<dyn Triggers>>) -> Result<Status> {
    let recorder = FlightRecorder::new(flight, job.plan, job.path, job.guard.clone())?;
    let mut target = job.target()?;
    let signals = Signals::catch()?;
    let mut user = User { steering: job.steering(&signals), has_asked: Arc::default() };
    signal_hook::flag::register(signal_hook::consts::SIGUSR1, Arc::clone(&user.has_asked))
        .context("cannot catch signals")?;
    let outcome = recorder.run(&mut target, triggers, &mut user)?;
    user.steering.finish(&outcome.recording.report);
    if job.args.json {
        output::print_json(&to_json(&outcome))?;
    } else if !outcome.has_fired {
        output::note("no trigger fired, so nothing was saved");
    }
    Ok(status_of(&outcome.recording))
}

fn to_json(outcome: &FlightOutcome) -> serde_json::Value {
    let report = &outcome.recording.report;
    let saved = outcome.saved.iter().map(|SavedFile { path, bytes, cause }| {
        json!({ "path": path.to_string_lossy(), "bytes": bytes, "cause": cause_in_words(cause) })
    });
    json!({
        "providers": report.providers,
        "events": report.events,
        "lost": report.lost,
        "seconds": report.elapsed.as_secs_f64(),
        "saved": saved.collect::<Vec<_>>(),
        "unwatched_bytes": outcome.unwatched_bytes,
    })
}

fn cause_in_words(cause: &Cause) -> &str {
    match cause {
        Cause::Trigger(description) => description,
        Cause::Request => "SIGUSR1",
        Cause::End => "the end of the recording",
        Cause::Failure => "the loss of the recording",
    }
}

struct User<'a> {
    steering: Steering<'a>,
    /// Set by SIGUSR1. Relaxed: it guards no other data.
    has_asked: Arc<AtomicBool>,
}

impl Observer for User<'_> {
    fn tick(&mut self, report: &Report) -> Control {
        self.steering.tick(report)
    }

    fn wants_save(&mut self) -> bool {
        self.has_asked.swap(false, Ordering::Relaxed)
    }

    fn notice(&mut self, notice: Notice<'_>) {
        const RAISE: &str = "raise --max-memory and --max-disk";
        match notice {
            Notice::Triggered(cause) => {
                output::note(format_args!("triggered by {}", cause_in_words(cause)));
            }
            Notice::Saved(file, older) => {
                destination::tell_if_kept(&older);
                let path = file.path.display();
                let size = bytes(file.bytes);
                output::note(format_args!("saved {path} ({size}); try: hvtrace why {path}"));
            }
            Notice::NothingToSave(path) => destination::warn_of_no_event(path),
            Notice::Deleted(path) => {
                output::note(format_args!("deleted {} to stay under --max-disk", path.display()));
            }
            Notice::WindowIsShort => output::warning(format_args!(
                "the window is shorter than --flight and --after: {RAISE}"
            )),
            Notice::GuestIsShort => output::warning(format_args!(
                "a guest's part of the window is shorter than the host's: {RAISE}"
            )),
            Notice::WindowMayLackTrigger => {
                output::warning(format_args!("the window may lack the trigger's moment: {RAISE}"));
            }
            Notice::TriggersAreBehind(missed) => output::warning(format_args!(
                "the watcher fell behind and has not seen {}, so a trigger there is missed; the \
                 window is whole. Record fewer --groups",
                bytes(missed)
            )),
            Notice::TriggerProblem(problem) => output::warning(problem),
        }
    }
}

/// The conditions of `--trigger`. The recorder and the analyses know nothing of each other, and
/// meet here.
struct Conditions(Vec<live::Trigger>);

impl Triggers for Conditions {
    fn watch(&mut self, recording: FeedReader, findings: &mut Findings) -> io::Result<()> {
        let gauge = recording.gauge();
        let mut live = Live::new(recording);
        let mut judge = Judge { triggers: live::TriggersBySystem::new(self.0.clone()), findings };
        loop {
            let goes_on = live.step(|| gauge.position(), &mut judge)?;
            judge.findings.judged_until(live.oldest_waiting().unwrap_or_else(|| gauge.position()));
            if !goes_on || judge.findings.has_settled() {
                for problem in judge.triggers.problems() {
                    judge.findings.problem(problem);
                }
            }
            if !goes_on {
                return Ok(());
            }
        }
    }
}

struct Judge<'a> {
    triggers: live::TriggersBySystem,
    findings: &'a mut Findings,
}

impl LiveConsumer for Judge<'_> {
    fn reshape(&mut self, trace: &Trace) {
        self.triggers.reshape(trace);
    }

    fn take(&mut self, trace: &Trace, origin: &Origin, entry: &Entry<'_>, arrived: Instant) {
        if let Some(firing) = self.triggers.take(trace, origin, entry) {
            self.findings.fired(arrived, || firing_in_words(firing, trace, origin));
        }
    }
}

fn firing_in_words(
    Firing { trigger, time, delay }: Firing,
    trace: &Trace,
    origin: &Origin,
) -> String {
    let what = match &trace.sources()[origin.source].system.name {
        Some(guest) => format!("`{trigger}` in the guest {guest} at tick {time}"),
        None => format!("`{trigger}` at tick {time}"),
    };
    match delay {
        Some((who, ticks)) => format!("{what} ({who}, {})", Time::new(&trace.clock).spelled(ticks)),
        None => what,
    }
}
