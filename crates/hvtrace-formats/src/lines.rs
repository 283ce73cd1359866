//! The lines of a text file, however an editor, a terminal or a mailer has saved it.

use crate::{Input, Result};

const READ_BYTES: usize = 64 << 10;
/// A longer line is reported and skipped.
const MAX_LINE_BYTES: usize = 1 << 20;
const UTF8_MARK: &[u8] = b"\xef\xbb\xbf";
const ESCAPE: u8 = 0x1b;
const NO_BREAK_SPACE: &str = "\u{a0}";

#[derive(Clone, Copy, PartialEq)]
enum Charset {
    /// UTF-8, or anything else in which ASCII is itself.
    Bytes,
    Utf16 {
        big_endian: bool,
    },
}

impl Charset {
    fn of(head: &[u8]) -> Self {
        let start = &head[..head.len().min(64) & !1];
        let only_nuls_at = |parity: usize| {
            let is_nul = |(index, &byte): (usize, &u8)| (byte == 0) == (index % 2 == parity);
            start.len() >= 4 && start.iter().enumerate().all(is_nul)
        };
        if head.starts_with(b"\xff\xfe") || only_nuls_at(1) {
            Self::Utf16 { big_endian: false }
        } else if head.starts_with(b"\xfe\xff") || only_nuls_at(0) {
            Self::Utf16 { big_endian: true }
        } else {
            Self::Bytes
        }
    }
}

/// Lends an input's lines one at a time, without their endings, in bounded memory.
///
/// Lines may end in LF, CRLF, CR CR LF, or (in a file with no LF at all) CR. UTF-16 becomes UTF-8,
/// a no-break space becomes a space, and byte order marks and a terminal's escape sequences are
/// dropped. Other bytes are passed on, so a line need not be UTF-8.
///
/// ```
/// use hvtrace_formats::{Input, Lines};
///
/// let mut lines = Lines::new(&Input::from_bytes("log", "\u{feff}one\r\ntwo"));
/// assert_eq!(lines.next(), Some((1, &b"one"[..])));
/// assert_eq!(lines.next(), Some((2, &b"two"[..])));
/// assert!(lines.is_unterminated());
/// ```
pub struct Lines {
    input: Input,
    charset: Charset,
    newline: u8,
    offset: u64,
    end: u64,
    /// `text[start..]` is still to be lent.
    text: Vec<u8>,
    start: usize,
    raw: Vec<u8>,
    /// Some line so far may need [`tidy`]. Most files never do, and so no line of theirs is searched.
    is_untidy: bool,
    tidied: Vec<u8>,
    longest: usize,
    number: u64,
    unterminated: bool,
}

impl Lines {
    /// All lines of `input`.
    pub fn new(input: &Input) -> Self {
        let head = input.head();
        let only_cr = !head.contains(&b'\n') && head.contains(&b'\r');
        Self {
            input: input.clone(),
            charset: Charset::of(head),
            newline: if only_cr { b'\r' } else { b'\n' },
            offset: 0,
            end: input.len(),
            text: Vec::new(),
            start: 0,
            raw: Vec::new(),
            is_untidy: false,
            tidied: Vec::new(),
            longest: MAX_LINE_BYTES,
            number: 0,
            unterminated: false,
        }
    }

    /// The lines of [`Input::head`], of which the last may be cut. It reports nothing, so it
    /// suits a probe.
    pub fn of_head(input: &Input) -> Self {
        Self { end: input.head().len() as u64, ..Self::new(input) }
    }

    /// The next line and its number, from 1.
    #[expect(clippy::should_implement_trait, reason = "an `Iterator` cannot lend its buffer")]
    pub fn next(&mut self) -> Option<(u64, &[u8])> {
        let (mut searched, mut too_long) = (0, false);
        let range = loop {
            let rest = &self.text[self.start..];
            let found = memchr::memchr(self.newline, &rest[searched..]).map(|at| searched + at);
            let length = found.unwrap_or(rest.len());
            too_long |= length > self.longest;
            if found.is_none() && self.offset < self.end {
                searched = if too_long { 0 } else { length };
                self.text.drain(..self.text.len() - searched);
                self.start = 0;
                self.read_more();
                let first = NO_BREAK_SPACE.as_bytes()[0];
                self.is_untidy |= memchr::memchr2(ESCAPE, first, &self.text[searched..]).is_some();
                continue;
            }
            if rest.is_empty() && !too_long {
                return None;
            }
            let range = self.start..self.start + length;
            self.start = (range.end + 1).min(self.text.len());
            (self.number, self.unterminated) = (self.number + 1, found.is_none());
            if !too_long {
                break range;
            }
            self.input.diagnostics().damage("long_line", self.number, || {
                format!("line {} is over the limit of 1 MiB, and was skipped", self.number)
            });
            (searched, too_long) = (0, false);
        };
        // Files that were joined have a mark at each joint.
        let mut line = &self.text[range];
        line = line.strip_prefix(UTF8_MARK).unwrap_or(line);
        if self.is_untidy {
            line = tidy(line, &mut self.tidied);
        }
        while let [rest @ .., b'\r'] = line {
            line = rest;
        }
        Some((self.number, line))
    }

    /// Whether the line last lent had no ending, as the last of a cut file has none.
    pub fn is_unterminated(&self) -> bool {
        self.unterminated
    }

    fn read_more(&mut self) {
        let wanted = (self.end - self.offset).min(READ_BYTES as u64) as usize;
        if !self.input.read_into(self.offset, wanted, &mut self.raw) {
            self.end = self.offset + self.raw.len() as u64;
        }
        self.offset += self.raw.len() as u64;
        let Charset::Utf16 { big_endian } = self.charset else {
            return self.text.extend_from_slice(&self.raw);
        };
        let unit = if big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
        let mut units = self.raw.as_chunks().0;
        if let [whole @ .., last] = units
            && (0xd800..0xdc00).contains(&unit(*last))
            && self.offset < self.end
        {
            // The first half of a pair is read again with the second.
            (units, self.offset) = (whole, self.offset - 2);
        }
        for character in char::decode_utf16(units.iter().copied().map(unit)) {
            let character = character.unwrap_or(char::REPLACEMENT_CHARACTER);
            self.text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }
}

/// Undoes what terminals and web pages add to a line.
fn tidy<'a>(mut line: &'a [u8], tidied: &'a mut Vec<u8>) -> &'a [u8] {
    if line.contains(&ESCAPE) {
        *tidied = anstream::adapter::strip_bytes(line).into_vec();
    } else if !line.is_ascii() {
        line.clone_into(tidied);
    } else {
        return line;
    }
    if let Ok(text) = str::from_utf8(tidied) {
        *tidied = text.replace(NO_BREAK_SPACE, " ").into();
    }
    line = tidied;
    // A shell ends the echo of a command with an escape sequence and a carriage return.
    line.strip_prefix(b"\r").unwrap_or(line)
}

impl Input {
    /// All its [`Lines`], each ended by LF. It fails if the file is over `most_mib` MiB.
    pub fn text(&self, most_mib: u64) -> Result<Vec<u8>> {
        self.check_whole(most_mib)?;
        let (mut lines, mut text) = (Lines { longest: usize::MAX, ..Lines::new(self) }, Vec::new());
        while let Some((_, line)) = lines.next() {
            text.extend_from_slice(line);
            text.push(b'\n');
        }
        Ok(text)
    }
}
