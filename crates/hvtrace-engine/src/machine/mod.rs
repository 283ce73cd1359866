//! The state of the traced machine: who runs where, who waits, and what is open.
//!
//! It is a plain value. Clone or serialise it at any moment, and a copy goes on from there with the
//! same facts as the original: that is how a trace is analysed in pieces.
//!
//! Time is judged when it ends, not when it starts. The record that closes a stretch often says
//! what it was, or shows that records are missing; then it is unknown.

mod codes;
mod exits;
mod facts;
mod gaps;
mod handlers;
mod linux;
mod runs;
mod scheduling;
mod tasks;

pub use codes::{CodeId, CodeName};
pub use facts::{
    Call, Exit, Irq, Observer, Phase, RoundTrip, StateSpan, Stretch, SwitchStep, Usage, Virq,
    VirqStep,
};
pub use runs::Unordered;
pub use tasks::{Group, Task, TaskId};

use foldhash::HashMap;
use hvtrace_model::{
    Activity, AddressSpace, Description, Origin, RunState, TaskKind, Ticks, Topic, Trace,
    VirqTarget,
};
use serde::{Deserialize, Serialize};

/// See the [module](self).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Machine {
    start: Ticks,
    now: Ticks,
    selected: bool,
    sources: Vec<SourceTraits>,
    cpus: Vec<Cpu>,
    tasks: Vec<Task>,
    by_key: HashMap<u64, TaskId>,
    groups: Vec<Group>,
    group_by_id: HashMap<u32, usize>,
    code_names: HashMap<CodeId, String>,
    threads: linux::Threads,
    /// Open gaps that may hide a change of any task's state.
    blinding_gaps: u32,
    /// Until then some CPU's records had been overwritten, which hides as much as a gap.
    blind_until: Ticks,
    /// When the latest gap ended.
    last_gap: Ticks,
    /// The tasks whose state is not in doubt, so that a gap need not visit the others.
    trusted: Vec<TaskId>,
    contradictions: u64,
    /// Whether any event has said that a task left a CPU or got one.
    pub saw_states: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct SourceTraits {
    default_kind: TaskKind,
    schedules: bool,
    enters_guests: bool,
}

/// One lane.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Cpu {
    physical: bool,
    task: Option<TaskId>,
    /// When the open stretch began.
    since: Ticks,
    /// Who left last, and when, until the next task has entered its guest.
    left: Option<(TaskId, Ticks)>,
    switching_since: Option<Ticks>,
    irqs: Vec<Irq>,
    gaps: u32,
    writer: Option<TaskId>,
    idle: Option<TaskId>,
}

impl Machine {
    /// The machine as it is before the trace's first event, which this reads ahead to find.
    pub fn new(trace: &Trace) -> Self {
        let openings = trace.openings();
        let start = openings.first().unwrap_or(0);
        let mut machine = Self {
            start,
            now: start,
            selected: true,
            sources: Vec::new(),
            cpus: Vec::new(),
            tasks: Vec::new(),
            by_key: HashMap::default(),
            groups: Vec::new(),
            group_by_id: HashMap::default(),
            code_names: HashMap::default(),
            threads: linux::Threads::default(),
            blinding_gaps: 0,
            blind_until: 0,
            last_gap: 0,
            trusted: Vec::new(),
            contradictions: 0,
            saw_states: false,
        };
        machine.widen(trace);
        for (track, tally) in trace.tracks().iter().zip(&openings.tracks) {
            let overwritten = tally.opens_with_loss && !trace.sources()[track.source].keeps_oldest;
            if overwritten && machine.sources[track.source].schedules {
                machine.blind_until = machine.blind_until.max(tally.first);
            }
        }
        machine.describe_sources(trace, 0);
        machine
    }

    /// Takes in the sources and lanes that a growing trace has gained.
    pub fn grow(&mut self, trace: &Trace) {
        let known = self.sources.len();
        self.widen(trace);
        self.describe_sources(trace, known);
    }

