//! Splits the file into records, and unpacks those that `perf record -z` compressed.

use std::io::{self, BufRead, BufReader, Read};

use linux_perf_data::UserRecordType;
use linux_perf_data::linux_perf_event_reader::RecordType;

use super::bytes::Bytes;
use super::header::Header;
use crate::input::{Cost, zstd_decoder};
use crate::{Input, InputReader, Refusal, Result};

const READ_BYTES: usize = 256 << 10;
const HEADER_BYTES: usize = 8;

/// A record, without its header.
#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub kind: RecordType,
    pub misc: u16,
    pub body: Bytes<'a>,
    /// For messages. That of a compressed record counts the bytes that were unpacked before it.
    pub offset: u64,
}

/// Gives every record to `visit`: first the plain ones, and then those that were compressed.
pub(super) fn for_each(
    input: &Input,
    header: &Header,
    mut visit: impl FnMut(Record<'_>) -> Result<()>,
) -> Result<()> {
    let mut plain = stored_records(input, header);
    let mut has_compressed = false;
    while let Some(record) = plain.next() {
        match compressed_part(record) {
            Some(_) => has_compressed = true,
            None => visit(record)?,
        }
    }
    plain.report_failure(input);
    if !has_compressed {
        return Ok(());
    }

    let parts =
        CompressedParts { records: stored_records(input, header), part: Default::default() };
    let stream = zstd_decoder(BufReader::new(parts));
    let stream = stream.map_err(|cause| crate::Error::io(input.name(), cause))?;
    let mut unpacked = Records::new(NeverEnded(stream), 0, header.big_endian, input);
    let limit = input.budget().bytes(Cost::Unpacked);
    while let Some(record) = unpacked.next() {
        if record.offset > limit {
            return Err(input.refuse(Refusal::OverBudget(input.budget())));
        }
        visit(record)?;
    }
    unpacked.report_failure(input);
    Ok(())
}

type StoredRecords = Records<io::Take<InputReader>>;

fn stored_records(input: &Input, header: &Header) -> StoredRecords {
    let start = header.records.start;
    let stream = input.reader_at(start).take(header.records.end.saturating_sub(start));
    Records::new(stream, start, header.big_endian, input)
}

/// The records of a stream, up to the first that cannot be found.
struct Records<R> {
    stream: BufReader<R>,
    offset: u64,
    big_endian: bool,
    most_tracing_data_bytes: u64,
    body: Vec<u8>,
    failure: Option<io::Error>,
}

impl<R: Read> Records<R> {
    fn new(stream: R, offset: u64, big_endian: bool, input: &Input) -> Self {
        Self {
            stream: BufReader::with_capacity(READ_BYTES, stream),
            offset,
            big_endian,
            most_tracing_data_bytes: input.budget().bytes(Cost::Parsed),
            body: Vec::new(),
            failure: None,
        }
    }

    fn next(&mut self) -> Option<Record<'_>> {
        if self.failure.is_some() {
            return None;
        }
        let offset = self.offset;
        match self.read() {
            Ok(found) => {
                let (kind, misc) = found?;
                Some(Record { kind, misc, body: self.body(), offset })
            }
            Err(cause) => {
                self.failure = Some(cause);
                None
            }
        }
    }

    fn body(&self) -> Bytes<'_> {
        Bytes { rest: &self.body, big_endian: self.big_endian }
    }

    /// Reads a record into `body`, and returns its type and its flags.
    fn read(&mut self) -> io::Result<Option<(RecordType, u16)>> {
        if self.stream.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let mut header = [0; HEADER_BYTES];
        self.stream.read_exact(&mut header)?;
        let mut header = Bytes { rest: &header, big_endian: self.big_endian };
        let kind = RecordType(header.u32().unwrap_or(0));
        let misc = header.u16().unwrap_or(0);
        let size = header.u16().unwrap_or(0);
        let body_bytes = usize::from(size).checked_sub(HEADER_BYTES).ok_or_else(impossible_size)?;
        self.body.resize(body_bytes, 0);
        self.stream.read_exact(&mut self.body)?;
        self.offset += self.read_attachment(kind)? + u64::from(size);
        Ok(Some((kind, misc)))
    }

    /// Two kinds of record are followed by data that their size leaves out. Tracing data replaces
    /// the body, and a hardware trace is skipped. Returns the size of that data.
    fn read_attachment(&mut self, kind: RecordType) -> io::Result<u64> {
        let stated;
        let found;
        match UserRecordType::try_from(kind) {
            Some(UserRecordType::PERF_HEADER_TRACING_DATA) => {
                let size = self.body().u32().map(u64::from);
                let size = size.filter(|&size| size <= self.most_tracing_data_bytes);
                stated = size.ok_or_else(impossible_size)?;
                self.body.clear();
                found = self.stream.by_ref().take(stated).read_to_end(&mut self.body)? as u64;
            }
            Some(UserRecordType::PERF_AUXTRACE) => {
                stated = self.body().u64().ok_or_else(impossible_size)?;
                found = io::copy(&mut self.stream.by_ref().take(stated), &mut io::sink())?;
            }
            _ => return Ok(0),
        }
        if found < stated { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(stated) }
    }

    fn report_failure(&self, input: &Input) {
        let Some(cause) = &self.failure else { return };
        let offset = self.offset;
        if cause.kind() == io::ErrorKind::UnexpectedEof {
            input.diagnostics().truncated(input.len(), || {
                format!("the file ends in the middle of the record at offset {offset}")
            });
        } else {
            input.diagnostics().damage("bad_record", offset, || {
                format!("no record can be read from offset {offset} on: {cause}")
            });
        }
    }
}

fn impossible_size() -> io::Error {
    io::Error::other("its size is impossible")
}

/// The piece of a zstd stream that a record holds, if it is a compressed one.
fn compressed_part(record: Record<'_>) -> Option<&[u8]> {
    let mut body = record.body;
    match UserRecordType::try_from(record.kind)? {
        UserRecordType::PERF_COMPRESSED => Some(body.rest),
        UserRecordType::PERF_COMPRESSED2 => {
            let size = body.u64()?;
            body.take(size)
        }
        _ => None,
    }
}

/// The one zstd stream that all compressed records make together.
struct CompressedParts {
    records: StoredRecords,
    part: io::Cursor<Vec<u8>>,
}

impl Read for CompressedParts {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.part.fill_buf()?.is_empty() {
            let Some(record) = self.records.next() else { return Ok(0) };
            if let Some(part) = compressed_part(record) {
                self.part = io::Cursor::new(part.to_vec());
            }
        }
        self.part.read(buffer)
    }
}

/// perf flushes its zstd frame, but never ends it. So a decoder's complaint of a cut is the end.
struct NeverEnded<R>(R);

impl<R: Read> Read for NeverEnded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer) {
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Ok(0),
            outcome => outcome,
        }
    }
}
