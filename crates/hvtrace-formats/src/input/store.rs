//! Bytes that stay in memory while they are few, and move to a temporary file when they grow.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use hvtrace_model::Diagnostics;

/// The most that a growing store keeps in memory.
const MEMORY_BYTES: usize = 16 << 20;
/// A shorter run of zeros is not worth remembering.
const LEAST_HOLE_BYTES: u64 = 1 << 20;

pub(crate) fn is_zero(bytes: &[u8]) -> bool {
    bytes.chunks(4096).all(|chunk| chunk == &[0; 4096][..chunk.len()])
}

#[derive(Default)]
pub(crate) struct Store {
    /// Holds the content, unless `file` does.
    memory: Vec<u8>,
    file: Option<File>,
    length: u64,
    /// The zeros at the end, which have not been written to `file`.
    unwritten_zeros: u64,
    /// The long runs of zeros before those, in order. They take no room in `file`.
    holes: Vec<Range<u64>>,
}

impl Store {
    pub fn of_bytes(memory: Vec<u8>) -> Self {
        Self { length: memory.len() as u64, memory, ..Self::default() }
    }

    pub fn of_file(file: File, length: u64) -> Self {
        Self { file: Some(file), length, ..Self::default() }
    }

    pub fn len(&self) -> u64 {
        self.length
    }

    fn written(&self) -> u64 {
        self.length - self.unwritten_zeros
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.try_append(bytes).map_err(|cause| {
            let directory = std::env::temp_dir();
            let advice = "set TMPDIR to a directory with room";
            let text = format!("temporary file in {}: {cause}; {advice}", directory.display());
            io::Error::new(cause.kind(), text)
        })
    }

    fn try_append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.file.is_none() && self.memory.len() + bytes.len() > MEMORY_BYTES {
            let mut file = tempfile::tempfile()?;
            file.write_all(&std::mem::take(&mut self.memory))?;
            self.file = Some(file);
        }
        match &self.file {
            None => self.memory.extend_from_slice(bytes),
            Some(_) if is_zero(bytes) => self.unwritten_zeros += bytes.len() as u64,
            Some(file) => {
                file.write_all_at(bytes, self.length)?;
                if self.unwritten_zeros >= LEAST_HOLE_BYTES {
                    self.holes.push(self.written()..self.length);
                }
                self.unwritten_zeros = 0;
            }
        }
        self.length += bytes.len() as u64;
        Ok(())
    }

    /// The end of the long run of zeros in which `offset` lies, or else `offset` itself.
    pub fn skip_zeros(&self, offset: u64) -> u64 {
        if offset >= self.written() {
            return self.length.max(offset);
        }
        let next = self.holes.partition_point(|hole| hole.end <= offset);
        match self.holes.get(next) {
            Some(hole) if hole.contains(&offset) => hole.end,
            _ => offset,
        }
    }

    /// Returns the number of bytes read, which is short only at the end or after a report.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8], diagnostics: &Diagnostics) -> usize {
        let wanted = self.length.saturating_sub(offset).min(buffer.len() as u64) as usize;
        let Some(file) = &self.file else {
            let start = offset.min(self.length) as usize;
            buffer[..wanted].copy_from_slice(&self.memory[start..start + wanted]);
            return wanted;
        };
        let in_file = self.written().saturating_sub(offset).min(wanted as u64) as usize;
        let read = read_file(file, offset, &mut buffer[..in_file], diagnostics);
        if read < in_file {
            return read;
        }
        buffer[in_file..wanted].fill(0);
        wanted
    }
}

/// Fills `buffer`, or reports why it cannot. Returns the number of bytes read.
fn read_file(file: &File, offset: u64, buffer: &mut [u8], diagnostics: &Diagnostics) -> usize {
    let mut done = 0;
    while done < buffer.len() {
        let at = offset + done as u64;
        match file.read_at(&mut buffer[done..], at) {
            Ok(0) => {
                diagnostics.truncated(at, || format!("it shrank to under {at} bytes while read"));
                break;
            }
            Ok(read) => done += read,
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => {
                diagnostics.damage("read_failed", at, || format!("at offset {at}: {cause}"));
                break;
            }
        }
    }
    done
}
