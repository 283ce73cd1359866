//! A line for each entry.

use std::io::{self, Write};

use anyhow::Result;
use hvtrace_model::{Entry, Event, Mark, Origin, TaskKey, Ticks, Trace, TypeCache};
use serde_json::json;

use super::Args;
use super::buffer::{Buffer, Piece};
use super::plan::Plan;
use super::stamp::Stamp;
use super::values::Syntax;
use crate::output::Stdout;
use crate::render::counted;

/// What a pipe holds.
const FLUSH_BYTES: usize = 60 << 10;

pub struct Printer<'a> {
    trace: &'a Trace,
    args: &'a Args,
    syntax: Syntax,
    stamp: Stamp,
    plans: TypeCache<Plan>,
    /// For each track, what stands between an event's time and its name, but for `seq`.
    places: Vec<Piece>,
    buffer: Buffer,
    out: Stdout,
    events: u64,
    unshown_losses: u64,
}

impl<'a> Printer<'a> {
    pub fn new(trace: &'a Trace, args: &'a Args, out: Stdout) -> Result<Self> {
        let mut printer = Self {
            trace,
            args,
            syntax: if args.json { Syntax::Json } else { Syntax::Text },
            stamp: Stamp::new(trace, args.time)?,
            plans: TypeCache::default(),
            places: Vec::new(),
            buffer: Buffer::default(),
            out,
            events: 0,
            unshown_losses: 0,
        };
        printer.places = trace.origins().iter().map(|origin| printer.place(origin, None)).collect();
        Ok(printer)
    }

    /// The events written so far.
    pub fn events(&self) -> u64 {
        self.events
    }

    #[inline(always)]
    pub fn entry(&mut self, origin: &Origin, entry: &Entry<'_>) -> io::Result<()> {
        match *entry {
            Entry::Event(ref event) => self.event(origin, event),
            Entry::Mark(time, mark) => self.mark(origin, time, mark),
        }
        if self.buffer.len() >= FLUSH_BYTES { self.flush() } else { Ok(()) }
    }

    /// Writes an event's line, of which `rest` writes all from the name on.
    pub fn line(
        &mut self,
        origin: &Origin,
        time: Ticks,
        seq: u64,
        rest: impl FnOnce(&mut Buffer, Syntax),
    ) -> io::Result<()> {
        self.begin_line(origin, time, seq);
        self.events += 1;
        let syntax = self.syntax;
        self.text(|out| rest(out, syntax))
    }

    /// Writes anything at all.
    pub fn text(&mut self, write: impl FnOnce(&mut Buffer)) -> io::Result<()> {
        write(&mut self.buffer);
        if self.buffer.len() >= FLUSH_BYTES { self.flush() } else { Ok(()) }
    }

    /// Returns the number of losses that the output does not show.
    pub fn finish(mut self) -> io::Result<u64> {
        for diagnostic in self.trace.diagnostics.all().iter().filter(|_| self.args.marks) {
            let mut line = serde_json::json!(diagnostic);
            line["mark"] = "diagnostic".into();
            self.buffer.put(format!("{line}\n"));
        }
        self.flush().map(|()| self.unshown_losses)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.write_all(self.buffer.as_bytes()).map(|()| self.buffer.clear())
    }

    #[inline(always)]
    fn begin_line(&mut self, origin: &Origin, time: Ticks, seq: u64) {
        let out = &mut self.buffer;
        if self.syntax == Syntax::Json {
            out.fixed(b"{\"time\":");
            out.decimal(time);
            out.piece(&self.places[origin.track]);
            out.decimal(seq);
            out.fixed(b",\"name\":");
        } else {
            self.stamp.write(out, time);
            out.piece(&self.places[origin.track]);
        }
    }

    #[inline(always)]
    fn event(&mut self, origin: &Origin, event: &Event<'_>) {
        self.begin_line(origin, event.time, event.seq);
        let style = (self.syntax, self.args.numeric);
        let plan = self.plans.get(self.trace.sources(), origin.source, event, |source, known| {
            Plan::new(known, event.payload, &source.schema, style)
        });
        plan.write(&mut self.buffer, event.payload);
        self.events += 1;
    }

    #[cold]
    fn mark(&mut self, origin: &Origin, time: Ticks, mark: Mark) {
        let lost = |count: Option<u64>| count.map_or("some events".into(), |n| counted(n, "event"));
        let (name, count, text) = match mark {
            Mark::Complete => return,
            Mark::Writer(task) => {
                return self.places[origin.track] = self.place(origin, Some(task));
            }
            Mark::Losing => ("losing", None, "events are missing from here".into()),
            Mark::Lost(n) => ("lost", Some(n), format!("lost {} up to here", lost(n))),
            Mark::LostBefore(n) => ("lost_before", Some(n), format!("lost {} earlier", lost(n))),
            Mark::Masked(true) => ("masked", None, "scheduling events switched off".into()),
            Mark::Masked(false) => ("unmasked", None, "scheduling events switched on".into()),
        };
        if self.syntax == Syntax::Text {
            self.stamp.write(&mut self.buffer, time);
            self.buffer.piece(&self.places[origin.track]);
            self.buffer.put(format!("-- {text} --\n"));
        } else if self.args.marks {
            let mut line = json!({ "time": time, "cpu": origin.cpu, "mark": name });
            if let Some(count) = count {
                line["count"] = count.into();
            }
            self.buffer.put(format!("{line}\n"));
        } else {
            self.unshown_losses += u64::from(count.is_some());
        }
    }

    fn place(&self, origin: &Origin, writer: Option<TaskKey>) -> Piece {
        let (sources, mut text) = (self.trace.sources(), Buffer::default());
        let is_json = self.syntax == Syntax::Json;
        let cpu = origin.cpu;
        text.put(if is_json { format!(",\"cpu\":{cpu}") } else { format!(" [{cpu:03}]") });
        if sources.len() > 1 {
            text.put(if is_json { ",\"source\":" } else { " " });
            self.syntax.name(&mut text, &sources[origin.source].name);
        }
        if let Some(id) = writer.map(TaskKey::id) {
            text.put(if is_json { format!(",\"tid\":{id}") } else { format!(" tid {id}") });
        }
        text.put(if is_json { ",\"seq\":" } else { " " });
        text.take()
    }
}
