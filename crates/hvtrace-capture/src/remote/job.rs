//! A recording or a transfer, which outlives the connection that began it.

use std::fs::File;
use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use hvtrace_formats::output::Destination;

use super::key::random;
use super::outbox::{Outbox, OutboxWriter};
use super::protocol::Token;
use crate::{Cannot, Error, FileSink, Plan, Recorder, Report, Result, Room};

const FETCH_OUTBOX_BYTES: usize = 4 << 20;
const FETCH_READ_BYTES: usize = 256 << 10;

pub(super) struct Job {
    pub token: Token,
    pub outbox: Arc<Outbox>,
    /// It writes a file and ends by itself, so it needs no client.
    is_independent: bool,
    state: Mutex<State>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

#[derive(Default)]
struct State {
    report: Report,
    /// Set once the last byte is in the outbox.
    outcome: Option<Result<(), String>>,
    must_stop: bool,
    /// Only the latest of the sessions that have served it may go on doing so.
    latest_turn: Turn,
    /// Since when it has had no session.
    alone_since: Option<Instant>,
}

/// One session's time with a job.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Turn(u64);

impl Job {
    /// Starts recording into the outbox.
    pub fn stream(plan: &Plan) -> Result<Arc<Self>> {
        let outbox = Outbox::new(plan.buffer_bytes());
        let sink = FileSink::new(OutboxWriter(Arc::clone(&outbox)), plan.compress)?;
        let recorder = Recorder::start(plan, sink.with_room(outbox.clone()))?;
        Self::spawn(outbox, false, recorder.report(), |job| job.follow(recorder))
    }

    /// Starts recording into a file. The outbox stays empty.
    pub fn record_to_file(plan: &Plan, destination: Destination) -> Result<Arc<Self>> {
        let (file, claim) = destination.recording()?;
        let sink = FileSink::new(file, plan.compress)?.with_claim(claim);
        let recorder = Recorder::start(plan, sink)?;
        let is_independent = plan.duration.is_some();
        Self::spawn(Outbox::new(0), is_independent, recorder.report(), |job| job.follow(recorder))
    }

    /// Starts copying `file` into the outbox.
    pub fn fetch(mut file: File) -> Result<Arc<Self>> {
        Self::spawn(Outbox::new(FETCH_OUTBOX_BYTES), false, Report::default(), move |job| {
            let mut buffer = vec![0; FETCH_READ_BYTES];
            while let count @ 1.. = file.read(&mut buffer).cannot("read the file on the target")? {
                job.outbox.wait_for_room();
                job.outbox.push(&buffer[..count]).cannot("send the file")?;
            }
            Ok(Report::default())
        })
    }

    fn spawn(
        outbox: Arc<Outbox>,
        is_independent: bool,
        report: Report,
        work: impl FnOnce(&Self) -> Result<Report> + Send + 'static,
    ) -> Result<Arc<Self>> {
        let job = Arc::new(Self {
            token: random().cannot("get random bytes")?,
            outbox,
            is_independent,
            state: Mutex::new(State { report, ..State::default() }),
            thread: Mutex::new(None),
        });
        let worker = Arc::clone(&job);
        let thread = std::thread::Builder::new().name("hvtrace-job".into()).spawn(move || {
            let result = catch_unwind(AssertUnwindSafe(|| work(&worker)));
            worker.conclude(result.unwrap_or(Err(Error::Panicked("the recorder"))));
        });
        *lock(&job.thread) = Some(thread.cannot("start a thread")?);
        Ok(job)
    }

    fn follow(&self, recorder: Recorder) -> Result<Report> {
        recorder.run(|recorder| {
            let report = recorder.report();
            let mut state = lock(&self.state);
            state.report = report;
            state.must_stop
        })
    }

    fn conclude(&self, result: Result<Report>) {
        let mut state = lock(&self.state);
        match result {
            Ok(report) => {
                state.report = report;
                state.outcome = Some(Ok(()));
            }
            Err(error) => state.outcome = Some(Err(error.to_string())),
        }
    }

    pub fn report(&self) -> Report {
        lock(&self.state).report.clone()
    }

    /// How it ended, once its last byte is in the outbox.
    pub fn outcome(&self) -> Option<Result<(), String>> {
        lock(&self.state).outcome.clone()
    }

    /// Gives it to a new session. An earlier one, whose link may be dead, has to let go.
    pub fn begin_turn(&self) -> Turn {
        let mut state = lock(&self.state);
        state.latest_turn.0 += 1;
        state.alone_since = None;
        state.latest_turn
    }

    pub fn is_latest(&self, turn: Turn) -> bool {
        lock(&self.state).latest_turn == turn
    }

    /// Says that the session of `turn` has lost its client.
    pub fn end_turn(&self, turn: Turn) {
        let mut state = lock(&self.state);
        if state.latest_turn == turn {
            state.alone_since = Some(Instant::now());
        }
    }

    /// Whether it has waited for its client for `patience`, and has no work of its own.
    pub fn is_orphan(&self, patience: Duration) -> bool {
        let state = lock(&self.state);
        state.alone_since.is_some_and(|since| since.elapsed() >= patience)
            && (state.outcome.is_some() || !self.is_independent)
    }

    /// Stops the recording. What was recorded can still be taken.
    pub fn stop(&self) {
        lock(&self.state).must_stop = true;
    }

    /// Ends it, and returns when its sources have been restored.
    pub fn cancel(&self) {
        self.stop();
        self.outbox.abandon();
        if let Some(thread) = lock(&self.thread).take() {
            let _ = thread.join();
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
