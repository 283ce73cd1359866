//! An output file that appears whole or not at all, and is never one of the inputs.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::leftover::Leftover;
use crate::output::{CANNOT_WRITE, Stdout};

pub enum Destination {
    Stdout(Stdout),
    /// A pipe or a device, which cannot be replaced.
    Special(File, PathBuf),
    /// Written beside the path, and renamed to it at the end. Dropping it removes it.
    Staged(NamedTempFile, PathBuf, Leftover),
}

impl Destination {
    pub fn open(path: &Path, inputs: &[PathBuf], binary: bool) -> Result<Self> {
        let existing = metadata(path, io::stdout().as_fd());
        let identity = |file: &Metadata| file.is_file().then(|| (file.dev(), file.ino()));
        let ours = existing.as_ref().and_then(identity);
        for input in inputs {
            let theirs = metadata(input, io::stdin().as_fd()).as_ref().and_then(identity);
            let name = input.display();
            ensure!(
                ours.is_none() || ours != theirs,
                "the output is the input {name}; name another"
            );
        }
        if path == Path::new("-") {
            let refusal = "this format is binary; name a file with -o, or pipe it";
            ensure!(!(binary && io::stdout().is_terminal()), refusal);
            return Ok(Self::Stdout(Stdout::new().context(CANNOT_WRITE)?));
        }
        Self::create(path, existing).with_context(|| cannot_write(path))
    }

    fn create(path: &Path, existing: Option<Metadata>) -> io::Result<Self> {
        if existing.is_some() {
            // A rename would replace even a file that its owner has protected.
            let file = File::options().write(true).open(path)?;
            if !file.metadata()?.is_file() {
                return Ok(Self::Special(file, path.into()));
            }
        }
        // A link stays a link.
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let permissions = existing.map_or(Permissions::from_mode(0o666), |it| it.permissions());
        let (staged, leftover) =
            stage(&path, permissions, |builder, beside| builder.tempfile_in(beside))?;
        Ok(Self::Staged(staged, path, leftover))
    }

    pub fn writer(&mut self) -> &mut (dyn Write + Send) {
        match self {
            Self::Stdout(out) => out,
            Self::Special(file, _) => file,
            Self::Staged(staged, ..) => staged.as_file_mut(),
        }
    }

    /// The context for an error in writing.
    pub fn failure(&self) -> String {
        match self {
            Self::Stdout(_) => CANNOT_WRITE.into(),
            Self::Special(_, path) | Self::Staged(_, path, _) => cannot_write(path),
        }
    }

    pub fn commit(self) -> io::Result<()> {
        if let Self::Staged(staged, path, _leftover) = self {
            // Some file systems tell of a full disk only now.
            staged.as_file().sync_data()?;
            staged.persist(path)?;
        }
        Ok(())
    }
}

/// Has `create` make a temporary file or folder beside `target`.
pub fn stage<T: AsRef<Path>>(
    target: &Path,
    permissions: Permissions,
    create: impl FnOnce(&tempfile::Builder<'_, '_>, &Path) -> io::Result<T>,
) -> io::Result<(T, Leftover)> {
    let mut builder = tempfile::Builder::new();
    builder.prefix("hvtrace-").suffix(".partial").permissions(permissions);
    let beside = target.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
    fs::metadata(beside)?;
    // Its own error would name the temporary path.
    Leftover::watch(|| create(&builder, beside).map_err(|cause| cause.kind().into()))
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Of the file at `path`, or of `standard` for `-`.
fn metadata(path: &Path, standard: BorrowedFd<'_>) -> Option<Metadata> {
    if path == Path::new("-") {
        File::from(standard.try_clone_to_owned().ok()?).metadata().ok()
    } else {
        fs::metadata(path).ok()
    }
}