    fn widen(&mut self, trace: &Trace) {
        let traits = |source: &hvtrace_model::Source| SourceTraits {
            default_kind: source.default_kind,
            schedules: [Topic::Scheduling, Topic::Wakeups]
                .iter()
                .any(|t| source.topics.contains_key(t)),
            enters_guests: source.topics.contains_key(&Topic::Exits),
        };
        let cpu = |lane: &hvtrace_model::Lane| Cpu {
            physical: lane.physical,
            since: self.now,
            ..Cpu::default()
        };
        self.sources = trace.sources().iter().map(traits).collect();
        self.cpus.extend(trace.lanes().iter().skip(self.cpus.len()).map(cpu));
        self.threads.list(trace);
    }

    /// The first `known` sources have had their tasks described; their VMs may have new names.
    fn describe_sources(&mut self, trace: &Trace, known: usize) {
        let groups = trace.sources().iter().take(known).flat_map(|source| &source.groups);
        groups.for_each(|group| self.describe_group(group));
        for (index, source) in trace.sources().iter().enumerate().skip(known) {
            source.groups.iter().for_each(|group| self.describe_group(group));
            for info in source.tasks.iter().filter(|info| !linux::Threads::can_wait(info)) {
                let task = self.describe_task(info, index);
                // A host thread is known to be a vCPU by its entries, so it is outside until the first.
                if info.key.group().is_none() && info.kind == Some(TaskKind::Vcpu) {
                    self.note_entries(task);
                }
                if let Some(state) = info.initial_state {
                    self.enter_state(task, state, None);
                    self.tasks[task.index()].presumed = true;
                }
            }
        }
    }

    /// How many tasks there have been.
    pub fn task_count(&self) -> usize {
        self.tasks.len()
    }

    /// The time of the trace's first event.
    pub fn start(&self) -> Ticks {
        self.start
    }

    /// The time of the latest activity.
    pub fn now(&self) -> Ticks {
        self.now
    }

    /// The task that holds a lane, or else the thread that writes it.
    #[inline]
    pub fn current(&self, lane: usize) -> Option<TaskId> {
        self.cpus[lane].task.or(self.cpus[lane].writer)
    }

    /// The innermost interrupt that a lane is handling.
    pub fn open_irq(&self, lane: usize) -> Option<&Irq> {
        self.cpus[lane].irqs.last()
    }

    /// How often a record showed that others are missing, outside any known gap.
    pub fn contradictions(&self) -> u64 {
        self.contradictions
    }

    /// Says whether a filter takes the event whose activities come next. Exits, calls and
    /// interrupts that they open remember it; the machine's state does not depend on it.
    pub fn select(&mut self, selected: bool) {
        self.selected = selected;
    }

    /// What [`Machine::select`] was last told.
    pub fn is_selected(&self) -> bool {
        self.selected
    }

    /// Takes the next activity. A time earlier than the last one's counts as that time.
    #[inline(always)]
    pub fn apply(
        &mut self,
        origin: &Origin,
        time: Ticks,
        activity: &Activity,
        out: &mut impl Observer,
    ) {
        self.now = self.now.max(time);
        let code = |code| CodeId::new(origin.source, code);
        match *activity {
            Activity::Call(call) => self.call(origin, code(call), out),
            Activity::GuestEntry => self.guest_entry(origin, out),
            Activity::GuestExit { reason, pc } => {
                self.guest_exit(origin, reason.map(code), pc, out)
            }
            Activity::CallBegin(call) => self.call_begin(origin, code(call), out),
            Activity::CallEnd => self.call_end(origin.lane, out),
            _ => self.apply_rarer(origin, activity, out),
        }
        out.activity(self, origin, self.now, activity);
    }

