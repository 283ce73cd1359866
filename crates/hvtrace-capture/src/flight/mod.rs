//! The flight recorder: keeps a window in memory, and saves it when something happens.
//!
//! ```text
//! sources ── recorder ──┬── window ─────────────────────── saved on the caller's thread
//!                       └── feed ── Triggers (decode) ── findings ──┘
//! ```
//!
//! Nothing here decodes an event. The caller's [`Triggers`] do, on a thread that may fall behind
//! without holding the recorder up.

mod files;
mod keeper;
mod notice;
mod settings;
mod triggers;

use std::path::Path;
use std::sync::mpsc;

use hvtrace_formats::output::Guard;

pub use notice::{Cause, Notice, Observer, SavedFile};
pub use settings::Flight;
pub use triggers::{Findings, Triggers};

use crate::{
    Cannot, Compression, Control, Error, FileSink, Outcome, Plan, Report, Result, Target, Window,
    feed,
};
use files::SavedFiles;
use keeper::Keeper;

/// A flight recording that is ready to start.
pub struct FlightRecorder {
    flight: Flight,
    plan: Plan,
    files: SavedFiles,
}

/// How a flight recording ended.
#[derive(Clone, Debug)]
pub struct FlightOutcome {
    /// The recording as a whole.
    pub recording: Outcome,
    /// Whether anything called for a save.
    pub has_fired: bool,
    /// The saved files that were not deleted again, oldest first.
    pub saved: Vec<SavedFile>,
    /// How much of the recording the triggers never saw, because they were behind.
    pub unwatched_bytes: u64,
}

impl FlightRecorder {
    /// Fails at once if nothing could be saved at `path`, not days later.
    pub fn new(flight: &Flight, plan: &Plan, path: &Path, guard: Guard) -> Result<Self> {
        let files = SavedFiles::new(path, guard, flight, plan.compress)?;
        Ok(Self { flight: flight.clone(), plan: plan.clone(), files })
    }

    /// Records until a window has been saved or, with [`Flight::repeat`], until the recording
    /// ends. Without `triggers`, the end of the recording saves a window if nothing else has.
    pub fn run(
        self,
        target: &mut Target,
        triggers: Option<Box<dyn Triggers>>,
        observer: &mut dyn Observer,
    ) -> Result<FlightOutcome> {
        let Self { flight, mut plan, files } = self;
        // What a pool held before would be judged, and kept, as if it had just happened.
        plan.from_now |= !matches!(target, Target::Command(_));

        let window = Window::new(flight.memory_bytes());
        let (writer, reader) = feed();
        let gauge = reader.gauge();
        let (sender, receiver) = mpsc::channel();
        let mut keeper = Keeper::new(&flight, &plan, window.clone(), files, observer);
        if triggers.is_some() {
            keeper.listen_to(receiver, gauge.clone());
        }

        let mut failure = None;
        let mut tick = |report: &Report| {
            keeper.tick(report).unwrap_or_else(|error| {
                failure.get_or_insert(error);
                Control::Stop
            })
        };
        let outcome = match triggers {
            None => target.record(&plan, window, &mut tick),
            Some(mut triggers) => {
                let mut findings = Findings::new(sender, flight.after());
                let watched = FileSink::new(writer, Compression::None)?;
                let watcher = std::thread::spawn(move || triggers.watch(reader, &mut findings));
                let outcome = target.record(&plan, (window, watched), &mut tick);
                let watched = watcher.join().map_err(|_| Error::Panicked("the watcher"))?;
                outcome.and_then(|outcome| watched.cannot("watch the recording").map(|()| outcome))
            }
        };
        if let Some(error) = failure {
            return Err(error);
        }
        keeper.conclude(outcome.is_ok())?;
        Ok(FlightOutcome {
            recording: outcome?,
            has_fired: keeper.has_saved(),
            saved: keeper.into_files(),
            unwatched_bytes: gauge.dropped(),
        })
    }
}
