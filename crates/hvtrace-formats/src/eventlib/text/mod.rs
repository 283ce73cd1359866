//! Reads the text of `eventlib_format`, in any order.

mod line;
mod sequence;
mod shapes;

use std::sync::Arc;

use hvtrace_arm::id;
use hvtrace_model::{
    Activities, Activity, Diagnostics, Event, Interpreter, Interpreters, Place, Source, Trace,
    Track,
};

use crate::{Confidence, Input, Lines, OpenOptions, Result, Spool};
use sequence::Sequenced;
use shapes::Shapes;

/// The rest of a longer event is dropped.
const MOST_EVENT_BYTES: usize = 64 << 10;

pub(super) fn probe(input: &Input) -> Confidence {
    let mut lines = Lines::of_head(input);
    while let Some((_, text)) = lines.next() {
        // A memory dump may hold such a line too.
        if text.contains(&0) {
            break;
        } else if line::head(text).is_some() {
            return Confidence::Certain;
        }
    }
    Confidence::No
}

/// An event whose next line may add to it.
#[derive(Default)]
struct Open {
    line: u64,
    time: u64,
    name: Vec<u8>,
    pairs: Vec<u8>,
}

struct Reader<'a> {
    log: &'a Diagnostics,
    shapes: Shapes,
    spool: Spool,
    open: Open,
    events: u64,
}

impl Reader<'_> {
    fn close(&mut self, may_be_cut: bool) {
        let Open { line, time, ref name, ref pairs } = self.open;
        if line == 0 {
            return;
        }
        match self.shapes.parse(name, pairs, may_be_cut) {
            Ok(event) => {
                // Each provider numbers its own events, so each gets tracks of its own.
                let place = event.cpu.map_or(Place::Ring(0), Place::Cpu);
                self.spool.push(
                    event.provider,
                    place,
                    time,
                    event.id,
                    event.seq,
                    &self.shapes.payload,
                );
                self.events += 1;
            }
            Err(cause) if may_be_cut => {
                self.log.truncated(line, || {
                    format!("the file ends inside the event of line {line}: {cause}")
                });
            }
            Err(cause) => {
                self.log.damage("bad_event", line, || format!("line {line} is skipped: {cause}"))
            }
        }
        self.open.line = 0;
    }
}

pub(super) fn open(input: &Input, _: &OpenOptions) -> Result<Trace> {
    let (mut trace, log) = (input.new_trace(super::TEXT.name), input.diagnostics());
    let mut reader = Reader {
        log,
        shapes: Shapes::new(log),
        spool: Spool::new(),
        open: Open::default(),
        events: 0,
    };
    let mut lines = Lines::new(input);
    while let Some((number, text)) = lines.next() {
        let text = text.trim_ascii();
        if let Some(head) = line::head(text) {
            reader.close(false);
            (reader.open.line, reader.open.time) = (number, head.time);
            head.name.clone_into(&mut reader.open.name);
            head.rest.clone_into(&mut reader.open.pairs);
        } else if reader.open.line != 0
            && line::continues(text)
            && reader.open.pairs.len() < MOST_EVENT_BYTES
        {
            reader.open.pairs.push(b' ');
            reader.open.pairs.extend_from_slice(text);
        } else if text.iter().any(u8::is_ascii_graphic) && !text.starts_with(b"#") {
            reader.close(false);
            // A prompt or a title may come first.
            if reader.events > 0
                || line::continues(text)
                || matches!(text, [b'[', b' ' | b'0'..=b'9', ..])
            {
                log.damage("bad_line", number, || {
                    format!(
                        "line {number} is skipped: it is not `[ticks] Event name: key=value ...`"
                    )
                });
            }
        }
    }
    reader.close(lines.is_unterminated());
    if reader.events == 0 {
        let cause =
            log.all().first().map(|first| format!("; {}", first.message)).unwrap_or_default();
        return Err(
            input.invalid(format!("no line is an event like `[1] Event name: key=value`{cause}"))
        );
    }
    let mut source = reader.shapes.source();
    let interpreters = interpreters(&mut source, log);
    let source = trace.add_source(source, interpreters);
    for sorted in reader.spool.finish(input)? {
        let log = log.clone();
        trace.add_track(Track::new(source, sorted.place, move || {
            Sequenced::new(sorted.reader(), &log)
        }));
    }
    Ok(trace)
}

/// Whether each CPU has its own task of this id, whatever `vcpuid` it is logged with.
fn is_per_cpu(group: u32) -> bool {
    group >= (*id::SENTINELS.start()).into() && group <= id::IDLE.into()
}

pub(super) fn interpreters(source: &mut Source, log: &Diagnostics) -> Interpreters {
    let (declared, errors) = source.compile_usable_meanings();
    if let Some(error) = errors.first() {
        log.note("bad_meaning", || format!("an event lacks a key, and is not analysed: {error}"));
    }
    // A hypervisor that logs its dispatches numbers those tasks itself.
    if source.schema.named("vcpu_dispatch").next().is_some() {
        return declared;
    }
    Arc::new(move || Box::new(PerCpu(declared())))
}

struct PerCpu(Box<dyn Interpreter>);

impl Interpreter for PerCpu {
    fn interpret(&mut self, event: &Event<'_>, out: &mut Activities) {
        let start = out.len();
        self.0.interpret(event, out);
        for (_, activity) in &mut out[start..] {
            if let (Activity::Running(task), Some(&cpu)) = (activity, event.payload.first_chunk())
                && let hvtrace_model::TaskKey::Member { group, id } = task
                && is_per_cpu(*group)
            {
                *id = u32::from_le_bytes(cpu);
            }
        }
    }
}
