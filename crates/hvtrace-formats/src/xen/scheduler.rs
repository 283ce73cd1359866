//! What the records of Xen's schedulers mean: who runs, and what holds a vCPU back.

use hvtrace_model::{
    Activities, Activity, Code, ConditionChange, ConditionKind, RunState, Subject, TaskKey, Ticks,
};
use serde::{Deserialize, Serialize};

use super::id;
use super::record::{double_word, packed_vcpu, push, spread_vcpu, word};
use super::siblings::Siblings;
use super::source::{IDLE_DOMAIN, set};

/// Why Xen keeps a vCPU that has work off every CPU.
#[derive(Clone, Copy)]
pub(super) enum Hold {
    Pause,
    Cap,
    /// The credit scheduler enforces a cap by pausing, and only a hypercall tells the two apart.
    PauseOrCap,
    Budget,
}

impl Hold {
    /// In the order of the variants.
    pub const NAMES: [&str; 4] = ["pause", "cap", "pause or cap", "budget"];

    pub const fn code(self) -> Code {
        Code::new(set::HOLD, self as u32)
    }
}

/// Whether a CPU's run-state records are in the trace. Without them, switches and wake-ups serve.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
enum RunStates {
    #[default]
    Expected,
    /// The scheduler has decided, so they come next or never.
    Due,
    Absent,
}

/// What one CPU's records have shown of its scheduler.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Scheduler {
    run_states: RunStates,
    siblings: Siblings,
    running: Option<TaskKey>,
    /// The running vCPU's latest hypercall.
    last_call: Option<u32>,
    is_credit: bool,
    /// The vCPU that has just used up its share of its domain's cap.
    over_cap: Option<TaskKey>,
    /// Without run states: the vCPU that asked to block, and is still on the CPU.
    blocking: Option<TaskKey>,
}

fn state(task: TaskKey, from: Option<RunState>, to: RunState) -> Activity {
    Activity::State { task, from, to, why: None }
}

impl Scheduler {
    /// Forgets what lost records may have made untrue.
    pub fn reset(&mut self) {
        self.siblings.reset();
        self.running = None;
        self.last_call = None;
        self.over_cap = None;
        self.blocking = None;
        if self.run_states == RunStates::Due {
            self.run_states = RunStates::Expected;
        }
    }

    #[inline(always)]
    pub fn see_hypercall(&mut self, number: u32) {
        self.last_call = Some(number);
    }

    /// A record of subclass 0x21000.
    #[inline(always)]
    pub fn run_state(&mut self, time: Ticks, id: u32, payload: &[u8], out: &mut Activities) {
        let Some(task) = packed_vcpu(payload) else { return };
        self.run_states = RunStates::Expected;
        if id == id::CONTINUE_RUNNING {
            self.running = Some(task);
            push(out, time, || Activity::Running(task));
            push(out, time, || Activity::SwitchCancelled);
            return;
        }
        if id & !id::RUNSTATE_BITS != id::RUNSTATE_CHANGE {
            return;
        }
        let from = RunState::ALL[(id >> 8 & 3) as usize];
        let to = RunState::ALL[(id >> 4 & 3) as usize];
        if from == RunState::Running {
            self.siblings.see_departure(time, task, out);
        }
        match to {
            RunState::Running => {
                self.running = Some(task);
                self.last_call = None;
                match self.siblings.see_arrival(time, task) {
                    Some(cpu) => push(out, time, || Activity::RunsOn { task, cpu }),
                    None => push(out, time, || state(task, Some(from), to)),
                }
                push(out, time, || Activity::SwitchEnd);
            }
            RunState::Offline => {
                let why = self.over_cap.take_if(|it| *it == task).map(|_| Hold::Cap.code());
                push(out, time, || Activity::State { task, from: Some(from), to, why });
            }
            _ => push(out, time, || state(task, Some(from), to)),
        }
    }

    /// A record of subclass 0x22000, which is one scheduler's own.
    #[inline(always)]
    pub fn policy(&mut self, time: Ticks, id: u32, payload: &[u8], out: &mut Activities) {
        match id {
            id::CREDIT_SCHEDULE | id::CREDIT2_SCHEDULE | id::RTDS_SCHEDULE | id::NULL_SCHEDULE => {
                self.is_credit = id == id::CREDIT_SCHEDULE;
                self.over_cap = None;
                let shift = if id == id::NULL_SCHEDULE { 16 } else { 0 };
                if let Some(first) = word(payload, 0) {
                    self.siblings.see_cpu(first >> shift & 0xffff);
                }
                push(out, time, || Activity::SwitchBegin);
            }
            id::CREDIT2_BURN => self.over_cap = over_cap(payload),
            id::RTDS_BURN if double_word(payload, 1) == Some(0) => {
                say_budget_spent(time, payload, true, out);
            }
            id::RTDS_REPLENISH => say_budget_spent(time, payload, false, out),
            _ => {}
        }
    }

