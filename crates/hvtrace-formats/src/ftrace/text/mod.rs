//! The text of ftrace's `trace` and `trace_pipe`, of `trace-cmd report` and of `perf script`.

mod bodies;
mod events;
mod line;
mod losses;
mod names;
mod pattern;
mod reader;
mod samples;
mod shapes;
mod threads;

use hvtrace_model::Trace;

use crate::text::{read_with_cuts, without_prefixes};
use crate::{Confidence, Format, Input, Lines, OpenOptions, Result};
use line::{Parsed, Parser};
use reader::TITLE_LINES;

/// All three texts. They differ in ways that each line reveals.
pub const TEXT: Format = Format {
    name: "ftrace-text",
    description: "the text of ftrace, trace-cmd report or perf script (Linux and KVM)",
    probe,
    open,
};

/// A probe stops after this many lines that are not comments.
const PROBED_LINES: u32 = 64;

fn probe(input: &Input) -> Confidence {
    let mut lines = Lines::of_head(input);
    let mut parser = Parser::new();
    let mut events = 0;
    let mut unknown = 0;
    while let Some(line) = lines.next().filter(|_| events + unknown < PROBED_LINES) {
        let text = without_prefixes(line.text);
        if line.number <= TITLE_LINES && opens_trace(text) {
            return Confidence::Certain;
        }
        match parser.parse(text) {
            Parsed::Event(_) | Parsed::Sample(_) | Parsed::Loss { .. } => events += 1,
            Parsed::Unknown => unknown += 1,
            Parsed::Frame(_) | Parsed::Place(_) | Parsed::Other => {}
        }
    }
    match events {
        0 => Confidence::No,
        _ if events >= unknown => Confidence::Likely,
        _ => Confidence::Possible,
    }
}

fn opens_trace(line: &[u8]) -> bool {
    line.starts_with(b"# tracer: ")
        || line.strip_prefix(b"cpus=").and_then(pattern::decimal).is_some()
}

fn open(input: &Input, options: &OpenOptions) -> Result<Trace> {
    let events = read_with_cuts(input, |cuts| reader::read(input, cuts))?;
    let mut trace = input.new_trace(TEXT.name);
    events.add_to(&mut trace, input, options)?;
    Ok(trace)
}
