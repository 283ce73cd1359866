//! What QNX's events mean.

use std::sync::Arc;

use hvtrace_model::{
    Activities, Activity, Code, Description, Event, GroupInfo, Interpreter, Interpreters,
    MessageStep, RunState, Sample, Saved, Source, TaskInfo, TaskKey, Ticks,
};
use serde::{Deserialize, Serialize};

use super::guest::Guests;
use super::slot::Words;
use super::source::{OUT_OF_BUDGET, Target, complete, set};
use super::{declarations, id};

pub(super) fn interpreters(source: &mut Source) -> Interpreters {
    complete(source);
    let target = Target::of(source);
    Arc::new(move || Box::new(Qnx::new(target)))
}

#[derive(Serialize, Deserialize)]
pub(super) struct Qnx {
    target: Target,
    running: Option<TaskKey>,
    /// Before 8.0, a preempted thread's new state is logged after its successor's.
    displaced: Option<TaskKey>,
    /// The running thread has entered a kernel call, and no interrupt has come since.
    in_call: bool,
    /// The running thread's priority, as this CPU last logged it.
    priority: Option<u32>,
    /// Its adaptive partition, where there are any.
    partition: Option<u32>,
    /// When the last event was an INT_DELIVER, and of what.
    delivering: Option<(Ticks, Code)>,
    guests: Guests,
}

impl Interpreter for Qnx {
    #[inline(always)]
    fn interpret(&mut self, event: &Event<'_>, out: &mut Activities) {
        let words = Words { bytes: event.payload, big_endian: self.target.big_endian };
        if id::class(event.id) == id::QVM || self.delivering.is_some() || self.guests.is_waiting() {
            self.in_sequence(event.time, event.id, words, out);
        } else {
            self.ordinary(event.time, event.id, words, out);
        }
    }

    fn save(&self) -> Option<Saved> {
        if self.guests.holds_activities() { None } else { Saved::of(self) }
    }

    fn restore(&mut self, saved: &Saved) -> Option<()> {
        *self = saved.load()?;
        Some(())
    }

    fn declare(&self, source: &mut Source) {
        declarations::declare(self.target, source);
    }

    fn reset(&mut self) {
        *self = Self::new(self.target);
    }
}

impl Qnx {
    pub fn new(target: Target) -> Self {
        Self {
            target,
            running: None,
            displaced: None,
            in_call: false,
            priority: None,
            partition: None,
            delivering: None,
            guests: Guests::new(target),
        }
    }

    /// Takes an event that may continue what another began.
    #[inline(never)]
    fn in_sequence(&mut self, time: Ticks, id: u32, words: Words<'_>, out: &mut Activities) {
        let (before, class) = (out.len(), id::class(id));
        // From 8.0 the kernel only makes an interrupt's thread ready. That is the interrupt's work,
        // and no wake-up by the thread that it interrupted.
        let mut wakes = None;
        if let Some((began, irq)) = self.delivering.take_if(|_| class != id::CONTROL) {
            match id == id::THREADY && time.saturating_sub(began) <= self.target.prompt {
                true => wakes = Some((time, Activity::IrqEnd(irq))),
                false => out.push((began, Activity::IrqEnd(irq))),
            }
        }
        if class != id::QVM {
            self.ordinary(time, id, words, out);
            out.extend(wakes);
        }
        if self.guests.is_waiting() {
            self.guests.interpose(before, self.running, out);
        }
        if class == id::QVM {
            self.guests.take(time, id, words, self.running, out);
        }
    }

    /// `None` if the event means nothing, or is too short.
    #[inline(always)]
    fn ordinary(
        &mut self,
        time: Ticks,
        id: u32,
        words: Words<'_>,
        out: &mut Activities,
    ) -> Option<()> {
        let activity = match id::class(id) {
            id::CALL => {
                self.in_call = id & (id::CALL_EXIT | id::CALL_INTERRUPTED) == 0;
                match self.in_call {
                    true => Activity::CallBegin(Code::new(set::CALL, id & id::CALL_NUMBER)),
                    false => Activity::CallEnd,
                }
            }
            id::TASK if id <= id::LAST_STATE => self.thread_event(time, id, words, out)?,
            id::INTERRUPT => {
                let irq = Code::new(set::IRQ, words.word(0)?);
                self.in_call = false;
                match id {
                    id::INT_ENTR | id::INT_ENTR_64 => Activity::IrqBegin(irq),
                    id::INT_EXIT => Activity::IrqEnd(irq),
                    id::INT_DELIVER => {
                        self.delivering = Some((time, irq));
                        Activity::IrqBegin(irq)
                    }
                    _ => return None,
                }
            }
            id::COMM => message(id, words)?,
            id::CONTROL => return None,
            _ => rarer(id, words)?,
        };
        out.push((time, activity));
        Some(())
    }

