//! Bytes that stay in memory while they are few, and move to a temporary file when they grow.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use hvtrace_model::Diagnostics;

/// The most that a growing store keeps in memory.
const MEMORY_BYTES: usize = 16 << 20;

pub(crate) fn is_zero(bytes: &[u8]) -> bool {
    bytes.chunks(4096).all(|chunk| chunk == &[0; 4096][..chunk.len()])
}

#[derive(Default)]
pub(crate) struct Store {
    /// Holds the content, unless `file` does.
    memory: Vec<u8>,
    file: Option<File>,
    length: u64,
}

impl Store {
    pub fn of_bytes(memory: Vec<u8>) -> Self {
        Self { length: memory.len() as u64, memory, file: None }
    }

    pub fn of_file(file: File, length: u64) -> Self {
        Self { memory: Vec::new(), file: Some(file), length }
    }

    pub fn len(&self) -> u64 {
        self.length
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
            file.write_all(&self.memory)?;
            (self.file, self.memory) = (Some(file), Vec::new());
        }
        match &mut self.file {
            // A hole takes no room.
            Some(file) if is_zero(bytes) => file.set_len(self.length + bytes.len() as u64)?,
            Some(file) => file.write_all_at(bytes, self.length)?,
            None => self.memory.extend_from_slice(bytes),
        }
        self.length += bytes.len() as u64;
        Ok(())
    }

    /// Returns the number of bytes read, which is short only at the end or after a report.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8], diagnostics: &Diagnostics) -> usize {
        let wanted = self.length.saturating_sub(offset).min(buffer.len() as u64) as usize;
        let Some(file) = &self.file else {
            let start = offset.min(self.length) as usize;
            buffer[..wanted].copy_from_slice(&self.memory[start..start + wanted]);
            return wanted;
        };
        let mut done = 0;
        while done < wanted {
            let at = offset + done as u64;
            match file.read_at(&mut buffer[done..wanted], at) {
                Ok(0) => {
                    diagnostics
                        .truncated(at, || format!("it shrank to under {at} bytes while read"));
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
}
