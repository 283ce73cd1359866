//! Gathers the events of a text into a source and its tracks.

use foldhash::HashSet;
use hvtrace_model::{Clock, Diagnostics, Place, Ticks, Trace};

use super::bodies::{Bodies, Fit};
use super::line::{Event, KERNEL_STACK, Sample, Time};
use super::losses::OpenLosses;
use super::names::Names;
use super::pattern::{Data, Datum};
use super::samples::TextSamples;
use super::shapes::{self, Context, Shapes};
use super::threads::{Threads, number};
use crate::ftrace::DIALECT;
use crate::ftrace::source::empty_source;
use crate::linux::coverage::Coverage;
use crate::{Input, Line, OpenOptions, Result, Spool};

/// The outer frames of a deeper stack are dropped.
const MOST_STACK_BYTES: usize = 16 << 10;

#[derive(PartialEq, Eq)]
pub(super) enum Outcome {
    Read,
    /// The line is cut or changed, and was left out.
    Damaged,
}

/// An event, without its fields.
#[derive(Clone, Copy)]
struct Head {
    line_number: u64,
    id: u32,
    cpu: u32,
    time: Time,
    context: Context,
}

/// A stack whose frames are still being read.
struct Stack {
    head: Head,
    /// Innermost first, with spaces between them.
    functions: Vec<u8>,
}

pub(super) struct Events {
    pub threads: Threads,
    pub losses: OpenLosses,
    pub samples: TextSamples,
    bodies: Bodies,
    names: Names,
    shapes: Shapes,
    spool: Spool,
    payload: Vec<u8>,
    stack: Option<Stack>,
    cpus: HashSet<u32>,
    coverage: Coverage,
    /// The time and the CPU of the latest event.
    latest: Option<(Time, u32)>,
    log: Diagnostics,
}

