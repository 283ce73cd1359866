//! What an agent allows, and the jobs that it runs.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::job::{Job, lock};
use super::protocol::Token;
use super::{Channel, DEFAULT_TIMEOUT, Directory, Key};
use crate::{Error, Filter, Plan, Provider, Result, Sources};

const MOST_JOBS: usize = 16;
/// A job waits this many timeouts for its client to come back.
const GRACE: u32 = 6;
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
}

impl Default for AgentOptions {
    fn default() -> Self {
        let log = Box::new(|_: &str| {});
        Self { key: None, directory: None, pools: Vec::new(), timeout: DEFAULT_TIMEOUT, log }
    }
}

/// Serves this machine's live sources.
pub struct Agent {
    pub(super) options: AgentOptions,
    jobs: Mutex<Vec<Arc<Job>>>,
    /// Tells sessions to end. It orders nothing.
    is_closing: AtomicBool,
}

impl Agent {
    /// An agent that serves nobody yet.
    pub fn new(options: AgentOptions) -> Self {
        Self { options, jobs: Mutex::default(), is_closing: AtomicBool::new(false) }
    }

    /// Serves `channel` until `stop` says so, or until a channel for one client has had it.
    /// Recordings are then ended and their sources restored.
    pub fn serve(&self, channel: Channel, stop: impl Fn() -> bool) -> Result<()> {
        if self.options.key.is_none() && channel.needs_key() {
            return Err(Error::new("anything but loopback needs a key"));
        }
        std::thread::scope(|scope| {
            let listener = scope.spawn(|| channel.run(self));
            let is_spent = || listener.is_finished() && self.cancel_orphans(Duration::ZERO);
            while !stop() && !is_spent() {
                self.cancel_orphans(self.options.timeout * GRACE);
                std::thread::sleep(TICK);
            }
            // Clients get a moment to take the ends of their traces.
            lock(&self.jobs).iter().for_each(|job| job.state().must_stop = true);
            let start = Instant::now();
            while !self.cancel_orphans(Duration::ZERO) && start.elapsed() < self.options.timeout {
                std::thread::sleep(TICK);
            }
            self.is_closing.store(true, Ordering::Relaxed);
            let result = listener.join().unwrap_or_else(|_| Err(Error::new("the agent panicked")));
            std::mem::take(&mut *lock(&self.jobs)).iter().for_each(|job| job.cancel());
            result
        })
    }

    pub(super) fn is_closing(&self) -> bool {
        self.is_closing.load(Ordering::Relaxed)
    }

    /// Returns whether no job is left.
    fn cancel_orphans(&self, patience: Duration) -> bool {
        let mut jobs = lock(&self.jobs);
        jobs.extract_if(.., |job| job.is_orphan(patience)).for_each(|job| job.cancel());
        jobs.is_empty()
    }

    /// Mapping a file and moving its cursors writes to it, so clients cannot choose just any.
    fn permit(&self, mut sources: Sources) -> Result<Sources> {
        if let Some(pool) = sources.pools.iter().find(|pool| !self.options.pools.contains(pool)) {
            return Err(Error::new(format!("it was not started with `--pool {pool}`")));
        } else if sources.is_empty() {
            sources.pools.clone_from(&self.options.pools);
        }
        Ok(sources)
    }

    fn directory(&self) -> Result<&Directory> {
        let none = || Error::new("it has no directory for files: start it with --dir");
        self.options.directory.as_ref().ok_or_else(none)
    }

    pub(super) fn list(&self, sources: Sources, filter: &Filter) -> Result<Vec<Provider>> {
        self.permit(sources)?.list(filter)
    }

    pub(super) fn record(&self, mut plan: Plan, file: Option<&str>) -> Result<Arc<Job>> {
        plan.sources = self.permit(plan.sources)?;
        plan.check()?;
        let file = file.map(|name| self.directory().map(|it| (it, name))).transpose()?;
        self.start(|| Job::record(&plan, file))
    }

    pub(super) fn fetch(&self, file: &str) -> Result<Arc<Job>> {
        self.start(|| Job::fetch(self.directory()?.read(file)?))
    }

    fn start(&self, start: impl Fn() -> Result<Arc<Job>>) -> Result<Arc<Job>> {
        let attempt = || {
            let mut jobs = lock(&self.jobs);
            if jobs.len() >= MOST_JOBS {
                return Err(Error::InUse(format!("it is already running {MOST_JOBS} recordings")));
            }
            start().inspect(|job| jobs.push(Arc::clone(job)))
        };
        attempt().or_else(|error| {
            if !matches!(error, Error::InUse(_))
                || !lock(&self.jobs).iter().any(|job| job.is_orphan(Duration::ZERO))
            {
                return Err(error);
            }
            // What is in the way may be the recording of a client that is gone.
            self.cancel_orphans(Duration::ZERO);
            attempt()
        })
    }

    pub(super) fn find(&self, token: &Token) -> Result<Arc<Job>> {
        let job = lock(&self.jobs).iter().find(|job| job.token == *token).cloned();
        job.ok_or_else(|| Error::new("it has given the recording up, or has been restarted"))
    }

    pub(super) fn forget(&self, job: &Job) {
        job.cancel();
        lock(&self.jobs).retain(|other| other.token != job.token);
    }
}
