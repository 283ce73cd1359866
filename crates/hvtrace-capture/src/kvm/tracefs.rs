//! Finds tracefs, and reads and writes its files.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use super::error::KernelError;
use super::proc;
use crate::{Error, Result};

/// The top of the mounted tracefs.
pub(super) fn find() -> Result<PathBuf> {
    let mounts = proc::mounts();
    let own_mount = mounts.iter().find(|mount| mount.fs_type == "tracefs");
    let debugfs = mounts.iter().find(|mount| mount.fs_type == "debugfs");
    let root = match (own_mount, debugfs) {
        (Some(tracefs), _) => tracefs.mount_point.clone(),
        (None, Some(debugfs)) => debugfs.mount_point.join("tracing"),
        (None, None) => return Err(KernelError::NotMounted.into()),
    };
    match root.join("instances").read_dir() {
        Ok(_) => Ok(root),
        Err(cause) if cause.kind() == ErrorKind::NotFound => Err(KernelError::NotMounted.into()),
        Err(cause) => Err(refusal("open", &root, cause)),
    }
}

pub(super) fn read(path: &Path) -> Result<String> {
    let mut file = File::open(path).map_err(|cause| refusal("open", path, cause))?;
    let mut bytes = Vec::new();
    // Some of these files answer only the first read, so that one must have room for all.
    let mut piece = [0; 16 << 10];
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

/// Writes a setting or a command. The file is never truncated: for `kprobe_events`, that would
/// delete every user's probes.
pub(super) fn write(path: &Path, text: &str) -> Result<()> {
    let file = File::options().write(true).open(path);
    let written = file.and_then(|mut file| file.write_all(text.as_bytes()));
    written.map_err(|cause| refusal("write to", path, cause))
}

/// Switches on the event in `directory`, for the occurrences that pass `filter`.
pub(super) fn enable(directory: &Path, filter: Option<&str>) -> Result<()> {
    if let Some(filter) = filter {
        // A kernel whose event lacks a field refuses the filter. It then logs every occurrence.
        let _ = write(&directory.join("filter"), filter);
    }
    write(&directory.join("enable"), "1")
}

pub(super) fn refusal(action: &str, path: &Path, cause: io::Error) -> Error {
    KernelError::Refused { action: action.into(), path: path.into(), cause }.into()
}