impl Events {
    pub fn new(log: &Diagnostics) -> Self {
        Self {
            threads: Threads::new(log),
            losses: OpenLosses::default(),
            samples: TextSamples::default(),
            bodies: Bodies::new(),
            names: Names::new(),
            shapes: Shapes::default(),
            spool: Spool::new(),
            payload: Vec::new(),
            stack: None,
            cpus: HashSet::default(),
            coverage: Coverage::default(),
            latest: None,
            log: log.clone(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.latest.is_none()
    }

    pub fn has_cpu(&self, cpu: u32) -> bool {
        self.cpus.contains(&cpu)
    }

    fn end(&self) -> Ticks {
        self.latest.map_or(0, |(time, _)| time.ticks())
    }

    /// Counts events of which nothing is known but that they are missing.
    pub fn add_missing(&mut self, count: u64) {
        if let Some((_, cpu)) = self.latest {
            self.losses.add(cpu, Some(count));
        }
    }

    pub fn add(&mut self, line: &Line<'_>, event: &Event<'_>) -> Outcome {
        self.end_stack();
        let mut data = Data::with_capacity(12);
        let is_stack = event.name == KERNEL_STACK;
        if is_stack {
            data = stack_fields(b"");
        } else {
            let fit = self.bodies.parse(event.name, event.body, &mut data);
            self.names.resolve(event.name, &mut data);
            if self.is_damaged(line, event, fit, &data) {
                return Outcome::Damaged;
            }
        }
        let line_number = line.number;
        let Some(id) = self.shape_of(event, &mut data) else {
            self.log.damage("too_many_kinds", line_number, || {
                format!("line {line_number} is skipped: the file has over 65,536 kinds of event")
            });
            return Outcome::Read;
        };
        if Coverage::WAKES.iter().any(|name| name.as_bytes() == event.name)
            && let Some(cpu) = number(&data, b"target_cpu").filter(|cpu| !self.cpus.contains(cpu))
            && let Some(tid) = number(&data, b"pid")
        {
            self.coverage.see_wake(cpu, tid);
        }
        let context = Context::new(self.threads.logger_of(event, &data), event.flags);
        let head = Head { line_number, id, cpu: event.cpu, time: event.time, context };
        if is_stack && data == stack_fields(b"") {
            self.stack = Some(Stack { head, functions: Vec::new() });
        } else {
            self.push(head, &data);
        }
        Outcome::Read
    }

    pub fn add_sample(&mut self, sample: &Sample<'_>) {
        self.end_stack();
        let cpu = sample.cpu.unwrap_or(0);
        if sample.cpu.is_some() {
            self.losses.end(cpu, sample.time.ticks(), &mut self.spool);
        }
        if sample.time.ticks() >= self.end() {
            self.latest = Some((sample.time, cpu));
        }
        self.samples.begin(sample, self.threads.sampled(sample.thread));
    }

    pub fn add_frame(&mut self, function: &[u8]) {
        let Some(Stack { functions, .. }) = &mut self.stack else { return };
        if functions.len() < MOST_STACK_BYTES {
            functions.extend_from_slice(function);
            functions.push(b' ');
        }
    }

    /// Stores the stack that was being read, if there is one.
    pub fn end_stack(&mut self) {
        self.samples.end(&mut self.spool);
        if let Some(stack) = self.stack.take() {
            self.push(stack.head, &stack_fields(stack.functions.trim_ascii_end()));
        }
    }

    fn push(&mut self, head: Head, data: &Data<'_>) {
        if !shapes::encode(head.context, data, &mut self.payload) {
            self.log.damage("long_line", head.line_number, || {
                format!("the text of line {} is cut at 64 KiB", head.line_number)
            });
        }
        let time = head.time.ticks();
        self.losses.end(head.cpu, time, &mut self.spool);
        self.spool.push(0, Place::Cpu(head.cpu), time, head.id, None, &self.payload);
        self.cpus.insert(head.cpu);
        if time >= self.end() {
            self.latest = Some((head.time, head.cpu));
        }
    }

    fn is_damaged(&self, line: &Line<'_>, event: &Event<'_>, fit: Fit, data: &Data<'_>) -> bool {
        if event.name.is_empty() || fit == Fit::StartOfForm {
            return true;
        }
        // The last line of a cut file may end anywhere, so more is asked of it.
        if line.is_unterminated
            && (event.body.is_empty() || self.shapes.has_fewer_fields(event.name, data))
        {
            return true;
        }
        // `trace-cmd report -R` writes any event as pairs of a name and a value, and so fits no form.
        let is_pairs = data.last().is_some_and(|(name, _)| name != b"text");
        fit == Fit::NoForm && (!is_pairs || self.shapes.ends_early(event.name, data))
    }

    /// The event's id. If there are too many shapes, `data` becomes the body as one text.
    fn shape_of<'a>(&mut self, event: &Event<'a>, data: &mut Data<'a>) -> Option<u32> {
        if let Some(id) = self.shapes.id(event.system, event.name, data) {
            return Some(id);
        }
        *data = vec![(b"text", Datum::Text(event.body))];
        self.shapes.id(event.system, event.name, data)
    }

    pub fn add_to(mut self, trace: &mut Trace, input: &Input, options: &OpenOptions) -> Result<()> {
        let end = self.end();
        self.losses.end_all(end, &mut self.spool);
        let hz = match self.latest {
            Some((Time::Counter(_), _)) => options.hz,
            _ => Some(1_000_000_000),
        };
        let mut source = empty_source();
        source.clock = Clock::new("", hz);
        self.names.finish(self.shapes.events, &mut source);
        source.tasks = self.threads.finish();
        self.samples.add_to(&mut source, &self.log);

        let interpreters = (DIALECT.interpreters)(&mut source, &self.log);
        source.lacks_cpus =
            self.coverage.lacks_cpus(&source.recorded, |cpu| self.cpus.contains(&cpu));
        trace.add_source(source, interpreters);
        for track in self.spool.finish(input)? {
            trace.add_track(track);
        }
        Ok(())
    }
}

fn stack_fields(functions: &[u8]) -> Data<'_> {
    vec![(b"functions", Datum::Text(functions))]
}
