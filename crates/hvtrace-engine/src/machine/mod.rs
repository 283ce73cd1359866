//! The state of the traced machine: who runs where, who waits, and what is open.
//!
//! It is a plain value. Clone or serialise it at any moment, and a copy goes on from there with the
//! same facts as the original: that is how a trace is analysed in pieces.
//!
//! Time is judged when it ends, not when it starts. The record that closes a stretch often says
//! what it was, or shows that records are missing; then it is unknown.
//!
//! The state itself is in the parts, under `state/`. Each file here takes one family of activities,
//! and says what they do to those parts.

mod calls;
mod conditions;
mod deferring;
mod delays;
mod exits;
mod gaps;
mod interrupts;
mod io;
mod labels;
mod lifetimes;
mod queries;
mod roles;
mod runs;
mod scheduling;
mod sleeps;
mod spans;
mod startup;
mod stretches;
mod throttling;

pub use roles::Audience;
pub use runs::RoundTrips;

use foldhash::HashMap;
use hvtrace_model::{Activity, Origin, RunState, SystemId, Ticks, Topic};
use serde::{Deserialize, Serialize};

use crate::facts::Delay;
use crate::ids::{CodeId, PerTask, TaskId};
use crate::observer::{Fact, Observer};
use crate::state::calls::Calls;
use crate::state::codes::Codes;
use crate::state::control_groups::ControlGroups;
use crate::state::cpus::Cpu;
use crate::state::exits::Exits;
use crate::state::habits::Habits;
use crate::state::identity::Identities;
use crate::state::io::Io;
use crate::state::irqs::Irqs;
use crate::state::memory::Memory;
use crate::state::messages::Messages;
use crate::state::quotas::Quotas;
use crate::state::recent_past::RecentPast;
use crate::state::restraints::Restraints;
use crate::state::run_states::RunStates;
use crate::state::systems::Systems;
use crate::state::timers::Timers;
use crate::state::virqs::Virqs;
use crate::time::{Moment, Period, Rate};
use crate::warming::{Upcoming, WarmingStep, warm};

/// See the [module](self).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Machine {
    start: Moment,
    now: Moment,
    rate: Rate,
    selected: bool,
    has_samples: bool,

    systems: Systems,
    codes: Codes,
    identities: Identities,
    control_groups: ControlGroups,

    cpus: Vec<Cpu>,
    /// The lane of each physical CPU, by its system and that system's number for it.
    lanes: HashMap<(SystemId, u32), usize>,
    /// The guest's lane that a host's task is, by the host's system and the task's key.
    guest_lanes: HashMap<(SystemId, u64), usize>,
    states: RunStates,
    /// Kept only while delays are looked for.
    habits: PerTask<Habits>,
    recent_past: RecentPast,
    exits: Exits,
    calls: Calls,
    irqs: Irqs,
    virqs: Virqs,

    restraints: Restraints,
    quotas: Quotas,
    memory: Memory,
    io: Io,
    timers: Timers,
    messages: Messages,

    /// The vCPUs whose open exit powers their VM off, or has stopped it with an error.
    stopping: Vec<TaskId>,
    /// The latest exits that were taken for a VM's shutdown.
    shutdowns: Vec<(TaskId, Period)>,
    /// The delays that the present activity has ended.
    delays: Vec<Delay>,
}

/// Why an exit, a call or a wait is closed without the record that would end it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cutoff {
    MissingRecords,
    TaskEnd,
    TraceEnd,
}

impl Machine {
    /// Says whether a filter takes the event whose activities come next. Exits, calls and
    /// interrupts that they open remember it; the machine's state does not depend on it.
    pub fn select(&mut self, selected: bool) {
        self.selected = selected;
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
        self.apply_keeping_delays(origin, time, activity, out);
        if out.wants_delays() && self.has_delays() {
            self.tell_delays(out);
        }
    }

    /// As [`Machine::apply`], but the caller must [take](Machine::take_delays) the delays.
    #[inline(always)]
    pub(crate) fn apply_keeping_delays(
        &mut self,
        origin: &Origin,
        time: Ticks,
        activity: &Activity,
        out: &mut impl Observer,
    ) {
        self.now = self.now.max(Moment::at(time));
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
        out.observe(Fact::Activity(self, origin, activity));
    }

