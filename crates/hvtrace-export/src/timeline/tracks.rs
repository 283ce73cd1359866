//! Which tracks there are, what they are called, and what the filters leave of them.

use std::io;
use std::ops::Range;

use foldhash::HashMap;
use hvtrace_analysis::Machine;
use hvtrace_engine::{CodeId, TaskId};
use hvtrace_model::{Lane, Selector, TaskKind, Ticks, Trace};

use super::{Canvas, Point};

/// A track, by its lane or its task.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Key {
    Running(usize),
    Hypervisor(usize),
    Interrupts(usize),
    Events(usize),
    Spans(usize),
    States(TaskId),
    Conditions(TaskId),
    Exits(TaskId),
    Calls(TaskId),
    TaskSpans(TaskId),
    TaskCounter(TaskId, CodeId),
    CpuCounter(usize, CodeId),
}

enum Owner {
    Lane(usize),
    Task(TaskId),
}

impl Key {
    /// Whose it is, and the category of its slices.
    fn parts(self) -> (Owner, &'static str) {
        match self {
            Self::Running(lane) => (Owner::Lane(lane), "running"),
            Self::Hypervisor(lane) => (Owner::Lane(lane), "hypervisor"),
            Self::Interrupts(lane) => (Owner::Lane(lane), "interrupt"),
            Self::Events(lane) => (Owner::Lane(lane), "event"),
            Self::Spans(lane) => (Owner::Lane(lane), "span"),
            Self::CpuCounter(lane, _) => (Owner::Lane(lane), "counter"),
            Self::States(task) => (Owner::Task(task), "state"),
            Self::Conditions(task) => (Owner::Task(task), "condition"),
            Self::Exits(task) => (Owner::Task(task), "exit"),
            Self::Calls(task) => (Owner::Task(task), "call"),
            Self::TaskSpans(task) => (Owner::Task(task), "span"),
            Self::TaskCounter(task, _) => (Owner::Task(task), "counter"),
        }
    }
}

/// One row of a track, and the end of its last slice.
struct Level {
    group: u64,
    track: u64,
    free_from: Ticks,
}

pub struct Tracks<'a, C> {
    pub canvas: C,
    /// The machine at the end of the trace.
    pub names: &'a Machine,
    trace: &'a Trace,
    selector: &'a Selector,
    lanes: Vec<Lane>,
    hz: u64,
    groups: HashMap<String, u64>,
    levels: HashMap<Key, Vec<Level>>,
    last_id: u64,
}

impl<'a, C: Canvas> Tracks<'a, C> {
    pub fn new(trace: &'a Trace, selector: &'a Selector, names: &'a Machine, canvas: C) -> Self {
        let (lanes, hz) = (trace.lanes(), crate::rate(trace));
        Self {
            canvas,
            names,
            trace,
            selector,
            lanes,
            hz,
            groups: HashMap::default(),
            levels: HashMap::default(),
            last_id: 0,
        }
    }

    pub fn code_name(&self, code: CodeId) -> String {
        self.names.code_name(self.trace.sources(), code).name
    }

    /// Whether `--vm` takes what a task does.
    pub fn wants(&self, task: Option<TaskId>) -> bool {
        let vms = &self.selector.vms;
        task.map_or(vms.is_all(), |task| self.names.is_in(task, vms))
    }

    /// Where a span goes. A process's ring passes from thread to thread, so there it is the thread's.
    pub fn span_key(&self, lane: usize, task: Option<TaskId>) -> Key {
        let thread = task.filter(|_| !self.lanes[lane].physical);
        thread.map_or(Key::Spans(lane), |task| Key::TaskSpans(self.names.resolve(task)))
    }

    fn shows(&self, key: Key) -> bool {
        match key.parts().0 {
            Owner::Lane(lane) => self.selector.cpus.contains(self.lanes[lane].cpu),
            Owner::Task(task) => {
                self.wants(Some(task)) && self.names.task(task).kind != TaskKind::Idle
            }
        }
    }

