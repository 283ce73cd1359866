//! Finding the pools of processes, now and as they appear.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use hvtrace::process::{self, PoolFile};
use hvtrace::{PoolReader, Settings};
use hvtrace_model::glob_matches;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use super::launch::{self, Launch};
use super::shield::Shield;
use super::{PoolAccess, access};
use crate::{Cannot, Capture, Counter, Error, Plan, Provider, Result, host_counter};

/// Each takes one of the recorder's descriptors.
const MOST_UNTRUSTED_POOLS: usize = 64;

type Pool = Arc<dyn PoolAccess>;

impl PoolAccess for PoolFile {
    fn reader(&self) -> PoolReader<'_> {
        self.reader()
    }

    fn location(&self) -> String {
        self.path().display().to_string()
    }

    fn is_alive(&self) -> bool {
        self.is_alive()
    }

    fn has_consumer(&self) -> bool {
        self.has_consumer()
    }

    fn claim_consumer(&self) -> Result<()> {
        self.claim_consumer().cannot("record")
    }

    fn set_settings(&self, settings: &Settings) -> Result<()> {
        let changed = self.change_settings(|old| *old = *settings);
        changed.map(drop).map_err(|cause| Error::new(cause.to_string()))
    }

    fn counter(&self) -> Option<Counter> {
        host_counter(self.reader().header().clock.as_str())
    }
}

pub(super) fn open(path: &Path) -> io::Result<PoolFile> {
    let _shield = Shield::raise();
    PoolFile::open(path).or_else(|_| PoolFile::open_read_only(path))
}

/// A choice among the pools of a directory.
#[derive(Clone)]
pub(super) struct Processes {
    directory: PathBuf,
    terms: Vec<String>,
    /// The directory is a command's own.
    launch: Option<Launch>,
}

impl Processes {
    pub fn named(terms: &[String]) -> Self {
        Self { directory: process::directory(), terms: terms.to_vec(), launch: None }
    }

    pub fn launched(launch: &Launch) -> Self {
        Self { directory: launch.directory().into(), terms: vec![], launch: Some(launch.clone()) }
    }

    fn paths(&self) -> Result<Vec<PathBuf>> {
        match process::list(&self.directory) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            listed => listed.cannot("list pools"),
        }
    }

    /// Those of commands under `record` too, which only their own recorder drains.
    fn all_paths(&self) -> Result<Vec<PathBuf>> {
        let launched = launch::directories(&self.directory).flat_map(process::list).flatten();
        Ok(self.paths()?.into_iter().chain(launched).collect())
    }

    fn selects(&self, name: &str, pid: u32) -> bool {
        self.terms.is_empty() || self.terms.iter().any(|term| names(term, name, pid))
    }

    fn open_selected(&self, paths: &[PathBuf]) -> Vec<PoolFile> {
        let pools = paths.iter().filter_map(|path| open(path).ok());
        pools.filter(|pool| self.terms.is_empty() || self.terms.iter().any(is(pool))).collect()
    }

    pub fn list(&self) -> Result<Vec<Provider>> {
        let describe = |path: &PathBuf| match open(path) {
            Ok(pool) => Some(access::describe(&pool)),
            Err(error) => unreadable(path, &error),
        };
        let providers = self.all_paths()?.iter().filter_map(describe).collect::<Vec<_>>();
        Ok(providers.into_iter().filter(|it| self.selects(&it.name, it.pid.unwrap_or(0))).collect())
    }

    /// The pools of living producers. Each term must name one.
    pub fn running(&self) -> Result<Vec<Pool>> {
        let mut pools = self.open_selected(&self.all_paths()?);
        pools.retain(PoolFile::is_alive);
        self.require(&pools)?;
        Ok(pools.into_iter().map(|pool| Arc::new(pool) as Pool).collect())
    }

    fn require(&self, pools: &[PoolFile]) -> Result<()> {
        let what = match self.terms.iter().find(|term| !pools.iter().any(|pool| is(pool)(term))) {
            Some(term) => format!("no provider `{term}` is running"),
            None if pools.is_empty() => "no provider is running".into(),
            None => return Ok(()),
        };
        let directory = self.directory.display();
        Err(Error::new(format!(
            "{what} with a pool in {directory} that you may read; `hvtrace list` shows those \
             there are, and `hvtrace record --wait` waits for one"
        )))
    }

    /// The pools to record now, and what finds later ones.
    pub fn watch(&self, plan: &Plan, capture: &Capture) -> Result<(Vec<Pool>, Watch)> {
        // Before the listing, so that no pool falls between the two.
        let changes = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        let flags = WatchFlags::CREATE | WatchFlags::MOVED_TO;
        let changes = changes.filter(|fd| inotify::add_watch(fd, &self.directory, flags).is_ok());
        let mut watch = Watch {
            among: self.clone(),
            seen: BTreeSet::new(),
            changes,
            is_due: false,
            problems: Vec::new(),
        };
        let (mut pools, mut stale): (Vec<_>, Vec<_>) =
            watch.new_files()?.into_iter().partition(PoolFile::is_alive);
        if !plan.wait && self.launch.is_none() {
            // A dead producer's pool is wanted only where no living one answers.
            let is_unmet = |term: &String| !pools.iter().any(|pool| is(pool)(term));
            let unmet: Vec<_> = self.terms.iter().filter(|term| is_unmet(term)).collect();
            stale.retain(|pool| pools.is_empty() || unmet.iter().copied().any(is(pool)));
            for pool in &stale {
                let title = access::title(pool);
                capture
                    .warn(format!("{title} is no longer running; what its pool holds was taken"));
            }
            pools.append(&mut stale);
            self.require(&pools)?;
        }
        Ok((pools.into_iter().map(|pool| Arc::new(pool) as Pool).collect(), watch))
    }
}

