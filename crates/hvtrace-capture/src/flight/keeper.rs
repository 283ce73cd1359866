//! Trims the window, and saves it when that is due.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use super::files::SavedFiles;
use super::notice::{Cause, Notice, Observer, SavedFile};
use super::settings::Flight;
use super::triggers::Finding;
use crate::{Control, FeedGauge, Plan, Report, Result, Window};

/// The least time between two notices that the triggers are behind.
const BEHIND_NOTICE_PERIOD: Duration = Duration::from_secs(60);

pub(super) struct Keeper<'a> {
    window: Window,
    files: SavedFiles,
    observer: &'a mut dyn Observer,
    /// How much is saved on either side of a trigger. Each includes the time for which a
    /// part-filled chunk may wait in the producer.
    before: Duration,
    after: Duration,
    repeats: bool,
    watcher: Option<Watcher>,
    /// How long the recording had run at the last report.
    elapsed: Duration,
    /// When that last grew. It stands still while a link is cut, and so does the window.
    last_progress: Instant,
    /// The save that is waiting for `after` to pass.
    pending: Option<Firing>,
    /// The moment up to which the last save holds the recording.
    saved_until: Option<Instant>,
}

struct Firing {
    at: Instant,
    cause: Cause,
}

/// What is known of the triggers' thread.
struct Watcher {
    findings: mpsc::Receiver<Finding>,
    gauge: FeedGauge,
    judged_until: Instant,
    /// The bytes that it had missed at the last notice of that, and when that was.
    reported_missed: u64,
    reported_at: Option<Instant>,
}

impl Watcher {
    /// The bytes missed so far, if it is time for a notice of them.
    fn newly_missed(&mut self) -> Option<u64> {
        let missed = self.gauge.dropped();
        let is_due = self.reported_at.is_none_or(|at| at.elapsed() > BEHIND_NOTICE_PERIOD);
        if missed == self.reported_missed || !is_due {
            return None;
        }
        self.reported_missed = missed;
        self.reported_at = Some(Instant::now());
        Some(missed)
    }
}

impl<'a> Keeper<'a> {
    pub fn new(
        flight: &Flight,
        plan: &Plan,
        window: Window,
        files: SavedFiles,
        observer: &'a mut dyn Observer,
    ) -> Self {
        Self {
            window,
            files,
            observer,
            before: flight.before() + plan.flush_period(),
            after: flight.after() + plan.flush_period(),
            repeats: flight.repeat,
            watcher: None,
            elapsed: Duration::ZERO,
            last_progress: Instant::now(),
            pending: None,
            saved_until: None,
        }
    }

    /// From now on, the window keeps whatever the triggers have yet to judge.
    pub fn listen_to(&mut self, findings: mpsc::Receiver<Finding>, gauge: FeedGauge) {
        let judged_until = Instant::now();
        self.watcher =
            Some(Watcher { findings, gauge, judged_until, reported_missed: 0, reported_at: None });
    }

    pub fn has_saved(&self) -> bool {
        self.saved_until.is_some()
    }

    pub fn into_files(self) -> Vec<SavedFile> {
        self.files.into_list()
    }

    pub fn tick(&mut self, report: &Report) -> Result<Control> {
        let control = self.observer.tick(report);
        if self.observer.wants_save() {
            self.fire(Instant::now(), Cause::Request);
        }
        self.take_findings();
        if report.elapsed != self.elapsed {
            self.elapsed = report.elapsed;
            self.last_progress = Instant::now();
        }
        self.trim();
        if self.is_save_due() {
            self.save()?;
        }
        let is_done = self.has_saved() && !self.repeats;
        Ok(if is_done && control == Control::Continue { Control::Stop } else { control })
    }

    /// Saves what is still to be saved when the recording is over.
    pub fn conclude(&mut self, has_ended_well: bool) -> Result<()> {
        self.take_findings();
        if !has_ended_well && !self.elapsed.is_zero() {
            // A target that crashes is what the window is kept for.
            self.fire(self.last_progress, Cause::Failure);
        } else if has_ended_well && self.watcher.is_none() && !self.has_saved() {
            self.fire(Instant::now(), Cause::End);
        }
        self.save()
    }

    fn fire(&mut self, at: Instant, cause: Cause) {
        let is_new = self.saved_until.is_none_or(|until| self.repeats && at > until);
        if is_new && self.pending.is_none() {
            self.observer.notice(Notice::Triggered(&cause));
            self.pending = Some(Firing { at, cause });
        }
    }

    fn take_findings(&mut self) {
        let Some(mut watcher) = self.watcher.take() else { return };
        while let Ok(finding) = watcher.findings.try_recv() {
            match finding {
                Finding::JudgedUntil(moment) => watcher.judged_until = moment,
                Finding::Fired { at, description } => self.fire(at, Cause::Trigger(description)),
                Finding::Problem(text) => self.observer.notice(Notice::TriggerProblem(&text)),
            }
        }
        if let Some(missed) = watcher.newly_missed() {
            self.observer.notice(Notice::TriggersAreBehind(missed));
        }
        self.watcher = Some(watcher);
    }

    /// Forgets what no trigger, past or to come, can want.
    fn trim(&mut self) {
        let earliest_trigger = match (&self.pending, &self.watcher) {
            (Some(firing), _) => firing.at,
            (None, Some(watcher)) => watcher.judged_until.min(self.last_progress),
            (None, None) => self.last_progress,
        };
        if let Some(start) = earliest_trigger.checked_sub(self.before) {
            self.window.contents().forget_before(start);
        }
    }

    fn is_save_due(&self) -> bool {
        let Some(firing) = &self.pending else { return false };
        // In a full window, whatever comes after the trigger pushes out its cause.
        let is_full = self.window.contents().has_overflowed_since(self.start_for(firing));
        is_full || firing.at.elapsed() >= self.after
    }

    fn start_for(&self, firing: &Firing) -> Instant {
        firing.at.checked_sub(self.before).unwrap_or(firing.at)
    }

    fn save(&mut self) -> Result<()> {
        let Some(firing) = self.pending.take() else { return Ok(()) };
        let start = self.start_for(&firing);
        let mut contents = self.window.contents().clone();
        self.saved_until = Some(Instant::now());
        contents.forget_before(start);
        if contents.has_overflowed_since(firing.at) {
            self.observer.notice(Notice::WindowMayLackTrigger);
        } else if contents.has_overflowed_since(start) {
            self.observer.notice(Notice::WindowIsShort);
        } else if contents.has_guest_overflowed_since(start) {
            self.observer.notice(Notice::GuestIsShort);
        }
        self.files.save(&contents, firing.cause, self.observer)
    }
}
