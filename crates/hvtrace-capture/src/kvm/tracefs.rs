//! Finds tracefs, and keeps a private instance in it.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Cannot, Error, Result, Undo};

const PREFIX: &str = "hvtrace-";

/// The top of a mounted tracefs.
pub(super) struct Tracefs(PathBuf);

impl Tracefs {
    pub fn find() -> Result<Self> {
        let mounts = fs::read_to_string("/proc/mounts").cannot("read /proc/mounts")?;
        let mounted = |kind| {
            mounts.lines().find_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
                [_, place, found, ..] if found == kind => Some(PathBuf::from(place)),
                _ => None,
            })
        };
        let root =
            mounted("tracefs").or_else(|| mounted("debugfs").map(|debug| debug.join("tracing")));
        let missing = || {
            Error::new("tracefs is not mounted; run `mount -t tracefs nodev /sys/kernel/tracing`")
        };
        let root = root.ok_or_else(missing)?;
        match root.join("instances").read_dir() {
            Ok(_) => Ok(Self(root)),
            Err(cause) if cause.kind() == ErrorKind::NotFound => Err(missing()),
            Err(cause) => Err(refusal("open", &root, cause)),
        }
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn read(&self, file: &str) -> Result<String> {
        read(&self.0.join(file))
    }

    /// Makes an instance that is switched off, after removing those that killed recorders left.
    /// Returns the names of those too.
    pub fn create_instance(&self) -> Result<(Instance, Vec<String>)> {
        let parent = self.0.join("instances");
        // The kernel refuses to remove an instance with an open file, which tells live from stale.
        // The lock covers the moment in which a new one has none yet.
        let lock = File::open(&parent).map_err(|cause| refusal("open", &parent, cause))?;
        lock.lock().cannot(format_args!("lock {}", parent.display()))?;
        let names = parent
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok());
        let stale = names
            .filter(|name| is_ours(name) && fs::remove_dir(parent.join(name)).is_ok())
            .collect();

        // The name may be taken by a recorder in another container, or by another job of an agent.
        let mut candidates =
            (std::process::id()..).map(|number| parent.join(format!("{PREFIX}{number}")));
        let path = candidates.find(|path| !path.exists()).unwrap_or_default();
        fs::create_dir(&path).map_err(|cause| refusal("create", &path, cause))?;
        let mut instance = Instance::new(path);
        instance.write("tracing_on", "0")?;
        // If this process is killed, closing the file stops the tracing and frees the buffers.
        instance.write("options/disable_on_free", "1")?;
        let keepalive = File::options().write(true).open(instance.path.join("free_buffer"));
        instance.keepalive =
            Some(keepalive.map_err(|cause| refusal("open", &instance.path, cause))?);
        Ok((instance, stale))
    }
}

fn is_ours(name: &str) -> bool {
    name.strip_prefix(PREFIX).is_some_and(|number| number.parse::<u32>().is_ok())
}

/// Buffers, events and a clock of our own. Dropping it removes it.
pub(super) struct Instance {
    path: PathBuf,
    keepalive: Option<File>,
    /// Once it is gone, its name may be another job's. Relaxed: it guards no data.
    is_removed: Arc<AtomicBool>,
    /// After `keepalive`, which has to be closed first.
    _removal: Undo,
}

impl Instance {
    fn new(path: PathBuf) -> Self {
        let is_removed = Arc::<AtomicBool>::default();
        let (own_path, is_done) = (path.clone(), Arc::clone(&is_removed));
        let _removal = Undo::new(move || {
            // At a panic its files are still open. It then stays, switched off, for the next run.
            if !is_done.load(Ordering::Relaxed) && fs::remove_dir(&own_path).is_err() {
                let _ = write(&own_path.join("events/enable"), "0");
            }
        });
        Self { path, keepalive: None, is_removed, _removal }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn write(&self, file: &str, text: &str) -> Result<()> {
        write(&self.path.join(file), text)
    }

    /// No other file of it may be open.
    pub fn remove(mut self) -> Result<()> {
        self.keepalive = None;
        self.is_removed.store(true, Ordering::Relaxed);
        fs::remove_dir(&self.path).map_err(|cause| match cause.kind() {
            ErrorKind::ResourceBusy => Error::new(format!(
                "{} is in use by another program; it is switched off, and the next recording removes it",
                self.path.display()
            )),
            _ => refusal("remove", &self.path, cause),
        })
    }
}

pub(super) fn read(path: &Path) -> Result<String> {
    // Some of these files answer only the first read, so that one must have room for all.
    let (mut bytes, mut piece) = (Vec::new(), [0; 16 << 10]);
    let mut file = File::open(path).map_err(|cause| refusal("open", path, cause))?;
    loop {
        match file.read(&mut piece) {
            Ok(0) => break,
            Ok(length) => bytes.extend_from_slice(&piece[..length]),
            Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
            Err(cause) => return Err(refusal("read", path, cause)),
        }
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub(super) fn write(path: &Path, text: &str) -> Result<()> {
    let written =
        File::options().write(true).open(path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.map_err(|cause| refusal("write to", path, cause))
}

pub(super) fn refusal(action: &str, path: &Path, cause: io::Error) -> Error {
    let advice = match cause.kind() {
        ErrorKind::PermissionDenied if !rustix::process::geteuid().is_root() => {
            "; recording KVM needs root"
        }
        ErrorKind::PermissionDenied => {
            "; see whether /sys/kernel/security/lockdown or a security module forbids tracing"
        }
        ErrorKind::ReadOnlyFilesystem => "; tracefs has to be mounted for writing",
        ErrorKind::OutOfMemory => "; try a smaller --buffer-size",
        _ => "",
    };
    Error::new(format!("cannot {action} {}: {cause}{advice}", path.display()))
}
