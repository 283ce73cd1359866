//! The observer that turns a machine's facts into rows.

use std::collections::BTreeMap;

use hvtrace_engine::{
    Call, CodeId, ConditionSpan, DeepIdle, Fact, Irq, Machine, Moment, Observer, Period, Phase,
    RoundTrip, RoundTrips, StateSpan, Stretch, TaskId, Usage,
};
use hvtrace_model::{Activity, Origin, Ticks, Trace};

use super::conditions::ConditionRows;
use super::devices::DeviceRows;
use super::links::{Link, Links, Sender};
use super::names::Names;
use super::row::RowWriter;
use super::store::Store;
use super::summary::{FIRST_TASK, Kind, SIGN, SWITCHING, Span, UNKNOWN};

/// Spans nested deeper than this are not drawn.
const DEEPEST: usize = 6;
/// Counters beyond this many are not drawn.
const MOST_COUNTERS: usize = 4096;

pub struct LaneRows {
    pub holders: RowWriter,
    pub exits: RowWriter,
    pub interrupts: RowWriter,
    pub idle_states: RowWriter,
    pub gaps: RowWriter,
    pub sent: RowWriter,
    /// Whose the last span of `exits` is. Two tasks' exits that touch must stay two spans.
    last_to_exit: Option<TaskId>,
    /// How many gaps are open, and since when.
    open_gaps: (u32, Ticks),
}

pub struct TaskRows {
    pub states: RowWriter,
    pub calls: RowWriter,
    pub links: RowWriter,
    pub sent: RowWriter,
}

/// Whose a counter or a marker is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Lane(usize),
    Task(TaskId),
}

/// The user's own spans, with a row for each depth.
#[derive(Default)]
pub struct Marks {
    pub rows: Vec<RowWriter>,
    open: Vec<Span>,
    /// Open ones beyond [`DEEPEST`].
    hidden: u64,
}

impl Marks {
    fn add(&mut self, span: Span, store: &mut Store) {
        let depth = self.open.len().min(DEEPEST - 1);
        self.rows.resize_with(self.rows.len().max(depth + 1), || RowWriter::new(Kind::Marks));
        self.rows[depth].push(span, store);
    }

    fn begin(&mut self, span: Span) {
        if self.open.len() < DEEPEST { self.open.push(span) } else { self.hidden += 1 }
    }

    fn end(&mut self, end: Ticks, store: &mut Store) {
        if self.hidden > 0 {
            self.hidden -= 1;
        } else if let Some(open) = self.open.pop() {
            self.add(Span { end: end.max(open.start), ..open }, store);
        }
    }

    fn end_all(&mut self, end: Ticks, store: &mut Store) {
        self.hidden = 0;
        (0..self.open.len()).for_each(|_| self.end(end, store));
    }
}

pub struct Recorder {
    start: Ticks,
    pub store: Store,
    pub names: Names,
    pub lanes: Vec<LaneRows>,
    pub tasks: Vec<TaskRows>,
    pub marks: BTreeMap<Owner, Marks>,
    /// By name and owner: the row, and the value that holds now.
    pub counters: BTreeMap<(u64, Owner), (RowWriter, Span)>,
    pub devices: DeviceRows,
    pub conditions: ConditionRows,
    pub has_checkpoints: bool,
    pub has_samples: bool,
    links: Links,
}

impl Recorder {
    pub fn new(trace: &Trace, store: Store) -> Self {
        let lane = |_| LaneRows {
            holders: RowWriter::new(Kind::Holders),
            exits: RowWriter::new(Kind::Exits),
            interrupts: RowWriter::new(Kind::Interrupts),
            idle_states: RowWriter::new(Kind::IdleStates),
            gaps: RowWriter::new(Kind::Gaps),
            sent: RowWriter::new(Kind::Sent),
            last_to_exit: None,
            open_gaps: (0, 0),
        };
        Self {
            start: trace.first_time().unwrap_or(0),
            devices: DeviceRows::new(trace.sources()),
            conditions: ConditionRows::default(),
            has_checkpoints: false,
            has_samples: false,
            store,
            names: Names::new(),
            lanes: trace.lanes().iter().map(lane).collect(),
            tasks: Vec::new(),
            marks: BTreeMap::new(),
            counters: BTreeMap::new(),
            links: Links::default(),
        }
    }

