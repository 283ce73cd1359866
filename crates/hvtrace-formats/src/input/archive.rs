//! The files in a zip or tar archive. They are read as streams: no name in an archive is ever used
//! as a path.

use std::cell::Cell;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

use hvtrace_model::Diagnostics;

use super::decompress::Unpacker;
use super::{Input, InputReader};
use crate::{Error, Result};

/// A report of a whole host has some tens of thousands.
const MOST_MEMBERS: usize = 100_000;
/// `tar` holds a member's long name and attributes in memory, however large they claim to be.
const MOST_TAR_HEADER_BYTES: u64 = 1 << 20;
const MOST_NAME_CHARACTERS: usize = 200;
const TAR_MAGIC_OFFSET: usize = 257;

#[derive(Clone, Copy)]
pub(crate) enum Archive {
    Zip,
    Tar,
}

/// A regular file in an archive, decompressed if it was itself compressed.
pub(crate) struct Member {
    pub name: String,
    pub content: Input,
}

impl Archive {
    pub fn of(input: &Input) -> Option<Self> {
        let head = input.head();
        if head.starts_with(b"PK\x03\x04") || head.starts_with(b"PK\x05\x06") {
            Some(Self::Zip)
        } else if head.get(TAR_MAGIC_OFFSET..)?.starts_with(b"ustar") {
            Some(Self::Tar)
        } else {
            None
        }
    }

    /// Gives each member to `visit`, in the archive's order.
    pub fn for_each_member(self, input: &Input, visit: impl FnMut(Member)) -> Result<()> {
        let unpacker = Unpacker::within(input.budget());
        let mut walk = Walk { archive: input, unpacker, visited: 0, visit };
        match self {
            Self::Zip => walk.zip(),
            Self::Tar => walk.tar(),
        }
    }
}

struct Walk<'a, F> {
    archive: &'a Input,
    unpacker: Unpacker,
    visited: usize,
    visit: F,
}

impl<F: FnMut(Member)> Walk<'_, F> {
    fn zip(&mut self) -> Result<()> {
        let reader = BufReader::new(self.archive.reader_at(0));
        let mut zip = zip::ZipArchive::new(reader).map_err(|cause| {
            self.archive.invalid(format!("this zip archive is cut or damaged: {cause}"))
        })?;
        for index in 0..zip.len() {
            match zip.by_index(index) {
                Ok(file) if file.is_file() => {
                    let name = printable(file.name_raw());
                    self.member(name, file)?;
                }
                Ok(_) => {}
                // It is encrypted, or compressed by a rare method.
                Err(cause) => self.report_unreadable(index, &cause),
            }
        }
        Ok(())
    }

    fn tar(&mut self) -> Result<()> {
        let archive = self.archive;
        let left = Cell::new(0);
        let mut tar = tar::Archive::new(Limited { reader: archive.reader_at(0), left: &left });
        let mut entries =
            tar.entries_with_seek().map_err(|cause| Error::io(archive.name(), cause))?;
        for index in 0.. {
            left.set(MOST_TAR_HEADER_BYTES);
            let entry = match entries.next() {
                Some(Ok(entry)) => entry,
                Some(Err(cause)) => {
                    self.report_unreadable(index, &cause);
                    break;
                }
                None => break,
            };
            left.set(u64::MAX);
            let kind = entry.header().entry_type();
            if !kind.is_file() && !kind.is_gnu_sparse() {
                continue;
            }
            let name = printable(&entry.path_bytes());
            if kind.is_file() && entry.size() > archive.len() - entry.raw_file_position() {
                let message = || format!("the archive ends in the middle of {name}");
                archive.diagnostics().truncated(archive.len(), message);
            }
            self.member(name, entry)?;
        }
        Ok(())
    }

    fn member(&mut self, name: String, stream: impl Read) -> Result<()> {
        self.visited += 1;
        if self.visited > MOST_MEMBERS {
            let message = format!("the archive has over {MOST_MEMBERS} files; unpack the trace");
            return Err(self.archive.invalid(message));
        }
        let full_name = format!("{}({name})", self.archive.name());
        // What is wrong with the archive concerns every member, but not the other way round.
        let log = Diagnostics::join([self.archive.diagnostics().clone()]).for_file(&full_name);
        let store = self.unpacker.unpack(&full_name, stream, &log)?;
        let content = Input::new(&full_name, None, store, self.archive.budget(), log);
        (self.visit)(Member { name, content });
        Ok(())
    }

    fn report_unreadable(&self, index: usize, cause: &dyn std::error::Error) {
        self.archive.diagnostics().damage("bad_archive", index as u64, || {
            format!("entry {} of the archive cannot be read: {cause}", index + 1)
        });
    }
}

/// A member's name, as one short line of a message.
fn printable(name: &[u8]) -> String {
    let name = String::from_utf8_lossy(name);
    name.chars().filter(|it| !it.is_control()).take(MOST_NAME_CHARACTERS).collect()
}

/// Gives only `left` more bytes. Its owner sets that while `tar` has the reader.
struct Limited<'a> {
    reader: InputReader,
    left: &'a Cell<u64>,
}

impl Read for Limited<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.reader.by_ref().take(self.left.get()).read(buffer)?;
        self.left.update(|left| left - length as u64);
        Ok(length)
    }
}

impl Seek for Limited<'_> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.reader.seek(position)
    }
}
