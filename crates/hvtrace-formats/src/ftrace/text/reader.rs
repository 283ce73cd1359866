//! Sorts a text's lines into events, headings and damage.

use std::borrow::Cow;

use hvtrace_model::Diagnostics;
use memchr::memmem;

use super::events::{Events, Outcome};
use super::line::{self, Event, Parsed, Parser};
use crate::text::{Cuts, no_events, without_prefixes};
use crate::{Input, Line, Lines, Refusal, Result};

/// Up to this line, what comes before the first event may be a prompt or a title.
pub(super) const TITLE_LINES: u64 = 20;
const EXAMPLE: &str = "name-tid [cpu] seconds: event: fields";
/// Only a web page or a ticket system writes these.
const SIGNS_OF_HTML: [&[u8]; 4] = [b"==&gt; ", b"-&gt; ", b"&lt;idle&gt;", b"&lt;...&gt;"];
const HTML_ENTITIES: [(&str, &str); 6] = [
    ("&gt;", ">"),
    ("&lt;", "<"),
    ("&quot;", "\""),
    ("&#39;", "'"),
    ("&nbsp;", " "),
    ("&amp;", "&"),
];

/// Reads all lines of `input`.
pub(super) fn read(input: &Input, cuts: &mut Cuts) -> Result<Events> {
    let mut reader = Reader {
        log: input.diagnostics(),
        cuts,
        parser: parser_for(input),
        events: Events::new(input.diagnostics()),
        is_html_escaped: false,
        stated_events: 0,
        event_lines: 0,
        last_damaged_line: None,
        wrapped_lines: 0,
        first_wrapped_line: 0,
    };
    let mut lines = Lines::new(input);
    while let Some(line) = lines.next() {
        if !line.text.is_empty() {
            reader.line(&line);
        }
    }
    reader.finish(input)
}

/// A parser that has seen the first lines, and so knows the columns from the start.
fn parser_for(input: &Input) -> Parser {
    let mut parser = Parser::new();
    let mut lines = Lines::of_head(input);
    while let Some(line) = lines.next() {
        parser.parse(without_prefixes(line.text));
    }
    parser
}

struct Reader<'a> {
    log: &'a Diagnostics,
    cuts: &'a mut Cuts,
    parser: Parser,
    events: Events,
    /// The text has been through a web page, which wrote `>` as `&gt;`.
    is_html_escaped: bool,
    /// The number of events that the kernel's headers promise.
    stated_events: u64,
    /// The lines that start as events do, whether or not they are whole.
    event_lines: u64,
    last_damaged_line: Option<u64>,
    /// The damaged events that are followed by what may be the rest of them.
    wrapped_lines: u64,
    first_wrapped_line: u64,
}