    /// Ends all that is open at the end of the trace.
    pub fn close(&mut self, machine: &Machine) {
        let end = machine.now().ticks().saturating_sub(self.start);
        let store = &mut self.store;
        self.conditions.close(machine, store);
        for lane in self.lanes.iter_mut().filter(|lane| lane.open_gaps.0 > 0) {
            lane.gaps.push(Span { start: lane.open_gaps.1.min(end), end, key: 0 }, store);
        }
        self.marks.values_mut().for_each(|marks| marks.end_all(end, store));
        for (row, last) in self.counters.values_mut() {
            row.push(Span { end: end.max(last.start), ..*last }, store);
        }
    }

    #[inline(always)]
    fn span(&self, period: Period, key: u64) -> Span {
        let start = period.start.ticks().saturating_sub(self.start);
        Span { start, end: period.end.ticks().saturating_sub(self.start).max(start), key }
    }

    #[inline(always)]
    fn task(&mut self, id: TaskId) -> (&mut TaskRows, &mut Store) {
        if id.index() >= self.tasks.len() {
            self.add_task(id);
        }
        (&mut self.tasks[id.index()], &mut self.store)
    }

    #[cold]
    fn add_task(&mut self, id: TaskId) {
        self.tasks.resize_with(id.index() + 1, || TaskRows {
            states: RowWriter::new(Kind::States),
            calls: RowWriter::new(Kind::Calls),
            links: RowWriter::new(Kind::Links),
            sent: RowWriter::new(Kind::Sent),
        });
    }

    fn link(&mut self, link: Option<Link>) {
        let Some(link) = link else { return };
        let arriving = self.span(link.period, link.arriving_key());
        let (rows, store) = self.task(link.target);
        rows.links.push(arriving, store);

        let leaving = Span { key: link.leaving_key(), ..arriving };
        match link.sender {
            Sender::Task(task) => {
                let (rows, store) = self.task(task);
                rows.sent.push(leaving, store);
            }
            Sender::Lane(lane) => self.lanes[lane].sent.push(leaving, &mut self.store),
        }
    }

    #[inline(never)]
    fn rarer(&mut self, machine: &Machine, origin: &Origin, activity: &Activity) {
        let moment = self.span(machine.now().until(machine.now()), 0);
        let lane = &mut self.lanes[origin.lane];
        let actor = machine.current(origin.lane);
        let owner = actor.map_or(Owner::Lane(origin.lane), Owner::Task);
        match *activity {
            Activity::GapBegin => {
                let (open, since) = lane.open_gaps;
                lane.open_gaps = (open + 1, if open == 0 { moment.start } else { since });
                self.links.forget();
                // The ends of open spans may be in the gap.
                if let Some(marks) = self.marks.get_mut(&owner) {
                    marks.end_all(moment.end, &mut self.store);
                }
            }
            Activity::GapEnd if lane.open_gaps.0 > 0 => {
                lane.open_gaps.0 -= 1;
                if let (0, since) = lane.open_gaps {
                    lane.gaps
                        .push(Span { start: since.min(moment.end), ..moment }, &mut self.store);
                }
            }
            Activity::Message { step, token, peer } => {
                let link = self.links.message(machine, origin.lane, (step, token, peer));
                self.link(link);
            }
            Activity::Device(ref activity) => {
                self.devices.add(origin, moment.end, activity, &mut self.names, &mut self.store);
            }
            Activity::Sample(_) => self.has_samples = true,
            Activity::Marker(ref name) => {
                self.has_checkpoints = true;
                let span = Span { key: self.names.text(name), ..moment };
                self.marks.entry(owner).or_default().add(span, &mut self.store);
            }
            Activity::SpanBegin(ref name) => {
                let span = Span { key: self.names.text(name), ..moment };
                self.marks.entry(owner).or_default().begin(span);
            }
            Activity::SpanEnd => {
                self.marks.entry(owner).or_default().end(moment.end, &mut self.store);
            }
            Activity::Counter { name, of_task, value } => {
                let name = self.names.code(Some(CodeId::new(origin.source, name)));
                let which = (name, if of_task { owner } else { Owner::Lane(origin.lane) });
                let next = Span { key: value as u64 ^ SIGN, ..moment };
                if let Some((row, last)) = self.counters.get_mut(&which) {
                    row.push(Span { end: next.start.max(last.start), ..*last }, &mut self.store);
                    *last = next;
                } else if self.counters.len() < MOST_COUNTERS {
                    self.counters.insert(which, (RowWriter::new(Kind::Counter), next));
                }
            }
            _ => {}
        }
    }
}