    /// Returns the thread's change of state, after pushing what else the event shows.
    #[inline(always)]
    fn thread_event(
        &mut self,
        time: Ticks,
        id: u32,
        words: Words<'_>,
        out: &mut Activities,
    ) -> Option<Activity> {
        let task = TaskKey::new(words.word(0)?, words.word(1)?);
        let priority = words.word(2).filter(|_| !matches!(id, id::THDEAD | id::THDESTROY));
        let is_priority_known = self.running == Some(task) && self.priority == priority;
        if id == id::THRUNNING {
            // A call that frees a more urgent thread gives it the CPU, with no READY first.
            let overtakes = self.running.is_some_and(|caller| caller != task);
            if std::mem::take(&mut self.in_call) && overtakes {
                out.push((time, Activity::Wake(task)));
            }
            self.priority = priority;
            self.partition = words.word(4);
        }
        let change = self.state(task, id, words)?;
        if let Some(priority) = priority.filter(|_| !is_priority_known) {
            out.push((time, Activity::Priority { task, priority: priority as i32 }));
        }
        Some(change)
    }

    /// Whether the thread of this READY event has just lost its CPU to a less urgent one of another
    /// partition. The scheduler allows that only when the thread's own partition is out of budget.
    #[inline(always)]
    fn is_out_of_budget(&self, task: TaskKey, words: Words<'_>) -> bool {
        let partitions = words.word(4).zip(self.partition);
        self.displaced == Some(task)
            && partitions.is_some_and(|(own, running)| own != running)
            && words.word(2) > self.priority
    }

    #[inline(always)]
    fn state(&mut self, task: TaskKey, id: u32, words: Words<'_>) -> Option<Activity> {
        let (to, why) = match id {
            id::THRUNNING => {
                if self.running != Some(task) {
                    self.displaced = self.running.replace(task);
                }
                return Some(Activity::State {
                    task,
                    from: None,
                    to: RunState::Running,
                    why: None,
                });
            }
            // It also lists threads that exist already. The state follows either way.
            id::THCREATE => return None,
            // From 8.0 a thread takes itself apart, and keeps its CPU meanwhile.
            id::THDESTROY if self.target.release >= 8 => return None,
            id::THDEAD | id::THDESTROY => (RunState::Offline, None),
            id::THREADY => {
                (RunState::Runnable, self.is_out_of_budget(task, words).then_some(OUT_OF_BUDGET))
            }
            id::THSTOPPED => (RunState::Offline, Some(Code::new(set::STATE, id::event(id)))),
            _ => (RunState::Blocked, Some(Code::new(set::STATE, id::event(id)))),
        };
        self.running.take_if(|running| *running == task);
        let from = self.displaced.take_if(|old| *old == task).map(|_| RunState::Running);
        Some(match id {
            id::THDEAD => Activity::TaskEnded(task),
            _ => Activity::State { task, from, to, why },
        })
    }
}

/// Pulses that the kernel sends for a timer or an interrupt are left out: the thread that happens
/// to run is not their sender.
#[inline]
fn message(id: u32, words: Words<'_>) -> Option<Activity> {
    let (number, pid) = (words.word(0)?, words.word(1)?);
    // A receive id or a connection is unique within its server.
    let token = |pulse: bool| (pid << 1 | u32::from(pulse)).wrapping_mul(0x9e37_79b1) ^ number;
    // No thread has id 0: it stands for whichever of the server's will receive.
    let server = Some(TaskKey::new(pid, 0));
    let (step, token, peer) = match id {
        id::SND_MESSAGE => (MessageStep::Send, token(false), server),
        id::REC_MESSAGE => (MessageStep::Receive, token(false), None),
        id::SND_PULSE => (MessageStep::Notify, token(true), server),
        id::REC_PULSE => (MessageStep::Receive, token(true), None),
        id::REPLY_MESSAGE | id::MSG_ERROR => {
            (MessageStep::Reply, 0, Some(TaskKey::new(pid, number)))
        }
        _ => return None,
    };
    Some(Activity::Message { step, token, peer })
}

#[inline(never)]
fn rarer(id: u32, words: Words<'_>) -> Option<Activity> {
    if id::class(id) == id::USER {
        let name =
            words.user_text().map_or_else(|| format!("EVENT:{}", id::event(id)), String::from);
        return Some(Activity::Marker(Box::new(name)));
    }
    let wide = id::class(id) == id::SYSTEM && id & id::WIDE_POINTERS != 0;
    let pointer = || if wide { words.double(0) } else { words.word(0).map(u64::from) };
    let name = || words.text(2).filter(|name| !name.is_empty()).map(String::from_utf8_lossy);
    let describe = |description| Activity::Describe(Box::new(description));
    Some(match if wide { id & !id::WIDE_POINTERS } else { id } {
        id::PROCCREATE_NAME => {
            let name = name()?.rsplit('/').find(|part| !part.is_empty()).map(String::from);
            describe(Description::Group(GroupInfo { id: words.word(1)?, name, kind: None }))
        }
        id::PROCTHREAD_NAME => {
            let task = TaskInfo::new(TaskKey::new(words.word(0)?, words.word(1)?));
            describe(Description::Task(TaskInfo { name: Some(name()?.into()), ..task }))
        }
        id::PROCDESTROY | id::PROCDESTROY_NAME => Activity::GroupEnded(words.word(1)?),
        id::FUNC_ENTER => Activity::SpanBegin(Box::new(format!("{:#x}", pointer()?))),
        id::FUNC_EXIT => Activity::SpanEnd,
        id::PROFILE => Activity::Sample(Box::new(Sample {
            group: words.word(2 + usize::from(wide)),
            frames: vec![pointer()?],
            ..Sample::default()
        })),
        _ => return None,
    })
}