    fn apply_rarer(&mut self, origin: &Origin, activity: &Activity, out: &mut impl Observer) {
        let (lane, source) = (origin.lane, origin.source);
        let code = |code| CodeId::new(source, code);
        match *activity {
            Activity::ExitReason(reason) => self.amend_exit(lane, |exit| {
                exit.reason.get_or_insert(code(reason));
            }),
            Activity::ExitAccess { space, address, write } => self.amend_exit(lane, |exit| {
                // A fault is often only the way in which a device access was trapped.
                let fault = matches!(exit.access, Some((AddressSpace::Memory, ..)));
                if exit.access.is_none() || (fault && space == AddressSpace::Mmio) {
                    exit.access = Some((space, address, write));
                }
            }),
            Activity::UserSpace(entered) => self.user_space(lane, entered, out),
            Activity::HaltPolled { ticks } => self.halt_polled(lane, ticks, out),
            Activity::HaltWaited { ticks } => self.halt_waited(lane, ticks),
            Activity::Running(key) => {
                let task = self.intern_on(key, origin);
                self.seen_running(lane, task, out);
            }
            Activity::State { task, from, to, why } => {
                let task = self.intern_on(task, origin);
                self.change_state(lane, task, from, to, why.map(code), out);
            }
            Activity::Leave { to, why } => {
                if let Some(task) = self.cpus[lane].task {
                    self.change_state(lane, task, None, to, why.map(code), out);
                }
            }
            Activity::Wake(key) => {
                let task = self.intern_on(key, origin);
                if !matches!(self.task(task).state, RunState::Running | RunState::Runnable) {
                    self.wake(lane, task, out);
                }
            }
            Activity::Priority { task, priority } => {
                let task = self.intern(task, source);
                self.tasks[task.index()].priority = Some(priority);
            }
            Activity::SwitchBegin => self.switch_begin(lane, out),
            Activity::SwitchEnd => self.switch_end(lane, true, out),
            Activity::SwitchCancelled => self.switch_end(lane, false, out),
            Activity::TaskEnded(key) => {
                self.find(key).into_iter().for_each(|task| self.end_task(task, out))
            }
            Activity::GroupEnded(id) => {
                self.end_group(id).into_iter().for_each(|task| self.end_task(task, out))
            }
            Activity::Describe(ref description) => match **description {
                Description::Task(ref info) => _ = self.describe_task(info, source),
                Description::Sibling { task, of } => self.make_sibling(task, of, source),
                Description::Group(ref info) => self.describe_group(info),
                Description::Code(named, ref name) => {
                    _ = self.code_names.insert(code(named), name.clone())
                }
            },
            Activity::IrqBegin(irq) => self.irq_begin(lane, code(irq), out),
            Activity::IrqEnd(irq) => self.irq_end(lane, code(irq), out),
            Activity::Irq { irq, ticks } => self.whole_irq(lane, code(irq), ticks, out),
            Activity::VirqInjected { irq, target } => {
                let task = match target {
                    VirqTarget::InOwnVm(id) => {
                        let Some(task) = self.own_vcpu(lane, id) else { return };
                        task
                    }
                    VirqTarget::Task(key) => self.intern(key, source),
                    VirqTarget::Running => self.actor(origin, out),
                    VirqTarget::AnyInOwnVm | VirqTarget::InAnyVm(_) => return,
                };
                self.virq_injected(lane, task, code(irq), out);
            }
            Activity::VirqTaken(irq) => self.virq_taken(origin, code(irq), out),
            Activity::GapBegin => self.gap_begin(origin, out),
            Activity::GapEnd => self.gap_end(origin, out),
            Activity::Writer(key) => {
                let living = self.find(key).filter(|&task| !self.task(task).ended);
                let task =
                    living.unwrap_or_else(|| self.add_named(key, self.find(key), TaskKind::Thread));
                self.cpus[lane].writer = Some(task);
            }
            // The rest change nothing here; observers take them from `Observer::activity`.
            _ => {}
        }
    }

    /// Ends the trace at `end`, and tells all that is still open. To report in mid-trace, finish a
    /// clone.
    pub fn finish(&mut self, end: Ticks, out: &mut impl Observer) {
        self.now = self.now.max(end);
        for lane in 0..self.cpus.len() {
            self.cut_stretch(lane, out);
            self.abandon_irqs(lane, out);
        }
        let real = self.tasks().filter(|(_, task)| task.identified_as.is_none());
        for task in real.map(|(id, _)| id).collect::<Vec<_>>() {
            let record = &mut self.tasks[task.index()];
            // No later record can confirm a last wait. Doubt it if this task's waits have been
            // wrong, or if it wants a CPU and others' records show that some CPUs are not traced.
            let may_run_unseen = record.state == RunState::Runnable && self.contradictions > 0;
            let waits = record.state != RunState::Running && !record.ended;
            record.doubtful |= waits && (record.contradictions > 0 || may_run_unseen);
            self.close_state(task, RunState::Unknown, None, out);
            self.abandon_work(task, out);
        }
    }
}
