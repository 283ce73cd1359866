//! Which thread runs on one CPU, and what events reveal of threads.

use hvtrace_model::{Activity, Description, RunState, TaskInfo, TaskKey};

use super::codes::Set;
use super::plan::{Slot, Switch, Thread};
use super::told::Told;
use super::{Record, code, string};
use crate::ftrace::vcpu_in_name;

const CLONE_THREAD: u64 = 0x1_0000;
/// The kernel's priority for nice 0. Its numbers fall as urgency rises.
const DEFAULT_PRIORITY: i32 = 120;

pub(super) struct Threads {
    running: Option<u32>,
    /// The thread that was just switched out. It still logs while it puts its state away.
    leaving: Option<u32>,
    has_switches: bool,
    names: Told<[u8; 16]>,
    numbers: Told<u32>,
    numbers_from_names: bool,
}

#[inline]
fn key(tid: u32) -> TaskKey {
    if tid == 0 { TaskKey::Idle } else { TaskKey::thread(tid) }
}

impl Threads {
    pub fn new(numbers_from_names: bool) -> Self {
        Self {
            running: None,
            leaving: None,
            has_switches: false,
            names: Told::new(),
            numbers: Told::new(),
            numbers_from_names,
        }
    }

    pub fn reset(&mut self) {
        (self.running, self.leaving) = (None, None);
    }

    /// Whether `tid` is known to hold the CPU. Without switches it may have been away unseen.
    #[inline(always)]
    pub fn is_running(&mut self, tid: u32) -> bool {
        let running = self.has_switches && self.running == Some(tid);
        if running {
            self.leaving = None;
        }
        running
    }

    /// Takes an event of a thread that was not thought to run, and says whether it does run.
    pub fn arrive(&mut self, tid: u32, conclusive: bool, record: &mut Record<'_>) -> bool {
        // perf gives -1 for a thread that has nearly exited.
        if (self.leaving == Some(tid) && !conclusive) || tid == u32::MAX {
            return false;
        }
        (self.running, self.leaving) = (Some(tid), None);
        record.say(Activity::Running(key(tid)));
        true
    }

    pub fn switch(&mut self, switch: &Switch, record: &mut Record<'_>) -> Option<()> {
        let (old, new) =
            (record.get(switch.previous.tid)? as u32, record.get(switch.next.tid)? as u32);
        self.has_switches = true;
        if self.running != Some(old) {
            record.say(Activity::Running(key(old)));
        }
        self.name(old, &switch.previous, record);
        record.say(match switch.next_state(record.get(switch.state)?) {
            Some((to, letter)) => {
                let why = letter.map(|letter| code(Set::Wait, letter.into()));
                Activity::State { task: key(old), from: Some(RunState::Running), to, why }
            }
            None => {
                self.names.forget(old);
                self.numbers.forget(old);
                Activity::TaskEnded(key(old))
            }
        });
        let task = self.mention(&switch.next, record)?;
        record.say(Activity::State { task, from: None, to: RunState::Running, why: None });
        (self.running, self.leaving) = (Some(new), Some(old));
        Some(())
    }

    /// Passes on the name and priority that an event gives for a thread.
    pub fn mention(&mut self, thread: &Thread, record: &mut Record<'_>) -> Option<TaskKey> {
        let tid = record.get(thread.tid)? as u32;
        self.name(tid, thread, record);
        if let Some(priority) = record.get(thread.priority).filter(|_| tid != 0) {
            let priority = DEFAULT_PRIORITY.saturating_sub(priority as i32);
            record.say(Activity::Priority { task: key(tid), priority });
        }
        Some(key(tid))
    }

    pub fn new_task(
        &mut self,
        parent: u32,
        thread: &Thread,
        flags: Slot,
        record: &mut Record<'_>,
    ) -> Option<()> {
        let tid = record.get(thread.tid).filter(|&tid| tid != 0)? as u32;
        record.describe(match record.get(flags)? & CLONE_THREAD {
            0 => Description::Task(TaskInfo { group: Some(tid), ..TaskInfo::new(key(tid)) }),
            _ => Description::Sibling { task: key(tid), of: TaskKey::thread(parent) },
        });
        self.names.forget(tid);
        self.name(tid, thread, record);
        Some(())
    }

    /// Passes on the vCPU number of thread `tid`, if the event has one.
    #[inline(always)]
    pub fn number(&mut self, tid: u32, vcpu: Slot, record: &mut Record<'_>) {
        if let Some(vcpu) = record.get(vcpu).map(|vcpu| vcpu as u32)
            && self.numbers.is_news(tid, vcpu, record.time)
            && tid != 0
        {
            record.describe(Description::Task(TaskInfo {
                vcpu: Some(vcpu),
                ..TaskInfo::new(key(tid))
            }));
        }
    }

    #[inline]
    fn name(&mut self, tid: u32, thread: &Thread, record: &mut Record<'_>) {
        let Some(name) =
            thread.name.as_ref().filter(|_| tid != 0).and_then(|name| record.bytes(name))
        else {
            return;
        };
        let start = name.first_chunk().copied();
        let start =
            start.unwrap_or_else(|| std::array::from_fn(|at| name.get(at).copied().unwrap_or(0)));
        if self.names.is_news(tid, start, record.time) {
            let name = string(name);
            let vcpu = vcpu_in_name(&name).filter(|_| self.numbers_from_names);
            record.describe(Description::Task(TaskInfo {
                name: Some(name),
                vcpu,
                ..TaskInfo::new(key(tid))
            }));
        }
    }
}
