//! The text that QEMU's `-trace` option writes.

mod known;
mod line;
mod shapes;

use foldhash::HashMap;
use hvtrace_model::{Clock, ClockReading, Mark, Place, TaskKey, Trace};

use crate::{Confidence, Format, Input, Lines, OpenOptions, Result, Spool, interpreters};
use line::Line;
use shapes::Shapes;

/// The output of the `log` backend, with or without `-msg timestamp=on`.
pub const FORMAT: Format =
    Format { name: "qemu-log", description: "the text of QEMU's -trace", probe, open };

/// Further threads share one ring.
const MAX_THREADS: usize = 1024;

fn probe(input: &Input) -> Confidence {
    let (mut lines, mut events, mut others) = (Lines::of_head(input), 0, 0);
    while let Some((_, text)) = lines.next() {
        match Line::parse(text) {
            _ if text.contains(&0) => return Confidence::No,
            Some(line) if line.thread.is_some() || known::is_known(line.name) => {
                return Confidence::Certain;
            }
            Some(_) => events += 1,
            None => others += u32::from(!text.trim_ascii().is_empty()),
        }
    }
    if events > 4 * others + 2 { Confidence::Possible } else { Confidence::No }
}

/// Whether the first line that is surely an event has a time. If so, a line with none is no event.
fn has_times(input: &Input) -> bool {
    let mut lines = Lines::new(input);
    while let Some((_, text)) = lines.next() {
        let is_sure = |line: &Line<'_>| line.wall_ns.is_some() || known::is_known(line.name);
        if let Some(line) = Line::parse(text).filter(is_sure) {
            return line.wall_ns.is_some();
        }
    }
    false
}

fn open(input: &Input, _: &OpenOptions) -> Result<Trace> {
    let (mut trace, log) = (input.new_trace(FORMAT.name), input.diagnostics());
    let (mut shapes, mut spool, has_times) = (Shapes::default(), Spool::new(), has_times(input));
    let (mut rings, mut first_time) = (HashMap::<u32, (u32, u64)>::default(), None);
    let (mut lines, mut text, mut foreign) = (Lines::new(input), Vec::new(), Foreign::default());
    while let Some((number, lent)) = lines.next() {
        lent.clone_into(&mut text);
        let line = Line::parse(&text).filter(|line| line.wall_ns.is_some() == has_times);
        let event = line.as_ref().and_then(|line| shapes.parse(line.name, line.body));
        if lines.is_unterminated() && !text.trim_ascii().is_empty() {
            if event.is_none_or(|event| event.is_misread) {
                log.truncated(number, || format!("the file ends inside line {number}"));
                break;
            } else if !text.ends_with(b"'") {
                log.note("no_line_end", || {
                    format!("line {number} has no ending: its last value may be cut")
                });
            }
        }
        let (Some(line), Some(event)) = (line, event) else {
            foreign.add(number, &text);
            continue;
        };
        if event.is_misread {
            log.damage("unknown_wording", number, || {
                format!(
                    "line {number}: this wording of {} is not known, so it is not analysed",
                    line.name
                )
            });
        }
        let time = line.wall_ns.unwrap_or(number);
        first_time.get_or_insert(time);
        let mut ring = 0;
        if let Some(thread) = line.thread {
            let next = (rings.len() < MAX_THREADS).then_some(rings.len() as u32);
            let known = match next {
                Some(next) => Some(rings.entry(thread).or_insert((next, u64::MAX))),
                None => rings.get_mut(&thread),
            };
            ring = known.as_ref().map_or(MAX_THREADS as u32, |known| known.0);
            // The wall clock can step back, and the mark must stay ahead of the thread's events.
            if let Some((_, earliest)) = known.filter(|known| time < known.1) {
                *earliest = time;
                spool.push_mark(0, Place::Ring(ring), time, Mark::Writer(TaskKey::thread(thread)));
            }
        }
        spool.push(0, Place::Ring(ring), time, event.id, None, &shapes.payload);
    }
    let Some(first_time) = first_time else {
        return Err(input.invalid("no line is a whole event of QEMU's -trace"));
    };
    if let Foreign { count: count @ 1.., first } = foreign {
        log.note("other_lines", || {
            format!("lines that are no events are skipped: {count}, from line {first} on")
        });
    }
    let mut source = shapes.source();
    if has_times {
        source.clock = Clock::new("wall", Some(1_000_000_000));
        source.clock.readings.push(ClockReading {
            ticks: first_time,
            monotonic_ns: first_time,
            wall_ns: first_time,
        });
    } else {
        source.clock = Clock::new("line number", None);
        log.note("no_times", || {
            "the log has no times, so a tick is a line; run QEMU with -msg timestamp=on".into()
        });
    }
    let interpreters = interpreters(&mut source, log);
    trace.add_source(source, interpreters);
    spool.finish(input)?.into_iter().for_each(|track| trace.add_track(track));
    Ok(trace)
}

/// QEMU's warnings and its other logs go to the same file.
#[derive(Default)]
struct Foreign {
    count: u64,
    first: u64,
}

impl Foreign {
    fn add(&mut self, number: u64, text: &[u8]) {
        if !text.trim_ascii().is_empty() {
            self.first = if self.count == 0 { number } else { self.first };
            self.count += 1;
        }
    }
}