fn names(term: &str, name: &str, pid: u32) -> bool {
    glob_matches(term, name) || term.parse() == Ok(pid)
}

/// Tests whether a term names `pool`.
fn is(pool: &PoolFile) -> impl Fn(&String) -> bool + use<> {
    let header = *pool.reader().header();
    move |term| names(term, header.provider.as_str(), header.pid)
}

/// What the name of a pool's file says, where its content cannot be read.
fn unreadable(path: &Path, error: &io::Error) -> Option<Provider> {
    let state = match error.kind() {
        io::ErrorKind::NotFound => return None,
        io::ErrorKind::PermissionDenied => "another user's",
        _ => "damaged",
    };
    let stem = path.file_stem()?.to_str()?.split_once('-')?.1;
    let (name, pid) = stem.rsplit_once('.').unwrap_or((stem, ""));
    Some(Provider {
        name: name.into(),
        kind: "pool".into(),
        state: state.into(),
        pid: pid.parse().ok(),
        location: path.display().to_string(),
        ..Provider::default()
    })
}

/// Removes the pools of dead producers that `terms` name, or all of them. Returns what they were.
pub fn remove_stale(terms: &[String]) -> Result<Vec<Provider>> {
    let (processes, mut removed) = (Processes::named(terms), Vec::new());
    for pool in processes.open_selected(&processes.all_paths()?) {
        if !pool.is_alive() && !pool.has_consumer() {
            removed.push(access::describe(&pool));
            pool.remove().cannot("remove a pool")?;
        }
    }
    launch::remove_abandoned(&processes.directory);
    Ok(removed)
}

/// Finds the pools that appear during a recording.
pub(super) struct Watch {
    among: Processes,
    /// With its inode, since a name may be used again.
    seen: BTreeSet<(PathBuf, u64)>,
    /// Without it, new pools are found at each flush.
    changes: Option<OwnedFd>,
    is_due: bool,
    /// Why some files that appeared are not recorded. Take them.
    pub problems: Vec<String>,
}

impl Watch {
    pub fn is_launch(&self) -> bool {
        self.among.launch.is_some()
    }

    /// Whether a new pool may be recorded.
    pub fn admit(&mut self, pool: &dyn PoolAccess) -> Result<()> {
        self.among.launch.as_mut().map_or(Ok(()), |launch| launch.admit(pool))
    }

    /// Sleeps for `limit`, or until a file appears.
    pub fn wait(&mut self, limit: Duration) {
        let Some(changes) = &self.changes else { return std::thread::sleep(limit) };
        let mut fds = [PollFd::new(changes, PollFlags::IN)];
        if poll(&mut fds, Timespec::try_from(limit).ok().as_ref()).is_ok_and(|ready| ready > 0) {
            self.is_due = rustix::io::read(changes, &mut [0; 4096]).is_ok();
        }
    }

    /// The pools not yet seen. Unless `anyway`, it looks only if a file has appeared.
    pub fn new_pools(&mut self, anyway: bool) -> Result<Vec<Pool>> {
        let is_due = std::mem::take(&mut self.is_due) || anyway;
        let files = match is_due.then(|| self.new_files()) {
            // Such producers may take their own directory away, or make it unreadable.
            Some(Err(_)) if self.among.launch.as_ref().is_some_and(Launch::is_untrusted) => vec![],
            found => found.transpose()?.unwrap_or_default(),
        };
        Ok(files.into_iter().map(|pool| Arc::new(pool) as Pool).collect())
    }

    fn new_files(&mut self) -> Result<Vec<PoolFile>> {
        let identify = |path: PathBuf| path.symlink_metadata().ok().map(|it| (path, it.ino()));
        let there: BTreeSet<_> = self.among.paths()?.into_iter().filter_map(identify).collect();
        let mut new: Vec<_> = there.difference(&self.seen).map(|(path, _)| path.clone()).collect();
        self.seen = there;
        let Some(launch) = &self.among.launch else { return Ok(self.among.open_selected(&new)) };
        let room = MOST_UNTRUSTED_POOLS.saturating_sub(self.seen.len() - new.len());
        if launch.is_untrusted() && new.len() > room {
            new.truncate(room);
            let directory = launch.directory().display();
            self.problems
                .push(format!("only {MOST_UNTRUSTED_POOLS} pools in {directory} are recorded"));
        }
        // Every pool in a directory of our own is meant to be recorded.
        let open = |path: &PathBuf| {
            let told = |cause: &io::Error| {
                self.problems.push(format!("a pool is not recorded: {}: {cause}", path.display()))
            };
            open(path).inspect_err(told).ok()
        };
        Ok(new.iter().filter_map(open).collect())
    }
}
