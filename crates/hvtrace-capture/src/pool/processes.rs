//! Choosing among the pools of processes.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hvtrace::process::{self, PoolFile};
use hvtrace_model::glob_matches;

use super::access::{self, PoolAccess};
use super::error::PoolError;
use super::launch::{self, Launch};
use crate::{Cannot, Provider, Result};

/// A choice among the pools of a directory.
#[derive(Clone)]
pub(super) struct Processes {
    pub directory: PathBuf,
    /// Names, patterns and pids. If there are none, every pool is chosen.
    terms: Vec<String>,
    /// The directory is a command's own.
    pub launch: Option<Launch>,
}

impl Processes {
    pub fn named(terms: &[String]) -> Self {
        Self { directory: process::directory(), terms: terms.to_vec(), launch: None }
    }

    pub fn launched(launch: &Launch) -> Self {
        Self { directory: launch.directory().into(), terms: vec![], launch: Some(launch.clone()) }
    }

    /// The pools in the directory itself, chosen or not.
    pub fn paths(&self) -> Result<Vec<PathBuf>> {
        match process::list(&self.directory) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            listed => listed.cannot("list pools"),
        }
    }

    /// Those of commands under `record` too, which only their own recorder drains.
    fn all_paths(&self) -> Result<Vec<PathBuf>> {
        let mut paths = self.paths()?;
        for directory in launch::directories(&self.directory) {
            paths.extend(process::list(directory).unwrap_or_default());
        }
        Ok(paths)
    }

    fn chooses(&self, name: &str, pid: u32) -> bool {
        self.terms.is_empty() || self.terms.iter().any(|term| term_fits(term, name, pid))
    }

    /// Those of `paths` that can be opened and are chosen.
    pub fn open_chosen(&self, paths: &[PathBuf]) -> Vec<PoolFile> {
        let pools = paths.iter().filter_map(|path| access::open_file(path).ok());
        let chosen = pools.filter(|pool| {
            let header = *pool.reader().header();
            self.chooses(header.provider.as_str(), header.pid)
        });
        chosen.collect()
    }

    pub fn list(&self) -> Result<Vec<Provider>> {
        let mut providers = Vec::new();
        for path in self.all_paths()? {
            providers.extend(match access::open_file(&path) {
                Ok(pool) => Some(access::describe(&pool)),
                Err(error) => describe_unreadable(&path, &error),
            });
        }
        providers.retain(|provider| self.chooses(&provider.name, provider.pid.unwrap_or(0)));
        Ok(providers)
    }

    /// The pools of living producers. Each term must name one.
    pub fn running(&self) -> Result<Vec<Arc<dyn PoolAccess>>> {
        let mut pools = self.open_chosen(&self.all_paths()?);
        pools.retain(PoolFile::is_alive);
        self.require(&pools)?;
        Ok(shared(pools))
    }

    /// Whether the pool of a dead producer is wanted: only where no `living` one answers.
    pub fn falls_back_on(&self, stale: &PoolFile, living: &[PoolFile]) -> bool {
        living.is_empty() || self.unmet_terms(living).any(|term| names_pool(term, stale))
    }

    /// Refuses `pools` if they are none, or lack one that a term names.
    pub fn require(&self, pools: &[PoolFile]) -> Result<(), PoolError> {
        let directory = self.directory.clone();
        match self.unmet_terms(pools).next() {
            Some(term) => Err(PoolError::NoSuchProvider { term: term.clone(), directory }),
            None if pools.is_empty() => Err(PoolError::NoProvider { directory }),
            None => Ok(()),
        }
    }

    fn unmet_terms(&self, pools: &[PoolFile]) -> impl Iterator<Item = &String> {
        self.terms.iter().filter(|term| !pools.iter().any(|pool| names_pool(term, pool)))
    }
}

pub(super) fn shared(files: Vec<PoolFile>) -> Vec<Arc<dyn PoolAccess>> {
    files.into_iter().map(|file| Arc::new(file) as _).collect()
}

fn term_fits(term: &str, name: &str, pid: u32) -> bool {
    glob_matches(term, name) || term.parse() == Ok(pid)
}

fn names_pool(term: &str, pool: &PoolFile) -> bool {
    let header = *pool.reader().header();
    term_fits(term, header.provider.as_str(), header.pid)
}

/// What the name of a pool's file says, where its content cannot be read.
fn describe_unreadable(path: &Path, error: &io::Error) -> Option<Provider> {
    let state = match error.kind() {
        io::ErrorKind::NotFound => return None,
        io::ErrorKind::PermissionDenied => "another user's",
        _ => "damaged",
    };
    let (_prefix, stem) = path.file_stem()?.to_str()?.split_once('-')?;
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
    let processes = Processes::named(terms);
    let mut removed = Vec::new();
    for pool in processes.open_chosen(&processes.all_paths()?) {
        if !pool.is_alive() && !pool.has_consumer() {
            removed.push(access::describe(&pool));
            pool.remove().cannot("remove a pool")?;
        }
    }
    launch::remove_abandoned(&processes.directory);
    Ok(removed)
}
