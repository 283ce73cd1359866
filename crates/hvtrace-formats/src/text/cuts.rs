//! Notices that a terminal or a pager has cut every long line at one column.
//!
//! A line that is cut in the middle of a number still parses, and gives a wrong value. Only the
//! file as a whole shows it, so a reader that finds a cut reads the file again.

use std::collections::BTreeSet;

use crate::{Input, Line, Result};

/// No terminal is wider.
const MOST_COLUMNS: usize = 500;

/// Calls `read`, and calls it again if the lines that it showed to [`Cuts`] turn out to be cut.
pub(crate) fn read_with_cuts<T>(input: &Input, read: impl Fn(&mut Cuts) -> Result<T>) -> Result<T> {
    let mut cuts = Cuts::default();
    let first_reading = read(&mut cuts)?;
    let Some(column) = cuts.column_found() else { return Ok(first_reading) };
    drop(first_reading);
    input.diagnostics().damage("cut_lines", cuts.first_widest, || {
        format!(
            "{} lines seem to be cut at column {column}, as by a terminal, from line {} on; \
             save the trace to a file instead",
            cuts.widest_lines, cuts.first_widest
        )
    });
    read(&mut Cuts { column: Some(column), ..Cuts::default() })
}

/// The widths of a text's event lines.
#[derive(Default)]
pub(crate) struct Cuts {
    /// Where an earlier reading found the lines to be cut.
    column: Option<usize>,
    lines: u64,
    widest: usize,
    widest_lines: u64,
    first_widest: u64,
    /// The lengths of the last words of the widest lines.
    last_words: BTreeSet<usize>,
    narrowest_damaged: Option<usize>,
}

impl Cuts {
    /// Whether the line is known to be cut, so that its last word may not be whole.
    pub fn is_cut(&self, line: &Line<'_>) -> bool {
        self.column == Some(line.text.len())
    }

    /// Takes note of an event's line, and of whether it failed to parse.
    pub fn add(&mut self, line: &Line<'_>, is_damaged: bool) {
        let width = line.text.len();
        self.lines += 1;
        if is_damaged && !line.is_unterminated {
            self.narrowest_damaged = Some(width.min(self.narrowest_damaged.unwrap_or(width)));
        }
        if width > self.widest {
            self.widest = width;
            self.widest_lines = 0;
            self.first_widest = line.number;
            self.last_words.clear();
        }
        if width == self.widest {
            self.widest_lines += 1;
            self.last_words.insert(memchr::memrchr(b' ', line.text).map_or(0, |at| width - at));
        }
    }

    fn column_found(&self) -> Option<usize> {
        // A terminal drops a space at the end of a line, which leaves that line one shorter.
        let only_widest_fail = self.narrowest_damaged.is_some_and(|width| width + 1 >= self.widest);
        // Whole lines of the greatest width are few, or else all end in the same field.
        let end_anywhere = self.last_words.len() >= 3 && self.widest_lines * 10 >= self.lines;
        let is_cut = self.widest_lines >= 2 && (only_widest_fail || end_anywhere);
        (is_cut && self.widest <= MOST_COLUMNS).then_some(self.widest)
    }
}
