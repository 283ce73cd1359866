//! The lines of a text file, however an editor, a terminal or a mailer has saved it.

use std::io::{BufRead, BufReader, Read, Take};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use crate::{Input, InputReader, Result};

const READ_BYTES: usize = 64 << 10;
/// A longer line is reported and skipped.
const MOST_LINE_BYTES: usize = 1 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const ESCAPE: u8 = 0x1b;
const NO_BREAK_SPACE: char = '\u{a0}';

/// One line of a text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line<'a> {
    /// From 1.
    pub number: u64,
    /// Its bytes, without the ending. They need not be UTF-8.
    pub text: &'a [u8],
    /// It has no ending, as the last line of a cut file has none.
    pub is_unterminated: bool,
}

/// Lends an input's lines one at a time, in bounded memory.
///
/// Lines may end in LF, CR, or LF after any number of CRs. UTF-16 with a byte order mark becomes
/// UTF-8, a no-break space becomes a space, and a terminal's escape sequences are dropped.
///
/// ```
/// use hvtrace_formats::{Input, Lines};
///
/// let mut lines = Lines::new(&Input::from_bytes("log", "\u{feff}one\r\ntwo"));
/// assert_eq!(lines.next().unwrap().text, b"one");
/// assert!(lines.next().unwrap().is_unterminated);
/// ```
pub struct Lines {
    input: Input,
    /// It never fails, because an [`InputReader`] does not.
    utf8: BufReader<DecodeReaderBytes<Take<InputReader>, Vec<u8>>>,
    most_line_bytes: usize,
    text: Vec<u8>,
    number: u64,
    /// Empty lines that were read as part of a run of CRs, and are still to be lent.
    empty_lines: u64,
}

impl Lines {
    /// All lines of `input`.
    pub fn new(input: &Input) -> Self {
        Self::of_start(input, input.len())
    }

    /// The lines of [`Input::head`], of which the last may be cut. It reports nothing, so it
    /// suits a probe.
    pub fn of_head(input: &Input) -> Self {
        Self::of_start(input, input.head().len() as u64)
    }

    fn of_start(input: &Input, length: u64) -> Self {
        let bytes = input.reader_at(0).take(length);
        let utf8 = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(bytes);
        Self {
            input: input.clone(),
            utf8: BufReader::with_capacity(READ_BYTES.min(length as usize + 1), utf8),
            most_line_bytes: MOST_LINE_BYTES,
            text: Vec::new(),
            number: 0,
            empty_lines: 0,
        }
    }

    /// The next line.
    #[expect(clippy::should_implement_trait, reason = "an `Iterator` cannot lend its buffer")]
    pub fn next(&mut self) -> Option<Line<'_>> {
        loop {
            let has_ending = self.read_line();
            if !has_ending && self.text.is_empty() {
                return None;
            }
            self.number += 1;
            let number = self.number;
            if self.text.len() <= self.most_line_bytes {
                self.tidy();
                return Some(Line { number, text: &self.text, is_unterminated: !has_ending });
            }
            self.input.diagnostics().damage("long_line", number, || {
                format!("line {number} is over the limit of 1 MiB, and was skipped")
            });
        }
    }

    /// Reads a line into `text`, and says whether it had an ending. Of a line that is too long,
    /// only enough is kept to show that.
    fn read_line(&mut self) -> bool {
        self.text.clear();
        if self.empty_lines > 0 {
            self.empty_lines -= 1;
            return true;
        }
        loop {
            let buffer = self.utf8.fill_buf().unwrap_or_default();
            if buffer.is_empty() {
                return false;
            }
            let length = memchr::memchr2(b'\n', b'\r', buffer).unwrap_or(buffer.len());
            let has_ending = length < buffer.len();
            if self.text.len() <= self.most_line_bytes {
                self.text.extend_from_slice(&buffer[..length]);
            }
            self.utf8.consume(length);
            if has_ending {
                self.skip_ending();
                return true;
            }
        }
    }

    fn skip_ending(&mut self) {
        let mut returns = 0;
        while self.skip(b'\r') {
            returns += 1;
        }
        if !self.skip(b'\n') {
            self.empty_lines = returns - 1;
        }
    }

    /// Skips the next byte if it is this one, and says whether it was.
    fn skip(&mut self, byte: u8) -> bool {
        let is_next = self.utf8.fill_buf().is_ok_and(|buffer| buffer.first() == Some(&byte));
        self.utf8.consume(is_next.into());
        is_next
    }

    /// Undoes what terminals, editors and web pages add to a line.
    fn tidy(&mut self) {
        if memchr::memchr(ESCAPE, &self.text).is_some() {
            self.text = anstream::adapter::strip_bytes(&self.text).into_vec();
        }
        if self.text.is_ascii() {
            return;
        }
        // Files that were joined have a mark at each joint.
        if self.text.starts_with(BYTE_ORDER_MARK) {
            self.text.drain(..BYTE_ORDER_MARK.len());
        }
        if let Ok(text) = str::from_utf8(&self.text) {
            self.text = text.replace(NO_BREAK_SPACE, " ").into();
        }
    }
}

impl Input {
    /// All its [`Lines`], each ended by LF. It fails if the file is over `limit_mib` MiB.
    pub fn text(&self, limit_mib: u64) -> Result<Vec<u8>> {
        self.check_whole(limit_mib)?;
        let mut lines = Lines { most_line_bytes: usize::MAX, ..Lines::new(self) };
        let mut text = Vec::new();
        while let Some(line) = lines.next() {
            text.extend_from_slice(line.text);
            text.push(b'\n');
        }
        Ok(text)
    }
}
