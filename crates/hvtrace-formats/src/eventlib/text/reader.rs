//! Sorts a text's lines into events, their continuations, and damage.
//!
//! An event that is skipped leaves a jump in its CPU's `seqid`, which later becomes a loss.

use hvtrace_model::{Diagnostics, Place};

use super::line;
use super::shapes::Shapes;
use crate::text::{Cuts, no_events, without_prefixes};
use crate::{Input, Line, Lines, Result, Spool};

/// The rest of a longer event is dropped.
const MOST_EVENT_BYTES: usize = 64 << 10;
const EXAMPLE: &str = "[ticks] Event name: key=value";

/// The events of a whole text.
pub struct Events {
    pub shapes: Shapes,
    pub spool: Spool,
    count: u64,
}

/// Reads all lines of `input`.
pub fn read(input: &Input, cuts: &mut Cuts) -> Result<Events> {
    let log = input.diagnostics();
    let events = Events { shapes: Shapes::new(log), spool: Spool::new(), count: 0 };
    let mut reader = Reader { log, cuts, events, pending: Pending::default(), has_pending: false };
    let mut lines = Lines::new(input);
    while let Some(line) = lines.next() {
        reader.line(&line);
    }
    reader.end_event();
    match reader.events.count {
        0 => Err(no_events(input, EXAMPLE)),
        _ => Ok(reader.events),
    }
}

/// An event to which the next line may add.
#[derive(Default)]
struct Pending {
    line_number: u64,
    /// Its first line, as the file has it.
    line_text: Vec<u8>,
    /// The file ends in it, with no line ending.
    is_unterminated: bool,
    time: u64,
    name: Vec<u8>,
    pairs: Vec<u8>,
}

struct Reader<'a> {
    log: &'a Diagnostics,
    cuts: &'a mut Cuts,
    events: Events,
    /// It is kept between events for the sake of its buffers.
    pending: Pending,
    has_pending: bool,
}

impl Reader<'_> {
    fn line(&mut self, line: &Line<'_>) {
        let text = without_prefixes(line.text).trim_ascii();
        if text.starts_with(b"#") || !text.iter().any(u8::is_ascii_graphic) {
            return;
        }
        if let Some(head) = line::find_head(text).filter(|_| !line::continues(text)) {
            self.end_event();
            self.has_pending = true;
            self.pending.line_number = line.number;
            self.pending.time = head.time;
            line.text.clone_into(&mut self.pending.line_text);
            head.name.clone_into(&mut self.pending.name);
            head.rest.clone_into(&mut self.pending.pairs);
        } else if self.has_pending
            && line::continues(text)
            && self.pending.pairs.len() < MOST_EVENT_BYTES
        {
            self.pending.pairs.push(b' ');
            self.pending.pairs.extend_from_slice(text);
        } else {
            self.end_event();
            return self.skip(line.number, text);
        }
        self.pending.is_unterminated = line.is_unterminated;
    }

    fn skip(&self, number: u64, text: &[u8]) {
        let resembles_event =
            line::continues(text) || matches!(text, [b'[', b' ' | b'0'..=b'9', ..]);
        // A prompt or a title may come first.
        if self.events.count > 0 || resembles_event {
            self.log.damage("bad_line", number, || {
                format!("line {number} is skipped: it is not `{EXAMPLE} ...`")
            });
        }
    }

    fn end_event(&mut self) {
        if !std::mem::take(&mut self.has_pending) {
            return;
        }
        let pending = &self.pending;
        let number = pending.line_number;
        let is_unterminated = pending.is_unterminated;
        let first_line = Line { number, text: &pending.line_text, is_unterminated };
        if self.cuts.is_cut(&first_line) {
            return;
        }
        let Events { shapes, spool, count } = &mut self.events;
        let parsed = shapes.parse(&pending.name, &pending.pairs, is_unterminated);
        self.cuts.add(&first_line, parsed.is_err());
        match parsed {
            Ok(event) => {
                // Each provider numbers its own events, so each gets tracks of its own.
                let place = event.cpu.map_or(Place::Ring(0), Place::Cpu);
                spool.push(
                    event.provider,
                    place,
                    pending.time,
                    event.id,
                    event.seq,
                    &shapes.payload,
                );
                *count += 1;
            }
            Err(cause) if is_unterminated => self.log.truncated(number, || {
                format!("the file ends inside the event of line {number}: {cause}")
            }),
            Err(cause) => {
                self.log
                    .damage("bad_event", number, || format!("line {number} is skipped: {cause}"));
            }
        }
    }
}