impl Reader<'_> {
    fn line(&mut self, line: &Line<'_>) {
        let text = self.unescape(without_prefixes(line.text));
        match self.parser.parse(&text) {
            Parsed::Event(event) => self.event(line, event),
            Parsed::Loss { cpu, count } => self.events.losses.add(cpu, count),
            Parsed::Frame(function) => self.events.add_frame(function),
            Parsed::Sample(sample) => {
                self.event_lines += 1;
                self.events.add_sample(&sample);
            }
            Parsed::Place(place) => self.events.samples.add_frame(place),
            Parsed::Other => self.heading(&text),
            Parsed::Unknown => self.unknown(line, &text),
        }
    }

    fn unescape<'t>(&mut self, text: &'t [u8]) -> Cow<'t, [u8]> {
        if memchr::memchr(b'&', text).is_none() {
            return text.into();
        }
        // Without such a sign, an entity in a marker or a thread's name is meant as it stands.
        self.is_html_escaped |= SIGNS_OF_HTML.iter().any(|sign| memmem::find(text, sign).is_some());
        if !self.is_html_escaped {
            return text.into();
        }
        self.log.note("html_entities", || "HTML entities such as `&gt;` are undone".into());
        let mut plain = String::from_utf8_lossy(text).into_owned();
        for (entity, character) in HTML_ENTITIES {
            plain = plain.replace(entity, character);
        }
        plain.into_bytes().into()
    }

    fn event(&mut self, line: &Line<'_>, mut event: Event<'_>) {
        self.event_lines += 1;
        if self.cuts.is_cut(line) && !line.text.ends_with(b" ") {
            (event.body, _) = line::last_word(event.body);
        }
        let is_damaged = self.events.add(line, &event) == Outcome::Damaged;
        self.cuts.add(line, is_damaged);
        if !is_damaged {
            return;
        }
        if line.is_unterminated {
            return self.report_end_inside(line);
        }
        self.last_damaged_line = Some(line.number);
        self.events.losses.add(event.cpu, Some(1));
        self.log.damage("bad_event", line.number, || {
            let name = match event.name {
                [] => "event".into(),
                name => String::from_utf8_lossy(name),
            };
            format!("line {} is not a whole {name}, and is counted as lost", line.number)
        });
    }

    fn unknown(&mut self, line: &Line<'_>, text: &[u8]) {
        let number = line.number;
        if self.event_lines == 0 && number <= TITLE_LINES {
            return self.log.note("title", || {
                format!("line {number} is taken for a prompt or a title, and is skipped")
            });
        }
        if self.last_damaged_line == Some(number - 1) {
            if self.wrapped_lines == 0 {
                self.first_wrapped_line = number - 1;
            }
            self.wrapped_lines += 1;
        } else if line.is_unterminated && self.event_lines > 0 {
            return self.report_end_inside(line);
        } else if let Some(cpu) = line::cpu_named_in(text).filter(|&cpu| self.events.has_cpu(cpu)) {
            // It was an event of that CPU, until something broke its header.
            self.events.losses.add(cpu, Some(1));
        }
        self.log.damage("bad_line", number, || {
            format!("line {number} is not an event, and is skipped")
        });
    }

    fn report_end_inside(&self, line: &Line<'_>) {
        let number = line.number;
        self.log.truncated(number, || format!("the file ends in the middle of line {number}"));
    }

    fn heading(&mut self, text: &[u8]) {
        if text.starts_with(b"cpus=") {
            self.events.threads.expect_instances();
        }
        let Some(counts) = BufferCounts::parse(text) else { return };
        self.stated_events = self.stated_events.saturating_add(counts.kept);
        if let lost @ 1.. = counts.written.saturating_sub(counts.kept) {
            self.log.note("kernel_overrun", || {
                format!("the kernel overwrote {lost} events before the first one here")
            });
        }
    }

    fn finish(mut self, input: &Input) -> Result<Events> {
        self.events.end_stack();
        // A few such lines are mere damage. With many, what is left would only mislead.
        if self.wrapped_lines > 0 && self.wrapped_lines * 10 >= self.event_lines {
            return Err(input.refuse(Refusal::WrappedLines { line: self.first_wrapped_line }));
        }
        if self.events.is_empty() {
            return Err(no_events(input, EXAMPLE));
        }
        if let missing @ 1.. = self.stated_events.saturating_sub(self.event_lines) {
            self.events.add_missing(missing);
            self.log.damage("missing_events", 0, || {
                format!(
                    "its header states {} events, but it has {}: it was cut or filtered",
                    self.stated_events, self.event_lines
                )
            });
        }
        Ok(self.events)
    }
}

/// The kernel's `# entries-in-buffer/entries-written: 3611/4000`.
struct BufferCounts {
    kept: u64,
    written: u64,
}

impl BufferCounts {
    fn parse(line: &[u8]) -> Option<Self> {
        let line = str::from_utf8(line).ok()?.trim_start();
        let counts = line.strip_prefix("# entries-in-buffer/entries-written:")?;
        let (kept, written) = counts.split_whitespace().next()?.split_once('/')?;
        Some(Self { kept: kept.parse().ok()?, written: written.parse().ok()? })
    }
}
