//! The text that QEMU's `-trace` option writes.

mod known;
mod line;
mod reader;
mod shapes;

use hvtrace_model::{Clock, ClockReading, Trace};

use crate::text::{read_with_cuts, without_prefixes};
use crate::{Confidence, Format, Input, Lines, OpenOptions, Result, interpreters};
use line::Event;

/// The output of the `log` backend, with or without `-msg timestamp=on`.
pub const FORMAT: Format =
    Format { name: "qemu-log", description: "the text of QEMU's -trace", probe, open };

fn probe(input: &Input) -> Confidence {
    let mut lines = Lines::of_head(input);
    let mut events = 0;
    let mut others = 0;
    while let Some(line) = lines.next() {
        if line.text.contains(&0) {
            return Confidence::No;
        }
        match Event::find(line.text) {
            Some(event) if event.thread.is_some() || known::is_known(event.name) => {
                return Confidence::Certain;
            }
            Some(_) => events += 1,
            None if without_prefixes(line.text).trim_ascii().is_empty() => {}
            None => others += 1,
        }
    }
    if events > 4 * others + 2 { Confidence::Possible } else { Confidence::No }
}

fn open(input: &Input, _: &OpenOptions) -> Result<Trace> {
    let events = read_with_cuts(input, |cuts| reader::read(input, cuts))?;
    let log = input.diagnostics();
    let mut source = events.shapes.source();
    if let Some(ticks) = events.first_wall_ns {
        source.clock = Clock::new("wall", Some(1_000_000_000));
        source.clock.readings.push(ClockReading { ticks, monotonic_ns: ticks, wall_ns: ticks });
    } else {
        source.clock = Clock::new("line number", None);
        log.note("no_times", || {
            "the log has no times, so a tick is a line; run QEMU with -msg timestamp=on".into()
        });
    }
    let mut trace = input.new_trace(FORMAT.name);
    let interpreters = interpreters(&mut source, log);
    trace.add_source(source, interpreters);
    for track in events.spool.finish(input)? {
        trace.add_track(track);
    }
    Ok(trace)
}