    fn apply_rarer(&mut self, origin: &Origin, activity: &Activity, out: &mut impl Observer) {
        let lane = origin.lane;
        let code = |code| CodeId::new(origin.source, code);
        match *activity {
            Activity::ExitReason(reason) => self.exit_reason(lane, code(reason)),
            Activity::ExitDetail(detail) => self.exit_detail(lane, code(detail)),
            Activity::ExitAccess { space, address, write } => {
                self.exit_access(lane, (space, address, write), out)
            }
            Activity::UserSpace(entered) => self.user_space(lane, entered, out),
            Activity::HaltPolled { ticks } => self.halt_polled(lane, ticks, out),
            Activity::HaltWaited { ticks } => self.halt_waited(lane, ticks, out),

            Activity::Running(key) => {
                let task = self.intern_on(key, origin);
                self.seen_running(lane, task, out);
            }
            Activity::State { task, from, to, why } => {
                let task = self.intern_on(task, origin);
                self.change_state(lane, task, from, to, why.map(code), out);
            }
            Activity::RunsOn { task, cpu } => {
                let task = self.intern_on(task, origin);
                if let Some(&lane) = self.lanes.get(&(self.cpus[lane].system(), cpu)) {
                    self.change_state(lane, task, None, RunState::Running, None, out);
                }
            }
            Activity::Leave { to, why } => {
                if let Some(task) = self.cpus[lane].holder() {
                    self.change_state(lane, task, None, to, why.map(code), out);
                }
            }
            Activity::SleptIn(function) => self.slept_in(lane, code(function)),
            Activity::Wake(key) => {
                let task = self.intern_on(key, origin);
                self.wake(lane, task, self.waker_on(lane, task), out);
            }
            Activity::WakeByInterrupt(key) => {
                let task = self.intern_on(key, origin);
                self.wake(lane, task, self.interrupt_as_waker(lane), out);
            }
            Activity::Priority { task, priority } => {
                let task = self.intern(task, origin.source);
                self.identities.set_priority(task, priority);
            }
            Activity::SwitchBegin => self.switch_begin(lane, out),
            Activity::SwitchEnd => self.switch_end(lane, true, out),
            Activity::SwitchCancelled => self.switch_end(lane, false, out),

            Activity::TaskEnded(key) => self.task_ended(origin, key, out),
            Activity::GroupEnded(id) => self.group_ended(origin, id, out),
            Activity::Describe(ref description) => self.describe(origin.source, description),
            Activity::Writer(key) => self.set_writer(origin, key),

            Activity::IrqBegin(irq) => self.irq_begin(lane, code(irq), out),
            Activity::IrqEnd(irq) => self.irq_end(lane, code(irq), out),
            Activity::Irq { irq, ticks } => self.whole_irq(lane, code(irq), ticks, out),
            Activity::VirqInjected { irq, target } => {
                self.virq_injected(origin, code(irq), target, out)
            }
            Activity::VirqPosted { irq, target } => {
                self.virq_posted(origin, code(irq), target, out)
            }
            Activity::VirqTaken(irq) => self.virq_taken(origin, code(irq), out),

            Activity::Condition(ref change) => self.change_condition(origin, change, out),
            Activity::IdleState(state) => self.change_sleep_state(lane, state.map(code), out),
            Activity::StopSignal { target, signal } => {
                self.stop_signal(origin, target, code(signal))
            }
            Activity::Request { device, position, step } => {
                self.request(lane, code(device), position, step, out)
            }
            Activity::TimerSet { timer, due_ns } => self.timer_set(lane, timer, due_ns, out),
            Activity::TimerFired { timer, now_ns } => self.timer_fired(lane, timer, now_ns),
            Activity::TimerLate { ticks } => self.timer_late(origin, ticks, out),
            Activity::Message { step, token, peer } => {
                if out.wants_delays() {
                    self.message(lane, step, token, peer);
                }
            }

            Activity::Sample(_) => self.has_samples = true,
            Activity::GapBegin => self.gap_begin(origin, out),
            Activity::GapEnd => self.gap_end(origin, out),

            // These change nothing here. Observers take them from `Fact::Activity`.
            Activity::Device(_)
            | Activity::Transfer(_)
            | Activity::Counter { .. }
            | Activity::Marker(_)
            | Activity::SpanBegin(_)
            | Activity::SpanEnd => {}

            Activity::GuestEntry
            | Activity::GuestExit { .. }
            | Activity::Call(_)
            | Activity::CallBegin(_)
            | Activity::CallEnd => unreachable!("`apply` takes the commonest itself"),
        }
    }

    /// Ends the trace at `end`, and tells all that is still open. To report in mid-trace, finish a
    /// clone.
    pub fn finish(&mut self, end: Ticks, out: &mut impl Observer) {
        self.now = self.now.max(Moment::at(end));
        for lane in 0..self.cpus.len() {
            self.cut_stretch(lane, out);
            self.abandon_irqs(lane, out);
        }
        self.find_unfinished_io(out);
        let real = self.identities.iter().filter(|&(id, _)| self.resolve(id) == id);
        let tasks: Vec<TaskId> = real.map(|(id, _)| id).collect();
        // A sleep is judged by the other exits of its VM too, so those must still be open.
        for &task in &tasks {
            if out.wants_delays() {
                self.find_undelivered_virqs(task);
            }
            self.cut_last_span(task, out);
        }
        for &task in &tasks {
            self.abandon_work(task, Cutoff::TraceEnd, out);
        }
        if out.wants_delays() {
            self.find_unanswered_messages();
            self.tell_delays(out);
        }
    }

    /// Asks for the memory that holds the state of a task.
    #[inline]
    pub(crate) fn warm(&self, Upcoming { task, lane, step, .. }: Upcoming) {
        match (step, lane) {
            (WarmingStep::Entries, _) => {
                warm(self.task(task));
                warm(self.states.of(task));
                self.exits.warm(task);
                self.virqs.warm(task);
                self.habits.warm(task);
            }
            (WarmingStep::Lists, None) => self.exits.warm_held(task),
            _ => {}
        }
    }

    #[inline]
    pub(crate) fn warm_lane(&self, lane: usize) {
        warm(&self.cpus[lane]);
    }

    /// Notes that the system of `lane` has events of `topic`.
    #[inline]
    fn note_topic(&mut self, lane: usize, topic: Topic) {
        self.systems.get_mut(self.cpus[lane].system()).note(topic);
    }

    /// The moment so many microseconds ago.
    #[inline]
    fn microseconds_ago(&self, count: u64) -> Moment {
        self.now - self.rate.microseconds(count)
    }
}
