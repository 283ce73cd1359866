//! The text of ftrace's `trace` and `trace_pipe`, of `trace-cmd report` and of `perf script`.

mod bodies;
mod line;
mod names;
mod pattern;
mod shapes;

use foldhash::HashMap;
use hvtrace_model::{Clock, Diagnostics, Place, TaskInfo, TaskKey, TaskKind, Trace};

use super::source::empty_source;
use super::{DIALECT, vcpu_in_name};
use crate::{Confidence, Format, Input, Lines, OpenOptions, Result, Spool};
use bodies::Bodies;
use line::{Event, Line};
use names::Names;
use pattern::{Data, Datum};
use shapes::Shapes;

/// All three texts. They differ in ways that each line reveals.
pub const TEXT: Format = Format {
    name: "ftrace-text",
    description: "the text of ftrace, trace-cmd report or perf script (Linux and KVM)",
    probe,
    open,
};

/// Up to this line, what comes before the first event may be a prompt or a title.
const TITLE_LINES: u64 = 20;

fn probe(input: &Input) -> Confidence {
    let (mut lines, mut events, mut unknown) = (Lines::of_head(input), 0, 0);
    while let Some((number, text)) = lines.next().filter(|_| events + unknown < 64) {
        match line::parse(text) {
            _ if number <= TITLE_LINES && opens_trace(text) => return Confidence::Certain,
            Line::Event(_) | Line::Loss { .. } => events += 1,
            Line::Unknown => unknown += 1,
            Line::Other => {}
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
    let mut reader = Reader::new(input.diagnostics());
    let (mut lines, mut first_unknown, mut held) = (Lines::new(input), None, Vec::new());
    while let Some((number, text)) = lines.next() {
        // Only now is it known whether the line is whole, and by then the loan has ended.
        held.clear();
        held.extend_from_slice(text);
        let cut = lines.is_unterminated();
        match line::parse(&held) {
            Line::Event(event) if cut && !reader.is_usual(&event) => reader.cut(number),
            Line::Unknown if cut && reader.timed.is_some() => reader.cut(number),
            Line::Event(event) => reader.event(number, &event),
            Line::Loss { cpu, count } => reader.loss(cpu, count),
            Line::Other => reader.heading(&held),
            Line::Unknown if reader.timed.is_none() && number <= TITLE_LINES => {
                first_unknown = first_unknown.or(Some(number));
                input.diagnostics().note("title", || {
                    format!("line {number} is taken for a prompt or a title, and is skipped")
                });
            }
            Line::Unknown => {
                first_unknown = first_unknown.or(Some(number));
                input.diagnostics().damage("bad_line", number, || {
                    format!("line {number} is not an event, and is skipped")
                });
            }
        }
    }
    if let (None, Some(number)) = (reader.timed, first_unknown) {
        return Err(input.invalid(format!(
            "it has no events: line {number} is not like `name-tid [cpu] seconds: event: fields`"
        )));
    }
    reader.finish(input, options)
}

struct Reader<'a> {
    diagnostics: &'a Diagnostics,
    bodies: Bodies,
    names: Names,
    shapes: Shapes,
    spool: Spool,
    payload: Vec<u8>,
    tasks: HashMap<u32, TaskInfo>,
    /// Losses that each CPU's next event will end.
    losses: HashMap<u32, Vec<Option<u64>>>,
    /// Whether times are nanoseconds, once an event has shown it.
    timed: Option<bool>,
    latest: u64,
    /// trace-cmd puts an instance's name before the thread's.
    has_instances: bool,
}

impl<'a> Reader<'a> {
    fn new(diagnostics: &'a Diagnostics) -> Self {
        Self {
            diagnostics,
            bodies: Bodies::new(),
            names: Names::new(),
            shapes: Shapes::default(),
            spool: Spool::new(),
            payload: Vec::new(),
            tasks: HashMap::default(),
            losses: HashMap::default(),
            timed: None,
            latest: 0,
            has_instances: false,
        }
    }

    fn heading(&mut self, line: &[u8]) {
        self.has_instances |= line.starts_with(b"cpus=");
        let counts = std::str::from_utf8(line).ok().and_then(|line| {
            let counts = line.strip_prefix("# entries-in-buffer/entries-written: ")?;
            let (kept, written) = counts.split(' ').next()?.split_once('/')?;
            written.parse::<u64>().ok()?.checked_sub(kept.parse().ok()?)
        });
        if let Some(lost @ 1..) = counts {
            self.diagnostics.note("kernel_overrun", || {
                format!("the kernel overwrote {lost} events before the first one here")
            });
        }
    }

    fn cut(&self, number: u64) {
        self.diagnostics
            .truncated(number, || format!("the file ends in the middle of line {number}"));
    }

    fn loss(&mut self, cpu: u32, count: Option<u64>) {
        self.losses.entry(cpu).or_default().push(count);
    }

    fn fields<'l>(&mut self, event: &Event<'l>) -> Data<'l> {
        let mut data = Data::with_capacity(12);
        self.bodies.parse(event.name, event.body, &mut data);
        self.names.resolve(event.name, &mut data);
        data
    }

    /// Whether a last line without an ending looks whole: its fields are not fewer than before.
    fn is_usual(&mut self, event: &Event<'_>) -> bool {
        let fields = self.fields(event).len() + 1;
        let earlier = self.shapes.events.iter().filter(|known| known.name.as_bytes() == event.name);
        !event.body.is_empty()
            && earlier.map(|known| known.fields.len()).min().is_none_or(|least| fields >= least)
    }

    fn event(&mut self, number: u64, event: &Event<'_>) {
        let mut data = self.fields(event);
        let id = self.shapes.id(event.system, event.name, &data).or_else(|| {
            data = vec![(b"text", Datum::Text(event.body))];
            self.shapes.id(event.system, event.name, &data)
        });
        let Some(id) = id else {
            let message =
                || format!("line {number} is skipped: the file has over 65,536 kinds of event");
            return self.diagnostics.damage("too_many_kinds", number, message);
        };
        if !shapes::encode(event.tid, &data, &mut self.payload) {
            self.diagnostics.damage("long_line", number, || {
                format!("the text of line {number} is cut at 64 KiB")
            });
        }
        let place = Place::Cpu(event.cpu);
        if !self.losses.is_empty() {
            for count in self.losses.remove(&event.cpu).unwrap_or_default() {
                self.spool.push_loss(0, place, event.time, count);
            }
        }
        self.spool.push(0, place, event.time, id, None, &self.payload);
        self.timed.get_or_insert(event.timed);
        self.latest = self.latest.max(event.time);
        self.note_thread(event, &data);
    }

    fn note_thread(&mut self, event: &Event<'_>, data: &Data<'_>) {
        if matches!(event.tid, 0 | u32::MAX) {
            return;
        }
        let task = self
            .tasks
            .entry(event.tid)
            .or_insert_with(|| TaskInfo::new(TaskKey::thread(event.tid)));
        let instance =
            event.comm.windows(2).position(|pair| pair == b": ").filter(|_| self.has_instances);
        let comm = instance.map_or(event.comm, |at| event.comm[at + 1..].trim_ascii_start());
        if comm != b"<...>" && task.name.as_ref().is_none_or(|name| name.as_bytes() != comm) {
            task.name = Some(String::from_utf8_lossy(comm).into_owned());
        }
        task.group = event.pid.or(task.group);
        if matches!(event.name, b"kvm_entry" | b"kvm_exit") {
            task.kind = Some(TaskKind::Vcpu);
            if let Some(&(_, Datum::Number(vcpu))) = data.iter().find(|(key, _)| key == b"vcpu_id")
            {
                task.vcpu = Some(vcpu as u32);
            }
        }
    }

    fn finish(mut self, input: &Input, options: &OpenOptions) -> Result<Trace> {
        for (cpu, counts) in self.losses {
            counts
                .into_iter()
                .for_each(|count| self.spool.push_loss(0, Place::Cpu(cpu), self.latest, count));
        }
        let mut source = empty_source();
        source.clock = Clock::new(
            "",
            if self.timed == Some(false) { options.hz } else { Some(1_000_000_000) },
        );
        self.names.finish(self.shapes.events, &mut source);
        source.tasks = self.tasks.into_values().collect();
        source.tasks.sort_by_key(|task| task.key);
        for task in source.tasks.iter_mut().filter(|task| task.kind.is_some()) {
            task.vcpu = task.vcpu.or_else(|| vcpu_in_name(task.name.as_deref()?));
        }

        let mut trace = input.new_trace(TEXT.name);
        let interpreters = (DIALECT.interpreters)(&mut source, input.diagnostics());
        trace.add_source(source, interpreters);
        self.spool.finish(input)?.into_iter().for_each(|track| trace.add_track(track));
        Ok(trace)
    }
}
