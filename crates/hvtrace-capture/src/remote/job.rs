//! A recording or a transfer, which outlives the connection that began it.

use std::fs::File;
use std::io::Read;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::Directory;
use super::key::random;
use super::protocol::Token;
use super::spool::{Feed, Spool};
use crate::{Cannot, Error, FileSink, Plan, Recorder, Report, Result, Room};

pub(super) struct Job {
    pub token: Token,
    pub spool: Arc<Spool>,
    /// It writes a file and ends by itself, so it needs no client.
    is_independent: bool,
    state: Mutex<State>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

#[derive(Default)]
pub(super) struct State {
    pub report: Report,
    /// Set once the last byte is in the spool.
    pub outcome: Option<Result<(), String>>,
    pub must_stop: bool,
    /// Counts the sessions that have served it. Only the latest may.
    pub session: u64,
    /// Since when it has had none.
    pub alone_since: Option<Instant>,
}

impl Job {
    /// Starts recording into a file of a directory, or else into the spool.
    pub fn record(plan: &Plan, file: Option<(&Directory, &str)>) -> Result<Arc<Self>> {
        let spool = Spool::new(plan.buffer_bytes());
        let is_independent = file.is_some() && plan.duration.is_some();
        let recorder = match file {
            Some((directory, name)) => directory
                .create(name, |file| Recorder::start(plan, FileSink::new(file, plan.compress)?))?,
            None => {
                let sink = FileSink::new(Feed(Arc::clone(&spool)), plan.compress)?;
                Recorder::start(plan, sink.with_room(spool.clone()))?
            }
        };
        Self::spawn(spool, is_independent, recorder.report(), move |job| {
            recorder.run(|recorder| {
                let (report, mut state) = (recorder.report(), job.state());
                state.report = report;
                state.must_stop
            })
        })
    }

    /// Starts copying `file` into the spool.
    pub fn fetch(mut file: File) -> Result<Arc<Self>> {
        Self::spawn(Spool::new(4 << 20), false, Report::default(), move |job| {
            let mut buffer = vec![0; 256 << 10];
            while let count @ 1.. = file.read(&mut buffer).cannot("read the file on the target")? {
                job.spool.wait_for_room();
                job.spool.push(&buffer[..count]).cannot("send the file")?;
            }
            Ok(Report::default())
        })
    }

    fn spawn(
        spool: Arc<Spool>,
        is_independent: bool,
        report: Report,
        work: impl FnOnce(&Self) -> Result<Report> + Send + 'static,
    ) -> Result<Arc<Self>> {
        let state = Mutex::new(State { report, ..State::default() });
        let thread = Mutex::new(None);
        let job = Arc::new(Self { token: random()?, spool, is_independent, state, thread });
        let worker = Arc::clone(&job);
        let thread = std::thread::Builder::new().name("job".into()).spawn(move || {
            let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(&worker)));
            let result = result.unwrap_or_else(|_| Err(Error::new("the recorder panicked")));
            let mut state = worker.state();
            let outcome = result.map(|report| state.report = report);
            state.outcome = Some(outcome.map_err(|error| error.to_string()));
        });
        *lock(&job.thread) = Some(thread.cannot("start a thread")?);
        Ok(job)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Whether it has waited for its client for `patience`, and has no work of its own.
    pub fn is_orphan(&self, patience: Duration) -> bool {
        let state = self.state();
        state.alone_since.is_some_and(|since| since.elapsed() >= patience)
            && (state.outcome.is_some() || !self.is_independent)
    }

    /// Ends it, and returns when its sources have been restored.
    pub fn cancel(&self) {
        self.state().must_stop = true;
        self.spool.abandon();
        if let Some(thread) = lock(&self.thread).take() {
            let _ = thread.join();
        }
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
