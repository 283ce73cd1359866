//! Keeps what was worked out from a large trace, so that the next question is answered at once.
//!
//! A cache is private to its user, bounded, and never stale: its key changes with the files, with
//! how they are read, and with this program.

use std::env;
use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use hvtrace_engine::CheckpointsInMemory;
use hvtrace_formats::{boot_log, pool};
use hvtrace_model::{CheckpointStore, Trace};
use tempfile::NamedTempFile;

use crate::files::Files;

/// A smaller trace is read in a moment.
const WORTH_CACHING: u64 = 4 << 20;
/// The latest traces are kept while there are no more than this many, in this many bytes.
const MOST_TRACES: usize = 8;
const MOST_BYTES: u64 = 4 << 30;
/// A file that is still not complete after this long was left by a process that has ended.
const ABANDONED: Duration = Duration::from_secs(600);
/// The most that a copy of one trace may take.
pub(crate) const MOST_BYTES_OF_COPY: u64 = MOST_BYTES / 2;
const PARTIAL: &str = "partial";

/// The place of one trace in a folder that holds nothing else but caches.
#[derive(Clone, Debug)]
pub struct Cache {
    folder: PathBuf,
    key: String,
}

impl Cache {
    /// The place of `files` in the user's cache folder `name`. Make it before they are opened.
    /// `None` if they are small, or one is no plain file.
    pub fn of(files: &Files, name: &str) -> Option<Self> {
        let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
        let root = chosen.or_else(|| Some(env::home_dir()?.join(".cache")))?;

        let mut hasher = DefaultHasher::new();
        let vms: Vec<_> = files.guests.iter().map(|guest| &guest.vm).collect();
        format!("{:?}", (&files.options, &files.offsets, vms)).hash(&mut hasher);
        hash_file(&env::current_exe().ok()?, &mut hasher)?;
        let mut bytes = 0;
        for path in files.paths.iter().chain(files.guests.iter().map(|guest| &guest.path)) {
            bytes += hash_file(path, &mut hasher).filter(|_| path != "-")?;
        }
        let key = format!("{:016x}", hasher.finish());
        (bytes >= WORTH_CACHING).then(|| Self { folder: root.join("hvtrace").join(name), key })
    }

    /// Whether what is worked out from `trace` may be kept. A pool or a boot log may be memory that a
    /// running program writes, and the file's times do not show that.
    pub fn suits(trace: &Trace) -> bool {
        let of_memory = [pool::FORMAT.name, boot_log::FORMAT.name];
        !trace.format.split('+').any(|format| of_memory.contains(&format))
    }

    /// Where its files are.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    fn path(&self, part: &str) -> PathBuf {
        self.folder.join(&self.key).with_extension(part)
    }

    /// A part that was kept.
    pub fn open(&self, part: &str) -> Option<File> {
        let file = File::open(self.path(part)).ok()?;
        // This only decides what is removed first.
        let _ = file.set_modified(SystemTime::now());
        Some(file)
    }

    /// The path of a part that was kept. Like [`Cache::open`], it marks the part as recently used.
    pub(crate) fn path_in_use(&self, part: &str) -> Option<PathBuf> {
        self.open(part).map(|_| self.path(part))
    }

    /// All of a part that was kept.
    pub(crate) fn read(&self, part: &str) -> Option<Vec<u8>> {
        fs::read(self.path_in_use(part)?).ok()
    }

    /// A file that [`Cache::keep`] can make a part of the cache.
    pub fn create(&self) -> io::Result<NamedTempFile> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        self.tidy();
        tempfile::Builder::new()
            .prefix(&self.key)
            .suffix(&format!(".{PARTIAL}"))
            .tempfile_in(&self.folder)
    }

    /// Makes `file` a part.
    pub fn keep(&self, part: &str, file: NamedTempFile) -> io::Result<()> {
        file.persist(self.path(part))?;
        self.tidy();
        Ok(())
    }

    /// Makes `bytes` a part.
    pub fn write(&self, part: &str, bytes: &[u8]) -> io::Result<()> {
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

/// Checkpoints in a cache, or in memory where that cannot be written.
pub(crate) struct CachedCheckpoints {
    cache: Cache,
    part: &'static str,
    unwritten: CheckpointsInMemory,
}

impl CachedCheckpoints {
    pub fn new(cache: Cache, part: &'static str) -> Self {
        Self { cache, part, unwritten: CheckpointsInMemory::default() }
    }
}

impl CheckpointStore for CachedCheckpoints {
    fn write(&self, bytes: Vec<u8>) {
        if self.cache.write(self.part, &bytes).is_err() {
            self.unwritten.write(bytes);
        }
    }

    fn read(&self, offset: u64, length: usize) -> Option<Vec<u8>> {
        if let Some(bytes) = self.unwritten.read(offset, length) {
            return Some(bytes);
        }
        let file = self.cache.open(self.part)?;
        if offset.checked_add(length as u64)? > file.metadata().ok()?.len() {
            return None;
        }
        let mut bytes = vec![0; length];
        file.read_exact_at(&mut bytes, offset).ok()?;
        Some(bytes)
    }
}

/// Hashes what tells a plain file from any other and from its own past, and returns its size.
fn hash_file(path: &Path, hasher: &mut impl Hasher) -> Option<u64> {
    let file = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    (file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec()).hash(hasher);
    Some(file.len())
}
