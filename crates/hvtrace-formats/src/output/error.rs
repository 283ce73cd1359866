//! Why an output was refused, or could not be written.

use std::io;
use std::path::{Path, PathBuf};

/// A failure to open an output or to put it in place. No older file has been harmed.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("the output is the input {}", input.display())]
    IsInput { input: PathBuf },
    #[error("the older {} would be kept as {}, which is an input", path.display(), input.display())]
    BackupIsInput { path: PathBuf, input: PathBuf },
    #[error("{} is a trace, and what would replace it is not", path.display())]
    IsTrace { path: PathBuf },
    #[error("{} may be a trace, and cannot be read to tell: {cause}", path.display())]
    MayBeTrace { path: PathBuf, cause: crate::Error },
    #[error("this format is a folder, which cannot go to standard output")]
    FolderToStdout,
    #[error("{} exists; name a new or empty folder", path.display())]
    FolderExists { path: PathBuf },
    #[error("the output would replace the current folder; name a new one")]
    IsCurrentFolder,
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
}

impl Error {
    /// Whether [`super::Guard::force`] would lift this refusal.
    pub fn yields_to_force(&self) -> bool {
        matches!(
            self,
            Self::IsInput { .. }
                | Self::BackupIsInput { .. }
                | Self::IsTrace { .. }
                | Self::MayBeTrace { .. }
        )
    }
}

/// For `map_err`: names the action and the file of a failed system call.
pub(super) fn cannot<E: Into<io::Error>>(
    action: &'static str,
    path: &Path,
) -> impl FnOnce(E) -> Error {
    move |cause| Error::Io { action, path: path.into(), cause: cause.into() }
}
