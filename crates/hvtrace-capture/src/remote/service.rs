//! What an agent allows, and the jobs that it runs.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use hvtrace_formats::output::Guard;

use super::directory::Directory;
use super::error::RemoteError;
use super::job::Job;
use super::key::Key;
use super::protocol::{DEFAULT_TIMEOUT, Token};
use crate::{Error, Filter, Plan, Provider, Result, Sources};

const MOST_JOBS: usize = 16;
/// How soon threads notice that they are to end.
pub(super) const TICK: Duration = Duration::from_millis(50);

/// What is fixed when an agent starts.
pub struct AgentOptions {
    /// With a key, sessions are encrypted and only its holders are served.
    pub key: Option<Key>,
    /// Where clients may record to and fetch from. Without one they can only stream.
    pub directory: Option<Directory>,
    /// The pools in files that clients may name.
    pub pools: Vec<String>,
    /// How long a client may be silent.
    pub timeout: Duration,
    /// Takes a line for each recording and each refusal.
    pub log: Box<dyn Fn(&str) + Send + Sync>,
    /// Puts a refusal in words for the client, which gets only those.
    pub explain: fn(&Error) -> String,
}

impl Default for AgentOptions {
    fn default() -> Self {
        Self {
            key: None,
            directory: None,
            pools: Vec::new(),
            timeout: DEFAULT_TIMEOUT,
            log: Box::new(|_| {}),
            explain: Error::to_string,
        }
    }
}

/// What all of an agent's sessions share.
pub(super) struct Service {
    pub options: AgentOptions,
    jobs: Mutex<Vec<Arc<Job>>>,
    /// Tells sessions to end. It orders nothing.
    is_closing: AtomicBool,
}

impl Service {
    pub fn new(options: AgentOptions) -> Self {
        Self { options, jobs: Mutex::default(), is_closing: AtomicBool::new(false) }
    }

    pub fn list(&self, sources: Sources, filter: &Filter) -> Result<Vec<Provider>> {
        self.permit(sources)?.list(filter)
    }

    /// Starts a recording, into a `file` of the directory or else into a stream.
    pub fn record(&self, mut plan: Plan, file: Option<&str>) -> Result<Arc<Job>> {
        plan.sources = self.permit(plan.sources)?;
        plan.check()?;
        let Some(name) = file else { return self.start(|| Job::stream(&plan)) };
        let directory = self.directory()?;
        let guard = Guard::new(&self.options.pools);
        self.start(|| Job::record_to_file(&plan, directory.admit(name, &guard)?))
    }

    pub fn fetch(&self, name: &str) -> Result<Arc<Job>> {
        self.start(|| Job::fetch(self.directory()?.read(name)?))
    }

    pub fn find(&self, token: &Token) -> Result<Arc<Job>> {
        let job = self.jobs().iter().find(|job| job.token == *token).cloned();
        Ok(job.ok_or(RemoteError::UnknownJob)?)
    }

    /// Ends a job whose client is done with it.
    pub fn forget(&self, job: &Job) {
        job.cancel();
        self.jobs().retain(|other| other.token != job.token);
    }

    /// Ends the jobs that have waited for their clients for `patience`. Returns how many.
    pub fn cancel_orphans(&self, patience: Duration) -> usize {
        let mut jobs = self.jobs();
        let before = jobs.len();
        jobs.extract_if(.., |job| job.is_orphan(patience)).for_each(|job| job.cancel());
        before - jobs.len()
    }

    /// Stops the recordings, whose clients can still take what was recorded.
    pub fn stop_all(&self) {
        self.jobs().iter().for_each(|job| job.stop());
    }

    pub fn cancel_all(&self) {
        self.jobs().drain(..).for_each(|job| job.cancel());
    }

    pub fn is_idle(&self) -> bool {
        self.jobs().is_empty()
    }

    pub fn close(&self) {
        self.is_closing.store(true, Ordering::Relaxed);
    }

    pub fn is_closing(&self) -> bool {
        self.is_closing.load(Ordering::Relaxed)
    }

    fn jobs(&self) -> MutexGuard<'_, Vec<Arc<Job>>> {
        self.jobs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Mapping a file and moving its cursors writes to it, so clients cannot choose just any.
    fn permit(&self, mut sources: Sources) -> Result<Sources> {
        // A client could otherwise reach whatever this machine can, and have it run ssh.
        if !sources.guests.is_empty() {
            return Err(RemoteError::NoGuests.into());
        }
        if let Some(pool) = sources.pools.iter().find(|pool| !self.options.pools.contains(pool)) {
            return Err(RemoteError::PoolNotServed(pool.clone()).into());
        }
        // A stream is any path on the target, which no client may choose.
        if let Some(stream) = sources.streams.first() {
            return Err(RemoteError::NoStreams(stream.clone()).into());
        }
        if sources.is_empty() {
            sources.pools.clone_from(&self.options.pools);
        }
        Ok(sources)
    }

    fn directory(&self) -> Result<&Directory> {
        Ok(self.options.directory.as_ref().ok_or(RemoteError::NoDirectory)?)
    }

    fn start(&self, make_job: impl Fn() -> Result<Arc<Job>>) -> Result<Arc<Job>> {
        match self.try_start(&make_job) {
            // What is in the way may be the recording of a client that is gone.
            Err(error) if error.is_in_use() && self.cancel_orphans(Duration::ZERO) > 0 => {
                self.try_start(&make_job)
            }
            outcome => outcome,
        }
    }

    fn try_start(&self, make_job: impl Fn() -> Result<Arc<Job>>) -> Result<Arc<Job>> {
        let mut jobs = self.jobs();
        if jobs.len() >= MOST_JOBS {
            return Err(RemoteError::TooManyJobs(MOST_JOBS).into());
        }
        let job = make_job()?;
        jobs.push(Arc::clone(&job));
        Ok(job)
    }
}
