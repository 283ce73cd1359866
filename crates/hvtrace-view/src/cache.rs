//! Keeps the index and the overview of a large trace, so that it opens at once the next time.

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tempfile::NamedTempFile;

/// The latest traces are kept while there are no more than this many, in this many bytes.
const MOST_TRACES: usize = 8;
const MOST_BYTES: u64 = 4 << 30;
/// A file that is still not complete after this long was left by a process that has ended.
const ABANDONED: Duration = Duration::from_secs(600);
const PARTIAL: &str = "partial";

/// The place of one trace in a folder that holds nothing else but caches.
#[derive(Clone, Debug)]
pub struct Cache {
    folder: PathBuf,
    key: String,
}

impl Cache {
    /// For the trace in `files`, read with `settings`. It holds until any of them, or this program,
    /// changes. `None` if one is no plain file, or the folder cannot be made.
    pub fn new(folder: &Path, files: &[PathBuf], settings: &str) -> Option<Self> {
        let mut hasher = DefaultHasher::new();
        settings.hash(&mut hasher);
        for path in files.iter().chain([&std::env::current_exe().ok()?]) {
            let file = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
            (file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec()).hash(&mut hasher);
        }
        DirBuilder::new().recursive(true).mode(0o700).create(folder).ok()?;
        Some(Self { folder: folder.into(), key: format!("{:016x}", hasher.finish()) })
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    fn path(&self, part: &str) -> PathBuf {
        self.folder.join(&self.key).with_extension(part)
    }

    pub(crate) fn open(&self, part: &str) -> Option<File> {
        let file = File::open(self.path(part)).ok()?;
        // This only decides what is removed first.
        let _ = file.set_modified(SystemTime::now());
        Some(file)
    }

    /// A file that [`Cache::keep`] can make a part of the cache.
    pub(crate) fn create(&self) -> io::Result<NamedTempFile> {
        self.tidy();
        tempfile::Builder::new()
            .prefix(&self.key)
            .suffix(&format!(".{PARTIAL}"))
            .tempfile_in(&self.folder)
    }

    pub(crate) fn keep(&self, part: &str, file: NamedTempFile) -> io::Result<()> {
        Ok(file.persist(self.path(part)).map(drop)?)
    }

    pub(crate) fn write(&self, part: &str, bytes: &[u8]) -> io::Result<()> {
        let mut file = self.create()?;
        file.write_all(bytes)?;
        self.keep(part, file)
    }

    /// Removes the traces that were opened longest ago. What cannot be removed stays.
    fn tidy(&self) {
        let is_ours = |name: &str| {
            name.get(..self.key.len()).is_some_and(|key| key.bytes().all(|c| c.is_ascii_hexdigit()))
        };
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let describe = |entry: fs::DirEntry| {
            let (name, file) = (entry.file_name().into_string().ok()?, entry.metadata().ok()?);
            is_ours(&name).then_some((
                file.modified().ok()?.elapsed().unwrap_or_default(),
                name,
                file.len(),
            ))
        };
        let mut files: Vec<_> = entries.filter_map(describe).collect();
        files.sort_unstable();
        let (mut keys, mut bytes) = (vec![self.key.as_str()], 0);
        for (age, name, length) in &files {
            let key = &name[..self.key.len()];
            if !keys.contains(&key) {
                keys.push(key);
            }
            bytes += length;
            let is_recent = keys.iter().take(MOST_TRACES).any(|&kept| kept == key);
            let is_unwanted = match name.ends_with(PARTIAL) {
                true => *age > ABANDONED,
                false => key != self.key && (!is_recent || bytes > MOST_BYTES),
            };
            if is_unwanted {
                let _ = fs::remove_file(self.folder.join(name));
            }
        }
    }
}