/// What each kind of fact adds.
impl Recorder {
    #[inline(always)]
    fn stretch(&mut self, stretch: &Stretch) {
        let holder = match (stretch.phase, stretch.task) {
            _ if stretch.usage == Usage::Idle => return,
            (Phase::Switching, _) => SWITCHING,
            (Phase::Unknown, _) | (_, None) => UNKNOWN,
            (_, Some(task)) => FIRST_TASK + task.index() as u64,
        };
        let span = self.span(stretch.period, holder);
        let lane = &mut self.lanes[stretch.lane];
        lane.holders.extend(span, &mut self.store);
        let phase = match stretch.phase {
            Phase::Handling => 0,
            Phase::UserSpace => 1,
            Phase::Polling => 2,
            _ => return,
        };
        let key = self.names.code(stretch.reason) << 2 | phase;
        if lane.last_to_exit == stretch.task {
            lane.exits.extend(Span { key, ..span }, &mut self.store);
        } else {
            lane.exits.push(Span { key, ..span }, &mut self.store);
            lane.last_to_exit = stretch.task;
        }
    }

    fn state(&mut self, state: &StateSpan) {
        let link = self.links.state(state);
        self.link(link);
        if !state.period.is_empty() {
            let key = self.names.code(state.slept_in.or(state.why)) << 3 | state.state as u64;
            let span = self.span(state.period, key);
            let (rows, store) = self.task(state.task);
            rows.states.push(span, store);
        }
    }

    fn condition(&mut self, condition: &ConditionSpan) {
        let times = self.span(condition.period, 0);
        self.conditions.add(condition, times, &mut self.names, &mut self.store);
    }

    #[inline(always)]
    fn call(&mut self, call: &Call) {
        let key = self.names.code(Some(call.code));
        let span = self.span(call.period(), key);
        let (rows, store) = self.task(call.task);
        rows.calls.push(span, store);
    }

    fn irq(&mut self, irq: &Irq) {
        let key = self.names.code(Some(irq.code));
        let span = self.span(irq.period(), key);
        self.lanes[irq.lane].interrupts.push(span, &mut self.store);
    }

    fn deep_idle(&mut self, idle: &DeepIdle) {
        let key = self.names.code(Some(idle.state));
        let span = self.span(idle.period, key);
        self.lanes[idle.lane].idle_states.push(span, &mut self.store);
    }
}

impl Observer for Recorder {
    fn needs_time_order(&self) -> bool {
        false
    }

    #[inline(always)]
    fn observe(&mut self, fact: Fact<'_>) {
        match fact {
            Fact::Stretch(stretch) => self.stretch(stretch),
            Fact::State(state) => self.state(state),
            Fact::Condition(condition) => self.condition(condition),
            Fact::Call(call) => self.call(call),
            Fact::Irq(irq) => self.irq(irq),
            Fact::DeepIdle(idle) => self.deep_idle(idle),
            Fact::Virq(virq) => {
                let link = self.links.virq(virq);
                self.link(link);
            }
            Fact::Activity(machine, origin, activity) => match activity {
                Activity::Call(_) | Activity::GuestEntry | Activity::GuestExit { .. } => {}
                Activity::State { .. } | Activity::Wake(_) | Activity::WakeByInterrupt(_) => {
                    self.links.logged_on(origin.lane);
                }
                _ => self.rarer(machine, origin, activity),
            },
            Fact::Exit(..) | Fact::Switch(_) | Fact::Delay(..) => {}
        }
    }

    #[inline(always)]
    fn calls(&mut self, _: usize, task: TaskId, calls: impl Iterator<Item = (Moment, CodeId)>) {
        self.task(task);
        let row = &mut self.tasks[task.index()].calls;
        for (time, code) in calls {
            let start = time.ticks().saturating_sub(self.start);
            let key = self.names.code(Some(code));
            row.push(Span { start, end: start, key }, &mut self.store);
        }
    }

    #[inline(always)]
    fn round_trips(&mut self, trips: &mut RoundTrips<'_>) {
        let lane = trips.lane();
        let task = trips.task();
        self.lanes[lane].last_to_exit = Some(task);
        let mut held: Option<Period> = None;
        for RoundTrip { entered, exit } in trips {
            let since = held.map_or(entered, |held| held.start);
            held = Some(since.until(exit.period.end));
            if !exit.period.is_empty() {
                let key = self.names.code(exit.reason) << 2;
                let span = self.span(exit.period, key);
                self.lanes[lane].exits.push(span, &mut self.store);
            }
        }
        if let Some(held) = held.filter(|held| !held.is_empty()) {
            let span = self.span(held, FIRST_TASK + task.index() as u64);
            self.lanes[lane].holders.extend(span, &mut self.store);
        }
    }
}
