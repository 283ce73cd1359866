//! Aligned columns that show the top rows and say how many more there are.

use super::{Style, count, escape, shorten, width};

/// One long name must not push every other column off the screen.
const WIDEST_CELL: usize = 48;

/// A table for [`super::Page::table`]. Cells are escaped, so they may hold text from a trace.
#[derive(Clone, Debug)]
pub struct Table {
    right_aligned: Vec<bool>,
    header: Vec<String>,
    rows: Vec<Vec<String>>,
    limit: usize,
    hidden: u64,
    hint: &'static str,
}

impl Table {
    /// A title that starts with `>` aligns its column to the right. With no text in any title,
    /// there is no header.
    pub fn new<S: AsRef<str>>(titles: impl IntoIterator<Item = S>) -> Self {
        let column = |title: S| {
            let title = title.as_ref();
            (title.starts_with('>'), escape(title.trim_start_matches('>')).into_owned())
        };
        let (right_aligned, header) = titles.into_iter().map(column).unzip();
        Self {
            right_aligned,
            header,
            rows: Vec::new(),
            limit: usize::MAX,
            hidden: 0,
            hint: " (--all shows every row)",
        }
    }

    /// Keeps the first `rows` rows and only counts the rest: see [`crate::args::Report::rows`].
    pub fn top(mut self, rows: usize) -> Self {
        self.limit = rows;
        self
    }

    /// For a command that has no `--all`.
    pub fn without_hint(self) -> Self {
        Self { hint: "", ..self }
    }

    /// Adds a row, which may have fewer cells than there are columns.
    pub fn row<S: AsRef<str>>(&mut self, cells: impl IntoIterator<Item = S>) {
        if self.rows.len() >= self.limit {
            self.hidden += 1;
            return;
        }
        let last = self.header.len().saturating_sub(1);
        let cell = |(column, text): (usize, S)| {
            let room = if column == last { usize::MAX } else { WIDEST_CELL };
            shorten(&escape(text.as_ref()), room).into_owned()
        };
        self.rows.push(cells.into_iter().take(self.header.len()).enumerate().map(cell).collect());
    }

    /// Whether no row was added.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.hidden == 0
    }

    pub(super) fn lines(&self) -> Vec<(Style, String)> {
        let mut widths = vec![0; self.header.len()];
        for (column, cell) in self.rows.iter().chain([&self.header]).flat_map(|r| (0..).zip(r)) {
            widths[column] = width(cell).max(widths[column]);
        }
        let line = |cells: &Vec<String>| {
            let mut line = String::new();
            for (column, cell) in cells.iter().enumerate() {
                let padding = " ".repeat(widths[column] - width(cell));
                let right = self.right_aligned[column];
                line.extend(if right { ["  ", &padding, cell] } else { ["  ", cell, &padding] });
            }
            line.trim_end().to_owned()
        };
        let mut lines = vec![(Style::Faint, line(&self.header))];
        lines.retain(|(_, header)| !header.is_empty());
        lines.extend(self.rows.iter().map(|row| (Style::Plain, line(row))));
        if self.hidden > 0 {
            let more = format!("  … and {} more{}", count(self.hidden), self.hint);
            lines.push((Style::Faint, more));
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_align_and_hidden_rows_are_counted() {
        let mut table = Table::new(["VM", ">exits"]).top(2);
        [["仮想", "7"], ["a\nb", "1,000,000"], ["c", "1"]].iter().for_each(|row| table.row(row));
        let lines: Vec<_> = table.lines().into_iter().map(|(_, line)| line).collect();
        let expected = [
            "  VM        exits",
            "  仮想          7",
            "  a\\nb  1,000,000",
            "  … and 1 more (--all shows every row)",
        ];
        assert_eq!(lines, expected);
    }
}
