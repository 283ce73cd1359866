//! The bytes of a trace file, wherever they come from.
//!
//! Reads are positional, so that every track has its own place in the file. Nothing is mapped: a
//! mapped file that shrinks would kill the process.

mod allowance;
mod decompress;
#[cfg(any(test, not(feature = "zstd")))]
mod pure_zstd;
mod store;

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, SeekFrom};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hvtrace_model::{Diagnostics, Trace};

use crate::{Error, Result};
pub(crate) use allowance::Allowance;
use decompress::Compression;
pub(crate) use store::{Store, is_zero};

/// The size of [`Input::head`].
const HEAD_BYTES: usize = 64 << 10;

/// A file's content, after decompression. Clones are cheap, and may be used from any thread.
#[derive(Clone)]
pub struct Input(Arc<Shared>);

struct Shared {
    name: String,
    path: Option<PathBuf>,
    store: Store,
    allowance: Allowance,
    head: Vec<u8>,
    diagnostics: Diagnostics,
}

impl Input {
    /// Opens a file, a named pipe, or standard input for `-`. zstd and gzip are undone.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if path == Path::new("-") {
            let name = "standard input";
            if io::stdin().is_terminal() {
                return Err(Error::invalid(name, "it is a terminal; name a file, or pipe one in"));
            }
            return Self::from_reader(name, io::stdin().lock());
        }
        let name = &path.display().to_string();
        let failed = |cause| Error::io(name, cause);
        let mut file = File::open(path).map_err(failed)?;
        let kind = file.metadata().map_err(failed)?.file_type();
        if kind.is_dir() || kind.is_char_device() {
            let what = if kind.is_dir() { "directory" } else { "device" };
            return Err(Error::invalid(name, format!("it is a {what}; name a trace file")));
        }
        // Pipes have no length, and the files in /proc and /sys claim to be empty.
        let length = file.seek(SeekFrom::End(0)).unwrap_or(0);
        if length == 0 {
            return Self::from_reader(name, file);
        }
        let plain =
            Self::new(name, Some(path), Store::of_file(file, length), length, log_for(name));
        match Compression::of(plain.head()) {
            None => Ok(plain),
            Some(_) => {
                Self::spool(name, Some(path), plain.reader_at(0), length, plain.diagnostics())
            }
        }
    }

    /// Reads a stream to its end, into a temporary file if it is large. zstd and gzip are undone.
    pub fn from_reader(name: &str, reader: impl Read) -> Result<Self> {
        Self::spool(name, None, reader, 0, &log_for(name))
    }

    /// Exactly these bytes, even if they look compressed.
    pub fn from_bytes(name: &str, bytes: impl Into<Vec<u8>>) -> Self {
        let store = Store::of_bytes(bytes.into());
        let stored = store.len();
        Self::new(name, None, store, stored, log_for(name))
    }

    fn spool(
        name: &str,
        path: Option<&Path>,
        reader: impl Read,
        known_length: u64,
        diagnostics: &Diagnostics,
    ) -> Result<Self> {
        let (store, stored) = decompress::read_all(reader, known_length, diagnostics)
            .map_err(|e| Error::io(name, e))?;
        Ok(Self::new(name, path, store, stored, diagnostics.clone()))
    }

    fn new(
        name: &str,
        path: Option<&Path>,
        store: Store,
        stored: u64,
        diagnostics: Diagnostics,
    ) -> Self {
        let mut head = vec![0; store.len().min(HEAD_BYTES as u64) as usize];
        let length = store.read_at(0, &mut head, &diagnostics);
        head.truncate(length);
        let (path, allowance) = (path.map(Path::to_owned), Allowance(stored));
        Self(Arc::new(Shared { name: name.into(), path, store, allowance, head, diagnostics }))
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
    pub fn invalid(&self, message: impl Into<String>) -> Error {
        Error::invalid(self.name(), message)
    }

    /// Fills `buffer` from `offset`, and returns how many bytes that took. They are fewer only at
    /// the end, or after a failed read, which is reported here.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> usize {
        self.0.store.read_at(offset, buffer, self.diagnostics())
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
    pub(crate) fn check_whole(&self, most_mib: u64) -> Result<()> {
        if self.len() > most_mib << 20 {
            Err(self
                .invalid(format!("it is over {most_mib} MiB, the limit for a file of its kind")))
        } else if self.len() > self.allowance().at_once() {
            Err(self.invalid(self.allowance().refusal()))
        } else {
            Ok(())
        }
    }

    pub(crate) fn allowance(&self) -> Allowance {
        self.0.allowance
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
