//! A short recording. It is kept in memory, so that a full disk cannot stop it.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::time::Duration;

use hvtrace_capture::{
    Compression, FileSink, Period, Plan, Recorder, Report, Sources, Undo, relay,
};
use hvtrace_session::{Files, Session, Watch};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::thread::{Pid, sched_getaffinity, sched_setaffinity};

use crate::error::Error;

/// A window ends early at this size. What the kernel's buffers hold by then comes on top.
const MOST_BYTES: u64 = 128 << 20;

/// One window of tracing.
pub struct Window {
    file: File,
    report: Report,
}

impl Window {
    /// Records for `length`, or until `watch` is cancelled.
    pub(crate) fn record(sources: Sources, length: Duration, watch: &Watch) -> Result<Self, Error> {
        let file = memory_file().map_err(Error::Memory)?;
        let sink = FileSink::new(file.try_clone().map_err(Error::Memory)?, Compression::None)?;
        let plan = Plan { duration: Some(Period(length)), sources, ..Plan::default() };
        let _affinity = keep_affinity();
        // The plan's own limit on size would drop the last events of some CPUs, and not of others.
        let report = Recorder::start(&plan, sink)?
            .run(|recorder| watch.is_cancelled() || recorder.report().bytes >= MOST_BYTES)?;
        Ok(Self { file, report })
    }

    /// A window that was recorded earlier, as a `.hvt` file.
    pub fn of_file(file: File, report: Report) -> Self {
        Self { file, report }
    }

    pub(crate) fn report(&self) -> &Report {
        &self.report
    }

    pub(crate) fn open(&self) -> Result<Session, Error> {
        Ok(Session::open(&Files::one(path_of(&self.file)))?)
    }

    /// A compressed copy, also in memory.
    pub(crate) fn compress(&self) -> Result<File, Error> {
        let copy = memory_file().map_err(Error::Memory)?;
        let sink = FileSink::new(copy.try_clone().map_err(Error::Memory)?, Compression::Lz4)?;
        let original = File::open(path_of(&self.file)).map_err(Error::Memory)?;
        relay(BufReader::new(original), None, Box::new(sink)).map_err(Error::Memory)?;
        File::open(path_of(&copy)).map_err(Error::Memory)
    }
}

/// The recorder moves the whole process off each CPU that it finds a real-time thread on. Window
/// after window, that would leave the monitor with one CPU.
fn keep_affinity() -> Undo {
    let before = sched_getaffinity(None);
    Undo::new(move || {
        let (Ok(cpus), Ok(threads)) = (before, fs::read_dir("/proc/self/task")) else { return };
        for thread in threads.flatten() {
            if let Some(tid) = thread.file_name().to_str().and_then(|name| name.parse().ok()) {
                // The thread may have ended meanwhile.
                let _ = sched_setaffinity(Pid::from_raw(tid), &cpus);
            }
        }
    })
}

fn memory_file() -> io::Result<File> {
    Ok(memfd_create("hvtrace-window", MemfdFlags::CLOEXEC)?.into())
}

/// Opening this reads the file from its start.
fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
