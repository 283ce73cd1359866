//! Sorts a log's lines into events, damage, and whatever else QEMU printed.

use foldhash::HashMap;
use hvtrace_model::{Diagnostics, Mark, Place, TaskKey, Ticks};

use super::known;
use super::line::Event;
use super::shapes::Shapes;
use crate::text::{Cuts, no_events, without_prefixes};
use crate::{Input, Line, Lines, Result, Spool};

/// Further threads share one ring.
const MOST_THREADS: usize = 1024;
const EXAMPLE: &str = "tid@seconds:event fields";

/// The events of a whole log.
#[derive(Default)]
pub struct Events {
    pub shapes: Shapes,
    pub spool: Spool,
    /// `None` if the log has no times.
    pub first_wall_ns: Option<u64>,
    count: u64,
}

/// Reads all lines of `input`.
pub fn read(input: &Input, cuts: &mut Cuts) -> Result<Events> {
    let log = input.diagnostics();
    let mut reader = Reader {
        log,
        cuts,
        has_times: has_times(input),
        events: Events::default(),
        threads: HashMap::default(),
        other_lines: 0,
        first_other_line: None,
    };
    let mut lines = Lines::new(input);
    while let Some(line) = lines.next() {
        reader.line(&line);
    }
    if reader.events.count == 0 {
        return Err(no_events(input, EXAMPLE));
    }
    if let Some(first) = reader.first_other_line {
        let count = reader.other_lines;
        log.note("other_lines", || {
            format!("lines that are no events are skipped: {count}, from line {first} on")
        });
    }
    Ok(reader.events)
}

/// Whether the first line that is surely an event has a time. If so, a line with none is no event.
fn has_times(input: &Input) -> bool {
    let mut lines = Lines::new(input);
    while let Some(line) = lines.next() {
        if let Some(event) = Event::find(line.text)
            && (event.wall_ns.is_some() || known::is_known(event.name))
        {
            return event.wall_ns.is_some();
        }
    }
    false
}

struct Thread {
    ring: u32,
    /// The time of its earliest event so far.
    earliest: Ticks,
}

struct Reader<'a> {
    log: &'a Diagnostics,
    cuts: &'a mut Cuts,
    has_times: bool,
    events: Events,
    threads: HashMap<u32, Thread>,
    /// QEMU's warnings and its other logs go to the same file.
    other_lines: u64,
    first_other_line: Option<u64>,
}

impl Reader<'_> {
    fn line(&mut self, line: &Line<'_>) {
        match Event::find(line.text).filter(|event| event.wall_ns.is_some() == self.has_times) {
            Some(event) => self.event(line, &event),
            None => self.other(line),
        }
    }

    fn other(&mut self, line: &Line<'_>) {
        if without_prefixes(line.text).trim_ascii().is_empty() {
            return;
        }
        if line.is_unterminated {
            return self.report_end_inside(line);
        }
        self.other_lines += 1;
        self.first_other_line.get_or_insert(line.number);
    }

    fn event(&mut self, line: &Line<'_>, event: &Event<'_>) {
        let number = line.number;
        let time = event.wall_ns.unwrap_or(number);
        if self.cuts.is_cut(line) {
            let ring = self.ring_of(event.thread, time);
            return self.events.spool.push_loss(0, ring, time, Some(1));
        }
        let Some(parsed) = self.events.shapes.parse(event.name, event.body) else {
            return self.other(line);
        };
        self.cuts.add(line, parsed.is_misread);
        if line.is_unterminated && parsed.is_misread {
            return self.report_end_inside(line);
        }
        if line.is_unterminated && !line.text.ends_with(b"'") {
            self.log.note("no_line_end", || {
                format!("line {number} has no ending: its last value may be cut")
            });
        }
        if parsed.is_misread {
            self.log.damage("unknown_wording", number, || {
                let name = event.name;
                format!("line {number}: this wording of {name} is not known, so it is not analysed")
            });
        }
        let ring = self.ring_of(event.thread, time);
        let events = &mut self.events;
        events.spool.push(0, ring, time, parsed.id, None, &events.shapes.payload);
        events.first_wall_ns = events.first_wall_ns.or(event.wall_ns);
        events.count += 1;
    }

    fn report_end_inside(&self, line: &Line<'_>) {
        self.log.truncated(line.number, || format!("the file ends inside line {}", line.number));
    }

    /// The ring for an event of this thread. It is marked with its thread before that event.
    fn ring_of(&mut self, tid: Option<u32>, time: Ticks) -> Place {
        let Some(tid) = tid else { return Place::Ring(0) };
        let count = self.threads.len();
        if count == MOST_THREADS && !self.threads.contains_key(&tid) {
            return Place::Ring(MOST_THREADS as u32);
        }
        let new = Thread { ring: count as u32, earliest: Ticks::MAX };
        let thread = self.threads.entry(tid).or_insert(new);
        let ring = Place::Ring(thread.ring);
        // The wall clock can step back, and the mark must stay ahead of the thread's events.
        if time < thread.earliest {
            thread.earliest = time;
            self.events.spool.push_mark(0, ring, time, Mark::Writer(TaskKey::thread(tid)));
        }
        ring
    }
}
