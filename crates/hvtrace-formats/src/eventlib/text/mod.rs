//! Reads the text of `eventlib_format`, in any order.

mod line;
mod reader;
mod sequence;
mod shapes;

use std::sync::Arc;

use hvtrace_arm::id;
use hvtrace_model::{
    Activities, Activity, Diagnostics, Event, Interpreter, Interpreters, Source, Trace, Track,
};

use crate::text::read_with_cuts;
use crate::{Confidence, Input, Lines, OpenOptions, Result};
use sequence::Sequenced;

pub(super) fn probe(input: &Input) -> Confidence {
    let mut lines = Lines::of_head(input);
    while let Some(line) = lines.next() {
        // A memory dump may hold such a line too.
        if line.text.contains(&0) {
            break;
        } else if line::find_head(line.text).is_some() {
            return Confidence::Certain;
        }
    }
    Confidence::No
}

pub(super) fn open(input: &Input, _: &OpenOptions) -> Result<Trace> {
    let events = read_with_cuts(input, |cuts| reader::read(input, cuts))?;
    let log = input.diagnostics();
    let mut trace = input.new_trace(super::TEXT.name);
    let mut source = events.shapes.source();
    let interpreters = interpreters(&mut source, log);
    let source = trace.add_source(source, interpreters);
    for sorted in events.spool.finish(input)? {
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
