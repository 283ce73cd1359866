//! Recording a command from its first event.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use tempfile::TempDir;

use super::processes::Processes;
use super::{Origin, Pools};
use crate::{Cannot, Plan, Result};

const PREFIX: &str = "hvtrace-record.";
/// How long each new provider waits for the recorder, which usually takes a millisecond.
const AWAIT_MS: &str = "5000";

/// A private directory for the pools of a command and its descendants. It goes with the last clone.
#[derive(Clone)]
pub struct Launch(Arc<(TempDir, File)>);

impl Launch {
    /// Makes the directory, beside other processes' pools.
    pub fn new() -> Result<Self> {
        // A small system may lack shared memory, and its command may be no provider at all.
        let usual = Some(hvtrace::process::directory()).filter(|usual| usual.is_dir());
        let parent = usual.unwrap_or_else(std::env::temp_dir);
        let make = || {
            let private = fs::Permissions::from_mode(0o700);
            let made =
                tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(&parent)?;
            // The lock tells this directory from one whose recorder was killed.
            let held = File::open(made.path())?;
            held.lock().map(|()| Self(Arc::new((made, held))))
        };
        make().cannot(format_args!("make a directory in {}", parent.display()))
    }

    pub(super) fn directory(&self) -> &Path {
        self.0.0.path()
    }

    /// The live source. Start recording it before the command starts.
    pub fn pools(&self) -> Pools {
        Pools(Origin::Processes(Processes::launched(self)))
    }

    /// Makes each provider in `command` put its pool here and wait until it is being recorded.
    pub fn prepare(&self, command: &mut Command, plan: &Plan) {
        command.env("HVTRACE_DIR", self.directory());
        command.env("HVTRACE_KEEP", "1").env("HVTRACE_AWAIT_MS", AWAIT_MS);
        command.envs(plan.policy.as_ref().map(|policy| ("HVTRACE_POLICY", policy)));
        command.envs(plan.producer_buffers.map(|count| ("HVTRACE_CHUNKS", count.to_string())));
    }
}

/// The directories of commands that are or were being recorded.
pub(super) fn directories(parent: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_ours = |entry: &fs::DirEntry| {
        entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.file_type().is_ok_and(|kind| kind.is_dir())
    };
    fs::read_dir(parent).into_iter().flatten().flatten().filter(is_ours).map(|entry| entry.path())
}

/// Removes the empty directories that killed recorders left.
pub(super) fn remove_abandoned(parent: &Path) {
    for directory in directories(parent) {
        if File::open(&directory).is_ok_and(|it| it.try_lock().is_ok()) {
            let _ = fs::remove_dir(directory);
        }
    }
}
