//! The bytes of a trace file, wherever they come from.
//!
//! Reads are positional, so that every track has its own place in the file. Nothing is mapped: a
//! mapped file that shrinks would kill the process.

mod archive;
mod budget;
mod decompress;
#[cfg(any(test, not(feature = "zstd")))]
mod pure_zstd;
mod store;
pub(crate) mod systrace;

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, SeekFrom};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use hvtrace_model::{Diagnostics, Trace};

use crate::{Error, Refusal, Result};
pub(crate) use archive::{Archive, Member};
pub use budget::Budget;
pub(crate) use budget::Cost;
pub(crate) use decompress::zstd_decoder;
use decompress::{Compression, Unpacker};
pub(crate) use store::{Store, is_zero};

/// The size of [`Input::head`].
const HEAD_BYTES: usize = 64 << 10;
/// What [`Input::find`] reads at a time.
const SEARCH_BYTES: usize = 1 << 20;

/// A file's content, after decompression. Clones are cheap, and may be used from any thread.
#[derive(Clone)]
pub struct Input(Arc<Shared>);

struct Shared {
    name: String,
    path: Option<PathBuf>,
    store: Store,
    budget: Budget,
    head: Vec<u8>,
    diagnostics: Diagnostics,
    /// It is only a count, which orders nothing, so every access is relaxed.
    bytes_read: AtomicU64,
}