    fn describe(&self, key: Key) -> (String, String) {
        let (owner, category) = key.parts();
        let vcpu = match owner {
            Owner::Lane(lane) => self.names.host_vcpu(lane),
            Owner::Task(_) => None,
        };
        let (mut group, who, system) = match (owner, vcpu) {
            // A guest's CPU goes under the vCPU that it is.
            (_, Some(vcpu)) => {
                let who = format!("{} guest", self.names.label(vcpu));
                (self.group_name(vcpu), who, self.names.system_of(vcpu))
            }
            (Owner::Lane(lane), None) => {
                let Lane { cpu, physical, .. } = self.lanes[lane];
                let noun = if physical { "CPU" } else { "Ring" };
                (format!("{noun}s"), format!("{noun} {cpu}"), self.names.system_of_lane(lane))
            }
            (Owner::Task(task), None) => {
                (self.group_name(task), self.names.label(task), self.names.system_of(task))
            }
        };
        // Groups go by their names, and two systems may use the same ids.
        if let Some(system) = system.name() {
            group += &format!(" in {system}");
        }
        let name = match key {
            Key::Running(_) if vcpu.is_some() => format!("{who} threads"),
            Key::Running(_) | Key::States(_) => who,
            Key::Hypervisor(_) => format!("{who} {category}"),
            Key::CpuCounter(_, code) | Key::TaskCounter(_, code) => {
                format!("{who} {}", self.code_name(code))
            }
            _ => format!("{who} {category}s"),
        };
        (group, name)
    }

    fn group_name(&self, task: TaskId) -> String {
        let Some(group) = self.names.group(task) else { return "Other tasks".into() };
        let noun = if self.names.task(task).kind == TaskKind::Vcpu { "VM" } else { "process" };
        match &group.name {
            Some(name) => format!("{name} ({noun} {})", group.id),
            None => format!("{noun} {}", group.id),
        }
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn add_level(&mut self, key: Key) -> io::Result<Level> {
        let (group_name, name) = self.describe(key);
        let group = match self.groups.get(&group_name) {
            Some(&group) => group,
            None => {
                let group = self.next_id();
                self.canvas.group(group, &group_name)?;
                *self.groups.entry(group_name).or_insert(group)
            }
        };
        let track = self.next_id();
        self.canvas.track(track, group, &name, key.parts().1 == "counter")?;
        Ok(Level { group, track, free_from: 0 })
    }

    fn ns(&self, time: Ticks) -> u64 {
        crate::nanoseconds(time.saturating_sub(self.names.start().ticks()), self.hz)
    }

    /// A place for `span` on the track's first free row: a nested slice is known before the one
    /// around it. A moment goes on the first row.
    fn place(&mut self, key: Key, start: Ticks, end: Option<Ticks>) -> io::Result<Point> {
        let ns = self.ns(start);
        loop {
            let mut levels = self.levels.entry(key).or_default().iter_mut();
            if let Some(level) = levels.find(|level| end.is_none() || level.free_from <= start) {
                level.free_from = end.unwrap_or(level.free_from);
                return Ok(Point { group: level.group, track: level.track, ns });
            }
            let level = self.add_level(key)?;
            self.levels.entry(key).or_default().push(level);
        }
    }

    pub fn point(&mut self, key: Key, time: Ticks) -> io::Result<Point> {
        self.place(key, time, None)
    }

    /// Draws the part of `span` that is selected. `ticks` is its figure, if that is not its length.
    pub fn slice(
        &mut self,
        key: Key,
        span: Range<Ticks>,
        name: &str,
        ticks: Option<Ticks>,
    ) -> io::Result<()> {
        let window = &self.selector.window;
        let (starts_inside, span) = (window.contains(span.start), window.clip(span));
        if !self.shows(key) || span.is_empty() && !starts_inside {
            return Ok(());
        }
        let (start, end_ns) = (self.place(key, span.start, Some(span.end))?, self.ns(span.end));
        self.canvas.slice(
            start,
            end_ns,
            key.parts().1,
            name,
            ticks.unwrap_or(span.end - span.start),
        )
    }

    pub fn counter(&mut self, key: Key, time: Ticks, value: i64) -> io::Result<()> {
        if !self.shows(key) || !self.selector.window.contains(time) {
            return Ok(());
        }
        let (at, name) = (self.point(key, time)?, self.describe(key).1);
        self.canvas.counter(at, &name, value)
    }

    /// An arrow between two tasks' states.
    pub fn flow(&mut self, name: &str, ends: [(TaskId, Ticks); 2]) -> io::Result<()> {
        let ends = ends.map(|(task, time)| (Key::States(self.names.resolve(task)), time));
        if !ends.iter().all(|&(key, time)| self.shows(key) && self.selector.window.contains(time)) {
            return Ok(());
        }
        let (from, to) = (self.point(ends[0].0, ends[0].1)?, self.point(ends[1].0, ends[1].1)?);
        let id = self.next_id();
        self.canvas.flow(id, name, from, to)
    }
}
