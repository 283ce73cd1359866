//! Notices when a file of the trace is overwritten. The index would then describe one trace, and
//! every later answer another.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::error::{Error, Result};

/// A file that has grown is compared by this many bytes at each end of what it first held.
const SAMPLE_BYTES: u64 = 64 << 10;

pub struct Files(Vec<WatchedFile>);

struct WatchedFile {
    path: PathBuf,
    /// Held open, as the trace's readers hold it: they are not disturbed if the file is deleted, or
    /// another takes its name.
    file: File,
    length: u64,
    modified: SystemTime,
    checksum: u32,
}

impl Files {
    /// Pipes are left out, since they are read only once. So is a file that cannot be opened:
    /// opening the trace says why.
    pub fn watch(paths: &[PathBuf]) -> Self {
        let plain = paths.iter().filter(|path| fs::metadata(path).is_ok_and(|it| it.is_file()));
        Self(plain.filter_map(|path| WatchedFile::open(path).ok()).collect())
    }

    pub fn check(&self) -> Result<()> {
        match self.0.iter().find(|file| !file.is_intact().unwrap_or(false)) {
            Some(file) => Err(Error::Changed(file.path.clone())),
            None => Ok(()),
        }
    }

    /// The result of `read`, unless a file changed before it or meanwhile.
    pub fn while_unchanged<T>(&self, read: impl FnOnce() -> T) -> Result<T> {
        self.check()?;
        let result = read();
        self.check()?;
        Ok(result)
    }
}

impl WatchedFile {
    fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        Ok(Self {
            path: path.into(),
            length: metadata.len(),
            modified: metadata.modified()?,
            checksum: checksum_of_ends(&file, metadata.len())?,
            file,
        })
    }

    /// A recording that is still being made only grows, which leaves its earlier part as it was.
    fn is_intact(&self) -> io::Result<bool> {
        let now = self.file.metadata()?;
        if now.len() > self.length {
            Ok(checksum_of_ends(&self.file, self.length)? == self.checksum)
        } else {
            Ok(now.len() == self.length && now.modified()? == self.modified)
        }
    }
}

fn checksum_of_ends(file: &File, length: u64) -> io::Result<u32> {
    let size = length.min(SAMPLE_BYTES);
    let mut sample = vec![0; size as usize];
    let mut checksum = crc32fast::Hasher::new();
    for offset in [0, length - size] {
        file.read_exact_at(&mut sample, offset)?;
        checksum.update(&sample);
    }
    Ok(checksum.finalize())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn is_noticed(change: impl FnOnce(&Path)) -> bool {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("trace");
        fs::write(&path, "first").unwrap();
        File::open(&path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        let files = Files::watch(std::slice::from_ref(&path));
        files.while_unchanged(|| change(&path)).is_err()
    }

    #[test]
    fn overwriting_is_noticed_whatever_the_new_length() {
        for text in ["2nd", "other", "the second"] {
            assert!(is_noticed(|path| fs::write(path, text).unwrap()), "{text}");
        }
    }

    #[test]
    fn a_file_may_grow_or_lose_its_name() {
        assert!(!is_noticed(|path| {
            File::options().append(true).open(path).unwrap().write_all(b" and more").unwrap();
        }));
        assert!(!is_noticed(|path| {
            fs::remove_file(path).unwrap();
            fs::write(path, "another").unwrap();
        }));
    }
}
