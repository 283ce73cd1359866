//! Removes an unfinished output when a signal ends the process, which runs no destructor.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, io, thread};

use anyhow::{Context, Result};
use hvtrace_formats::output;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::signals::is_ignored;

/// `None` until signals are watched. The watcher holds the lock from a signal to the end.
static UNFINISHED: Mutex<Option<Vec<PathBuf>>> = Mutex::new(None);

/// While it lives, a signal removes a file or a folder before it takes its usual course.
#[derive(Default)]
pub struct Leftover(Option<PathBuf>);

impl Leftover {
    /// Watches what `create` makes, from the moment that it exists. Signals wait meanwhile.
    pub fn watch<T>(
        create: impl FnOnce() -> Result<T, output::Error>,
        path_of: impl FnOnce(&T) -> Option<PathBuf>,
    ) -> Result<(T, Self)> {
        let mut unfinished = lock();
        if unfinished.is_none() {
            start_watcher().context("cannot catch signals")?;
        }
        let paths = unfinished.get_or_insert_default();
        let made = create()?;
        let path = path_of(&made);
        paths.extend(path.clone());
        Ok((made, Self(path)))
    }
}

impl Drop for Leftover {
    /// After a signal this never returns, so no error about the vanished path is told.
    fn drop(&mut self) {
        if let Some(paths) = &mut *lock() {
            paths.retain(|path| Some(path) != self.0.as_ref());
        }
    }
}

fn start_watcher() -> io::Result<()> {
    let heeded = [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| !is_ignored(signal));
    let mut signals = Signals::new(heeded)?;
    thread::Builder::new().spawn(move || signals.forever().for_each(tidy_and_end))?;
    Ok(())
}

fn lock() -> MutexGuard<'static, Option<Vec<PathBuf>>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

fn tidy_and_end(signal: i32) {
    let unfinished = lock();
    for path in unfinished.iter().flatten() {
        // Moved aside first: a folder can then gain no file, nor be put in place half removed.
        let doomed = path.with_extension("removed");
        if fs::rename(path, &doomed).is_ok() {
            let _ = fs::remove_file(&doomed).or_else(|_| fs::remove_dir_all(&doomed));
        }
    }
    let _ = signal_hook::low_level::emulate_default_handler(signal);
}