    /// A record of subclass 0x28000. Beside run states, most of them say nothing new.
    #[inline(always)]
    pub fn verbose(&mut self, time: Ticks, id: u32, payload: &[u8], out: &mut Activities) {
        match (self.run_states, id) {
            (RunStates::Expected, id::SCHED_SWITCH | id::SCHED_SWITCH_INFCONT) => {
                self.run_states = RunStates::Due;
            }
            (RunStates::Expected, id) if id != id::SCHED_SLEEP => {}
            _ => _ = self.explain_verbose(time, id, payload, out),
        }
    }

    /// A record of the releases that had no run states.
    pub fn old(&mut self, time: Ticks, id: u32, payload: &[u8], out: &mut Activities) {
        self.run_states = RunStates::Absent;
        self.explain_verbose(time, id, payload, out);
    }

    #[inline(never)]
    fn explain_verbose(
        &mut self,
        time: Ticks,
        id: u32,
        payload: &[u8],
        out: &mut Activities,
    ) -> Option<()> {
        let task = spread_vcpu(payload, 0)?;
        match id {
            id::SCHED_SWITCH => {
                self.run_states = RunStates::Absent;
                let next = spread_vcpu(payload, 2)?;
                let has_blocked = self.blocking.take() == Some(task);
                let to = if has_blocked { RunState::Blocked } else { RunState::Runnable };
                self.running = Some(next);
                self.last_call = None;
                out.push((time, state(task, Some(RunState::Running), to)));
                out.push((time, state(next, None, RunState::Running)));
                out.push((time, Activity::SwitchEnd));
            }
            id::SCHED_BLOCK => self.blocking = Some(task),
            id::SCHED_SWITCH_INFCONT => {
                self.blocking = None;
                out.push((time, Activity::Running(task)));
                out.push((time, Activity::SwitchCancelled));
            }
            id::SCHED_WAKE => out.push((time, Activity::Wake(task))),
            id::SCHED_SLEEP => {
                if let Some(hold) = self.reason_for_sleep() {
                    out.push((time, Activity::StopSignal { target: task, signal: hold.code() }));
                }
                if self.run_states == RunStates::Absent {
                    out.push((time, state(task, None, RunState::Offline)));
                }
            }
            _ => {}
        }
        Some(())
    }

    /// Why this CPU puts a vCPU to sleep. `None` if the guest may have asked for that.
    fn reason_for_sleep(&self) -> Option<Hold> {
        const MEMORY_OP: u32 = 12;
        const VCPU_OP: u32 = 24;
        const SCHED_OP: u32 = 29;
        const HVM_OP: u32 = 34;
        const SYSCTL: u32 = 35;
        const DOMCTL: u32 = 36;
        const DM_OP: u32 = 41;
        let is_idle = self.running.is_some_and(|task| task.group() == Some(IDLE_DOMAIN));
        match self.last_call {
            // By these a guest takes a vCPU down, or shuts itself down.
            Some(VCPU_OP | SCHED_OP) => None,
            Some(DOMCTL | SYSCTL | DM_OP | HVM_OP | MEMORY_OP) => Some(Hold::Pause),
            _ if !self.is_credit => Some(Hold::Pause),
            // No call of the toolstack is under way, so the scheduler's own timer did it.
            Some(_) => Some(Hold::Cap),
            None if is_idle => Some(Hold::Cap),
            None => Some(Hold::PauseOrCap),
        }
    }
}

/// The vCPU of a `csched2_credit_burn`, if it has a cap and nothing is left of its share.
#[inline(always)]
fn over_cap(payload: &[u8]) -> Option<TaskKey> {
    const NO_CAP: i32 = i32::MIN;
    // Before there were caps, the record had three words, and the third was a time.
    word(payload, 3)?;
    let budget = word(payload, 2)? as i32;
    packed_vcpu(payload).filter(|_| budget <= 0 && budget != NO_CAP)
}

/// Under RTDS, a vCPU that has spent its budget stays runnable, and waits for its next period.
#[inline(never)]
fn say_budget_spent(time: Ticks, payload: &[u8], holds: bool, out: &mut Activities) {
    let Some(task) = packed_vcpu(payload) else { return };
    let change = ConditionChange {
        detail: Some(Hold::Budget.code()),
        ..ConditionChange::new(Subject::Task(task), ConditionKind::Throttled, holds)
    };
    out.push((time, Activity::Condition(Box::new(change))));
}
