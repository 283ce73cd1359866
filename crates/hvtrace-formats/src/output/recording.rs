//! A file that is read while it grows, and that earns its name with its first event.

use std::fs::{File, Permissions};
use std::io::{self, IoSlice, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::fs::OFlags;

use super::error::{Error, cannot};
use super::readers::Readers;
use super::slot::{Draft, Older, Slot};
use crate::hvt::{self, Call};

const PRIVATE: u32 = 0o600;

/// Takes the bytes of a recording, without a buffer. Its errors name the file.
pub struct RecordingFile {
    file: File,
    path: PathBuf,
}

impl RecordingFile {
    pub(super) fn new(file: File, path: PathBuf) -> Self {
        Self { file, path }
    }

    /// Writes into an empty file that was made for the purpose, by `mktemp` say. Whoever made it
    /// may hold it open, or may have put it in a directory that we cannot write.
    pub(super) fn in_empty_file(slot: &Slot) -> Option<Self> {
        if slot.entry(&slot.name).ok()??.len() > 0 {
            return None;
        }
        let file = slot.open(&slot.name, OFlags::WRONLY).ok()?;
        // Another recorder's file is empty too, until its first flush.
        file.try_lock().ok()?;
        let metadata = file.metadata().ok()?;
        if !metadata.is_file() || metadata.len() > 0 {
            return None;
        }
        file.set_permissions(Permissions::from_mode(metadata.mode() & PRIVATE)).ok()?;
        Some(Self::new(file, slot.path.clone()))
    }

    pub(super) fn create(slot: Slot) -> Result<(Self, Claim), Error> {
        let path = slot.path.clone();
        let created = match slot.create(&slot.name, PRIVATE) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                slot.create_draft(PRIVATE, Readers::OnlyOwner)
            }
            created => created,
        };
        let draft = created.map_err(cannot("create", &path))?;
        // For `in_empty_file`. Where locks do not work, that fails to get one as well.
        let _ = draft.file.try_lock();
        let file = draft.file.try_clone();
        let claim = Claim::pending(Pending { slot, draft });
        Ok((Self::new(file.map_err(cannot("create", &path))?, path), claim))
    }

    /// The file itself, for a writer that needs more than [`Write`].
    pub fn into_file(self) -> File {
        self.file
    }
}

impl Write for RecordingFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        self.file.write_vectored(pieces).map_err(|error| {
            io::Error::new(error.kind(), format!("{}: {error}", self.path.display()))
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A recording's claim to its name. Clones are handles to one claim.
///
/// If the last is dropped before the recording has an event or has ended in good order, it never
/// started, and its file is removed. The default is the claim of a stream, which needs no name.
#[derive(Clone, Default)]
pub struct Claim(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    pending: Option<Pending>,
    older: Option<Older>,
}

/// A recording without an event so far. Its draft has the final name if that was free.
struct Pending {
    slot: Slot,
    draft: Draft,
}

impl Pending {
    fn has_name(&self) -> bool {
        self.draft.name == self.slot.name
    }
}

impl Claim {
    fn pending(pending: Pending) -> Self {
        Self(Arc::new(Mutex::new(State { pending: Some(pending), older: None })))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Says that an event has been written. The recording takes its name, and an older file
    /// becomes `NAME.old`. If that fails, the recording stays under the name in the error.
    pub fn confirm(&self) -> Result<(), Error> {
        let mut state = self.state();
        let Some(mut pending) = state.pending.take() else { return Ok(()) };
        if !pending.has_name() {
            let draft_path = pending.slot.sibling(&pending.draft.name);
            let older = pending.slot.install_keeping_older(&mut pending.draft);
            state.older = Some(older.map_err(cannot("replace the older file with", &draft_path))?);
        }
        Ok(())
    }

    /// Confirms if the file holds a whole chunk: for a writer that only passes `.hvt` bytes on.
    pub fn confirm_by_content(&self) -> Result<(), Error> {
        let is_due = self.state().pending.as_ref().is_some_and(|it| holds_chunk(&it.draft.file));
        if is_due { self.confirm() } else { Ok(()) }
    }

    /// Says that the recording has ended in good order. If it holds no event, it is kept only
    /// where there is no older file.
    pub fn finish(&self) -> Older {
        let mut state = self.state();
        if let Some(pending) = state.pending.take()
            && !pending.has_name()
        {
            pending.slot.discard(&pending.draft);
            state.older = Some(Older::LeftInPlace);
        }
        state.older.clone().unwrap_or(Older::None)
    }

    /// What has become of an older file so far.
    pub fn older(&self) -> Older {
        self.state().older.clone().unwrap_or(Older::None)
    }
}

impl Drop for State {
    fn drop(&mut self) {
        if let Some(pending) = &self.pending {
            pending.slot.discard(&pending.draft);
        }
    }
}

fn holds_chunk(file: &File) -> bool {
    let mut is_found = false;
    // An error is the way to stop early. Any other means that there is no more to read.
    let _ = hvt::relay(FromStart { file, offset: 0 }, None, |call| {
        is_found = matches!(call, Call::Chunk { .. });
        if is_found { Err(io::ErrorKind::Other.into()) } else { Ok(()) }
    });
    is_found
}

/// Reads a file without moving its writer's position.
struct FromStart<'a> {
    file: &'a File,
    offset: u64,
}

impl Read for FromStart<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}