impl Input {
    /// Opens a file, a named pipe, or standard input for `-`. Compression is undone.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if path == Path::new("-") {
            let name = "standard input";
            if io::stdin().is_terminal() {
                return Err(Error::refused(name, Refusal::Terminal));
            }
            return Self::from_reader(name, io::stdin().lock());
        }
        let name = &path.display().to_string();
        let mut file = File::open(path).map_err(|cause| Error::io(name, cause))?;
        let kind = file.metadata().map_err(|cause| Error::io(name, cause))?.file_type();
        if kind.is_dir() {
            return Err(Error::refused(name, Refusal::Directory));
        }
        if kind.is_char_device() {
            return Err(Error::refused(name, Refusal::Device));
        }
        // Pipes have no length, and the files in /proc and /sys claim to be empty.
        let length = file.seek(SeekFrom::End(0)).unwrap_or(0);
        if length == 0 {
            return Self::from_reader(name, file);
        }
        let budget = Budget::of(length);
        let log = log_for(name);
        let stored = Self::new(name, Some(path), Store::of_file(file, length), budget, log.clone());
        if Compression::of(stored.head()) == Compression::None {
            return Ok(stored);
        }
        let store = Unpacker::within(budget).unpack(name, stored.reader_at(0), &log)?;
        let unpacked = Self::new(name, Some(path), store, budget, log);
        unpacked.0.bytes_read.store(unpacked.len(), Ordering::Relaxed);
        Ok(unpacked)
    }

    /// Reads a stream to its end, into a temporary file if it is large. Compression is undone.
    pub fn from_reader(name: &str, reader: impl Read) -> Result<Self> {
        let log = log_for(name);
        let mut unpacker = Unpacker::for_pipe();
        let store = unpacker.unpack(name, reader, &log)?;
        Ok(Self::new(name, None, store, unpacker.budget(), log))
    }

    /// Exactly these bytes, even if they look compressed.
    pub fn from_bytes(name: &str, bytes: impl Into<Vec<u8>>) -> Self {
        let store = Store::of_bytes(bytes.into());
        let budget = Budget::of(store.len());
        Self::new(name, None, store, budget, log_for(name))
    }

    fn new(
        name: &str,
        path: Option<&Path>,
        store: Store,
        budget: Budget,
        diagnostics: Diagnostics,
    ) -> Self {
        let mut head = vec![0; store.len().min(HEAD_BYTES as u64) as usize];
        let length = store.read_at(0, &mut head, &diagnostics);
        head.truncate(length);
        let path = path.map(Path::to_owned);
        let bytes_read = AtomicU64::new(0);
        Self(Arc::new(Shared {
            name: name.into(),
            path,
            store,
            budget,
            head,
            diagnostics,
            bytes_read,
        }))
    }

    /// What messages call it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Where it is, for a format that keeps other files beside it.
    pub fn path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }

    /// Its length when it was opened.
    pub fn len(&self) -> u64 {
        self.0.store.len()
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How much has been read or unpacked so far. What was read twice counts twice.
    pub fn bytes_read(&self) -> u64 {
        self.0.bytes_read.load(Ordering::Relaxed)
    }

    /// Its first 64 KiB.
    pub fn head(&self) -> &[u8] {
        &self.0.head
    }

    /// Where to report its damage.
    pub fn diagnostics(&self) -> &Diagnostics {
        &self.0.diagnostics
    }

    /// An empty trace that shares this input's diagnostics.
    pub fn new_trace(&self, format: &str) -> Trace {
        let mut trace = Trace::new(format);
        trace.diagnostics = self.diagnostics().clone();
        trace
    }

    /// The error for a file of which nothing can be read.
    pub fn refuse(&self, cause: Refusal) -> Error {
        Error::refused(self.name(), cause)
    }

    /// The error for a file that breaks the rules of its format.
    pub fn invalid(&self, message: impl Into<String>) -> Error {
        self.refuse(Refusal::Malformed(message.into()))
    }

    /// Fills `buffer` from `offset`, and returns how many bytes that took. They are fewer only at
    /// the end, or after a failed read, which is reported here.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> usize {
        let read = self.0.store.read_at(offset, buffer, self.diagnostics());
        self.0.bytes_read.fetch_add(read as u64, Ordering::Relaxed);
        read
    }

    /// Replaces `buffer` with up to `length` bytes from `offset`, and says whether all were there.
    /// It never grows `buffer` past the end of the input.
    pub fn read_into(&self, offset: u64, length: usize, buffer: &mut Vec<u8>) -> bool {
        buffer.resize(self.len().saturating_sub(offset).min(length as u64) as usize, 0);
        let read = self.read_at(offset, buffer);
        buffer.truncate(read);
        read == length
    }

    /// The `N` bytes at `offset`, if all are there.
    pub fn array_at<const N: usize>(&self, offset: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        (self.read_at(offset, &mut bytes) == N).then_some(bytes)
    }

    /// All of it. It fails if that is over `most_mib` MiB.
    pub fn bytes(&self, most_mib: u64) -> Result<Vec<u8>> {
        self.check_whole(most_mib)?;
        let mut bytes = Vec::new();
        bytes
            .try_reserve_exact(self.len() as usize)
            .map_err(|e| Error::io(self.name(), e.into()))?;
        self.read_into(0, self.len() as usize, &mut bytes);
        Ok(bytes)
    }

    /// Refuses a file that is too large to be held in memory.
    pub(crate) fn check_whole(&self, limit_mib: u64) -> Result<()> {
        if self.len() > limit_mib << 20 {
            return Err(self.refuse(Refusal::TooLarge { limit_mib }));
        }
        self.afford(self.len(), Cost::Parsed)
    }

    pub(crate) fn budget(&self) -> Budget {
        self.0.budget
    }

    /// Refuses the file if its budget does not pay for so many bytes.
    pub(crate) fn afford(&self, bytes: u64, cost: Cost) -> Result<()> {
        if bytes > self.budget().bytes(cost) {
            return Err(self.refuse(Refusal::OverBudget(self.budget())));
        }
        Ok(())
    }

    /// `offset`, or a later one if only zeros are known to lie between. A search of a memory dump
    /// need not read those.
    pub(crate) fn skip_zeros(&self, offset: u64) -> u64 {
        self.0.store.skip_zeros(offset)
    }

    /// The offset of the first `needle` from `offset` on. The needle does not start with a zero.
    pub(crate) fn find(&self, needle: &[u8], mut offset: u64) -> Option<u64> {
        let mut window = Vec::new();
        while offset < self.len() {
            self.read_into(offset, SEARCH_BYTES + needle.len(), &mut window);
            if let Some(at) = memchr::memmem::find(&window, needle) {
                return Some(offset + at as u64);
            }
            offset = self.skip_zeros(offset + SEARCH_BYTES as u64);
        }
        None
    }

    /// An unbuffered stream from `offset` on.
    pub fn reader_at(&self, offset: u64) -> InputReader {
        InputReader { input: self.clone(), offset }
    }
}

fn log_for(name: &str) -> Diagnostics {
    Diagnostics::default().for_file(name)
}

/// An [`Input`] as a stream. It never fails: the input reports a failed read, and the stream ends.
#[derive(Clone)]
pub struct InputReader {
    input: Input,
    offset: u64,
}

impl Read for InputReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.input.read_at(self.offset, buffer);
        self.offset += read as u64;
        Ok(read)
    }
}

impl Seek for InputReader {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        let offset = match position {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(step) => self.offset.checked_add_signed(step),
            SeekFrom::End(step) => self.input.len().checked_add_signed(step),
        };
        self.offset = offset.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.offset)
    }
}
