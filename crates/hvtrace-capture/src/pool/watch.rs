//! Finds the pools of processes as they appear during a recording.

use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use hvtrace::process::PoolFile;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use super::access::{self, PoolAccess};
use super::launch::Launch;
use super::processes::{Processes, shared};
use crate::{Capture, Plan, Result};

/// Each takes one of the recorder's descriptors.
const MOST_UNTRUSTED_POOLS: usize = 64;

pub(super) struct Watch {
    among: Processes,
    /// With its inode, since a name may be used again.
    seen: BTreeSet<(PathBuf, u64)>,
    /// Without it, new pools are found at each flush.
    inotify: Option<OwnedFd>,
    has_news: bool,
}

impl Watch {
    /// It watches before it lists, so that no pool falls between the two.
    pub fn new(among: Processes) -> Self {
        let inotify = watch_directory(&among.directory).ok();
        Self { among, seen: BTreeSet::new(), inotify, has_news: false }
    }

    /// The pools to record from the start.
    pub fn first_pools(
        &mut self,
        plan: &Plan,
        capture: &Capture,
    ) -> Result<Vec<Arc<dyn PoolAccess>>> {
        let (mut pools, mut stale): (Vec<_>, Vec<_>) =
            self.new_files(capture)?.into_iter().partition(PoolFile::is_alive);
        if !plan.wait && !self.is_launch() {
            stale.retain(|pool| self.among.falls_back_on(pool, &pools));
            for pool in &stale {
                let title = access::title(pool);
                capture
                    .warn(format!("{title} is no longer running; what its pool holds was taken"));
            }
            pools.append(&mut stale);
            self.among.require(&pools)?;
        }
        Ok(shared(pools))
    }

    /// Whether the directory is a command's own, so that its producers wait for us.
    pub fn is_launch(&self) -> bool {
        self.among.launch.is_some()
    }

    fn is_untrusted(&self) -> bool {
        self.among.launch.as_ref().is_some_and(Launch::is_untrusted)
    }

    /// Whether a new pool may be recorded.
    pub fn admit(&mut self, pool: &dyn PoolAccess) -> Result<()> {
        match &mut self.among.launch {
            Some(launch) => Ok(launch.admit(pool)?),
            None => Ok(()),
        }
    }

    /// Says that a pool will not be recorded. A command's producer stops waiting when its file goes.
    pub fn turn_away(&self, path: &Path) {
        if self.is_launch() && !self.is_untrusted() {
            let _ = std::fs::remove_file(path);
        }
    }

    /// Sleeps for `limit`, or until a file appears.
    pub fn wait(&mut self, limit: Duration) {
        let Some(inotify) = &self.inotify else { return std::thread::sleep(limit) };
        let mut fds = [PollFd::new(inotify, PollFlags::IN)];
        if poll(&mut fds, Timespec::try_from(limit).ok().as_ref()).is_ok_and(|ready| ready > 0) {
            self.has_news = rustix::io::read(inotify, &mut [0; 4096]).is_ok();
        }
    }

    /// The pools not yet seen. Unless `anyway`, it looks only if a file has appeared.
    pub fn new_pools(
        &mut self,
        anyway: bool,
        capture: &Capture,
    ) -> Result<Vec<Arc<dyn PoolAccess>>> {
        if !std::mem::take(&mut self.has_news) && !anyway {
            return Ok(Vec::new());
        }
        match self.new_files(capture) {
            // Such producers may take their own directory away, or make it unreadable.
            Err(_) if self.is_untrusted() => Ok(Vec::new()),
            found => found.map(shared),
        }
    }

    fn new_files(&mut self, capture: &Capture) -> Result<Vec<PoolFile>> {
        let mut paths = self.new_paths()?;
        if !self.is_launch() {
            return Ok(self.among.open_chosen(&paths));
        }
        let room = MOST_UNTRUSTED_POOLS.saturating_sub(self.seen.len() - paths.len());
        if self.is_untrusted() && paths.len() > room {
            paths.truncate(room);
            let directory = self.among.directory.display();
            capture.warn(format!("only {MOST_UNTRUSTED_POOLS} pools in {directory} are recorded"));
        }
        // Every pool in a directory of our own is meant to be recorded, so each failure is told.
        let mut files = Vec::new();
        for path in paths {
            match access::open_file(&path) {
                Ok(file) => files.push(file),
                Err(cause) => {
                    capture.warn(format!("a pool is not recorded: {}: {cause}", path.display()));
                    self.turn_away(&path);
                }
            }
        }
        Ok(files)
    }

    fn new_paths(&mut self) -> Result<Vec<PathBuf>> {
        let mut present = BTreeSet::new();
        for path in self.among.paths()? {
            if let Ok(metadata) = path.symlink_metadata() {
                present.insert((path, metadata.ino()));
            }
        }
        let new = present.difference(&self.seen).map(|(path, _)| path.clone()).collect();
        self.seen = present;
        Ok(new)
    }
}

fn watch_directory(directory: &Path) -> rustix::io::Result<OwnedFd> {
    let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
    inotify::add_watch(&inotify, directory, WatchFlags::CREATE | WatchFlags::MOVED_TO)?;
    Ok(inotify)
}
