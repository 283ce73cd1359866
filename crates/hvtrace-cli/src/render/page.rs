//! A report, built line by line and printed at once.

use std::fmt::Display;

use hvtrace_analysis::summary::Caveat;

use super::{Style, Table, escape, width};
use crate::output;

const COLUMNS: usize = 100;

/// Lines of text. All of it is escaped, so it may come from a trace; a newline is escaped too.
#[derive(Clone, Debug, Default)]
pub struct Page {
    lines: Vec<(Style, String)>,
}

impl Page {
    /// Starts a section.
    pub fn heading(&mut self, text: impl Display) {
        self.blank();
        self.styled(Style::Strong, text);
    }

    /// Adds one line.
    pub fn line(&mut self, text: impl Display) {
        self.styled(Style::Plain, text);
    }

    /// Adds one line in a style.
    pub fn styled(&mut self, style: Style, text: impl Display) {
        self.lines.push((style, escape(&text.to_string()).into_owned()));
    }

    /// Adds prose, wrapped at 100 columns. Every line keeps the first one's indent.
    pub fn paragraph(&mut self, style: Style, text: impl Display) {
        let text = escape(&text.to_string()).into_owned();
        let (indent, words) = text.split_at(text.len() - text.trim_start().len());
        let mut line = indent.to_owned();
        for word in words.split(' ') {
            if line != indent && width(&line) + width(word) > COLUMNS {
                self.lines.push((style, line.trim_end().into()));
                line = indent.into();
            }
            line.extend([word, " "]);
        }
        self.lines.push((style, line.trim_end().into()));
    }

    /// Adds an empty line, unless the page is empty or ends in one.
    pub fn blank(&mut self) {
        if self.lines.last().is_some_and(|(_, line)| !line.is_empty()) {
            self.line("");
        }
    }

    /// Adds a table, indented by two columns.
    pub fn table(&mut self, table: &Table) {
        self.lines.extend(table.lines());
    }

    /// Adds what a report cannot tell, if there is anything.
    pub fn caveats<'a>(&mut self, caveats: impl IntoIterator<Item = &'a Caveat>) {
        for (index, caveat) in caveats.into_iter().enumerate() {
            if index == 0 {
                self.heading("Good to know");
            }
            self.paragraph(Style::Plain, format!("  {}", caveat.text));
        }
    }

    /// The whole page.
    pub fn text(&self, colour: bool) -> String {
        self.lines.iter().map(|(style, line)| style.paint(line, colour) + "\n").collect()
    }

    /// Writes the page to standard output.
    pub fn print(&self) -> anyhow::Result<()> {
        output::print(self.text(output::takes_colour(&std::io::stdout())))
    }
}
