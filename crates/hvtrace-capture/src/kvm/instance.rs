//! A tracefs instance of our own, with its kprobes, from creation to removal.
//!
//! Three things remove it, each in case the one before cannot: this process, its [`Janitor`], and
//! the next recording. The kernel's own `free_buffer` is not among them, because closing that file
//! waits for a worker on every CPU, and on a real-time host would wait for ever.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::cpus::{self, Cpus};
use super::error::KernelError;
use super::janitor::Janitor;
use super::tracefs::{self, refusal};
use super::{probes, proc, stacks};
use crate::{Cannot, Capture, Result};

/// An instance is called this and a number, and its probes' system has the same number.
const PREFIX: &str = "hvtrace-";

/// How full a buffer is when the kernel calls for it. The rest covers the reader's delay.
pub(super) const WAKE_PERCENT: usize = 40;

/// Buffers, events and a clock of our own. Dropping it removes it.
pub(super) struct Instance {
    tracefs: PathBuf,
    path: PathBuf,
    number: u32,
    /// The kernel refuses to remove an instance with an open file, which tells a live one from a
    /// stale one. `None` once it has been removed, when its name may be another recording's.
    keepalive: Option<File>,
    janitor: Option<Janitor>,
}

impl Instance {
    /// Makes an instance that is switched off, after removing what killed recorders left.
    pub fn create(tracefs: &Path, capture: &Capture) -> Result<Self> {
        let parent = tracefs.join("instances");
        // The lock covers the moment in which a new instance has no open file yet.
        let lock = File::open(&parent).map_err(|cause| refusal("open", &parent, cause))?;
        lock.lock().cannot(format_args!("lock {}", parent.display()))?;
        remove_stale(tracefs, capture);

        // The number may be taken by a recorder in another container, or by another job of an agent.
        let mut number = std::process::id();
        while path_of(tracefs, number).exists() {
            number += 1;
        }
        let path = path_of(tracefs, number);
        fs::create_dir(&path).map_err(|cause| refusal("create", &path, cause))?;
        let keepalive = File::open(path.join("tracing_on")).map_err(|cause| {
            let _ = fs::remove_dir(&path);
            refusal("open", &path, cause)
        })?;
        let mut instance = Self {
            tracefs: tracefs.into(),
            path,
            number,
            keepalive: Some(keepalive),
            janitor: None,
        };
        instance.write("tracing_on", "0")?;
        match Janitor::start(tracefs, &instance.path, &probes::removals(number)) {
            Ok(janitor) => instance.janitor = Some(janitor),
            Err(cause) => capture.warn(format!(
                "cannot start /bin/sh to clean up after a kill: {cause}; if this recorder is \
                 killed, tracing goes on until the next one starts"
            )),
        }
        Ok(instance)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What its name, and that of its probes' system, end in.
    pub fn number(&self) -> u32 {
        self.number
    }

    pub fn read(&self, file: &str) -> Result<String> {
        tracefs::read(&self.path.join(file))
    }

    pub fn write(&self, file: &str, text: &str) -> Result<()> {
        tracefs::write(&self.path.join(file), text)
    }

    /// Sets the clock, and the options that an instance would inherit from the top level.
    pub fn configure(&self, clock: &str) -> Result<()> {
        self.write("trace_clock", clock)?;
        // Only overwriting marks the places of losses.
        self.write("options/overwrite", "1")?;
        let where_present = [
            ("options/stacktrace", "0"),
            ("options/userstacktrace", "0"),
            ("buffer_percent", &WAKE_PERCENT.to_string()),
        ];
        for (file, value) in where_present {
            if self.path.join(file).exists() {
                self.write(file, value)?;
            }
        }
        Ok(())
    }

    /// Sizes the buffers, but for those of `reserved` CPUs: the kernel resizes a buffer on its own
    /// CPU, and waits for that while it holds the lock of all tracing. Returns the CPUs left out.
    ///
    /// This has to come before any event is enabled. Until some buffer has been sized, older
    /// kernels take the first event as their cue to resize the top level's on every CPU.
    pub fn size_buffers(&self, bytes: u64, online: &Cpus, reserved: &Cpus) -> Result<Cpus> {
        let kilobytes = bytes.div_ceil(1024).to_string();
        if reserved.is_disjoint(online) {
            // This gives them that cue. Otherwise they would never resize the top level's, and
            // whoever traces next would get 7 KiB.
            self.write("events/enable", "0")?;
            self.write("buffer_size_kb", &kilobytes)?;
            return Ok(Cpus::new());
        }
        let mut free = online - reserved;
        if free.is_empty() {
            // Where this thread gets to run, a worker does too.
            free.insert(cpus::current());
        }
        for cpu in &free {
            self.write(&format!("per_cpu/cpu{cpu}/buffer_size_kb"), &kilobytes)?;
        }
        Ok(online - &free)
    }

    /// Switches an event on, for the occurrences that pass the kernel's `filter`.
    pub fn enable(&self, system: &str, name: &str, filter: Option<&str>) -> Result<()> {
        tracefs::enable(&self.path.join("events").join(system).join(name), filter)
    }

    /// No other file of it may be open.
    pub fn remove(&mut self) -> Result<()> {
        if self.keepalive.take().is_none() {
            return Ok(());
        }
        // Without the lock, a new recording could take the name while the probes still exist.
        let lock = File::open(self.tracefs.join("instances"));
        let _lock = lock.and_then(|file| file.lock().map(|()| file));
        let removed = fs::remove_dir(&self.path);
        if removed.is_err() {
            switch_off(&self.path);
        }
        probes::remove(&self.tracefs, self.number);
        self.janitor = None;
        match removed {
            Ok(()) => Ok(()),
            // A recording that started just now has taken it for stale.
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
            Err(cause) if cause.kind() == ErrorKind::ResourceBusy => {
                Err(KernelError::InstanceInUse(self.path.clone()).into())
            }
            Err(cause) => Err(refusal("remove", &self.path, cause)),
        }
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        let _ = self.remove();
    }
}

/// The size of one CPU's buffer in the instance at `path`.
pub(super) fn buffer_bytes(path: &Path, cpu: u32) -> Result<u64> {
    let file = path.join(format!("per_cpu/cpu{cpu}/buffer_size_kb"));
    let text = tracefs::read(&file)?;
    // A remark may follow the number.
    let kilobytes = text.split_whitespace().next().and_then(|word| word.parse::<u64>().ok());
    let kilobytes = kilobytes.ok_or_else(|| KernelError::NoSize(file.to_path_buf()));
    Ok(kilobytes? << 10)
}

fn path_of(tracefs: &Path, number: u32) -> PathBuf {
    tracefs.join(format!("instances/{PREFIX}{number}"))
}

/// Makes an instance that cannot be removed cost nothing, and let go of its probes.
fn switch_off(path: &Path) {
    let _ = tracefs::write(&path.join("tracing_on"), "0");
    let _ = tracefs::write(&path.join("events/enable"), "0");
    let _ = tracefs::write(&path.join(stacks::TRIGGER_FILE), stacks::TRIGGER_REMOVAL);
}

/// Removes the instances that no recorder holds, and the probes that have no instance.
fn remove_stale(tracefs: &Path, capture: &Capture) {
    for number in proc::numbered(tracefs.join("instances"), PREFIX) {
        if fs::remove_dir(path_of(tracefs, number)).is_ok() {
            capture.warn(format!(
                "removed the tracefs instance {PREFIX}{number}, which an earlier recorder left"
            ));
        }
    }
    for number in proc::numbered(tracefs.join("events"), probes::SYSTEM_PREFIX) {
        if !path_of(tracefs, number).exists() {
            probes::remove(tracefs, number);
        }
    }
}
