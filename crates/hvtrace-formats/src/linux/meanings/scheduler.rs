//! Switches and wake-ups, and what they reveal of threads.

use std::collections::BTreeMap;

use hvtrace_model::{Activity, Code, Description, Field, Kind, RunState, TaskInfo, TaskKey};

use crate::linux::codes::Set;
use crate::linux::cpu::{Cpu, task_key};
use crate::linux::record::{Number, Record};
use crate::linux::rule::{Layout, Logger, Rule, rule};
use crate::linux::vmm::{owner_in_name, vcpu_in_name};

/// The kernel's priority for nice 0. Its numbers fall as urgency rises, and ours rise.
const KERNEL_DEFAULT_PRIORITY: i32 = 120;
/// The kernel's priorities below this are real-time.
const KERNEL_REAL_TIME_LIMIT: i32 = 100;
/// Our priority for a thread with real-time priority 0, which is the kernel's 99.
pub const REAL_TIME_BASE: i32 = KERNEL_DEFAULT_PRIORITY - (KERNEL_REAL_TIME_LIMIT - 1);

/// The fields that name a thread in an event.
struct Thread {
    tid: Number,
    name: Option<Field>,
    priority: Number,
    /// Where no guest is entered, a name alone does not make a vCPU.
    trusts_vcpu_names: bool,
}

impl Thread {
    fn new(layout: Layout<'_>, tid: &str, name: &str, priority: &str) -> Option<Self> {
        let exits = ["kvm_entry", "kvm_exit", "kvm_s390_sie_exit", "kvm_guest_exit"];
        Some(Self {
            tid: layout.required(tid)?,
            name: layout.text(name),
            priority: layout.optional(priority),
            trusts_vcpu_names: exits.iter().any(|name| layout.source_has(name)),
        })
    }

    #[inline]
    fn tid(&self, record: &Record<'_>) -> Option<u32> {
        record.get(self.tid).map(|tid| tid as u32)
    }

    /// Passes on the thread's name and priority, and returns its id.
    #[inline]
    fn mention(&self, cpu: &mut Cpu, record: &mut Record<'_>) -> Option<u32> {
        let tid = self.tid(record)?;
        self.say_name(tid, cpu, record);
        self.say_priority(tid, record);
        Some(tid)
    }

    #[inline]
    fn say_priority(&self, tid: u32, record: &mut Record<'_>) {
        if let Some(priority) = record.signed(self.priority).filter(|_| tid != 0) {
            let priority = KERNEL_DEFAULT_PRIORITY.saturating_sub(priority);
            record.say(Activity::Priority { task: task_key(tid), priority });
        }
    }

    #[inline]
    fn say_name(&self, tid: u32, cpu: &mut Cpu, record: &mut Record<'_>) -> Option<()> {
        let field = self.name.as_ref().filter(|_| tid != 0)?;
        let bytes = record.bytes(field)?;
        // The kernel's names have 16 bytes. A text's are as long as they are.
        let padded = match bytes.first_chunk() {
            Some(&whole) => whole,
            None => std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)),
        };
        if cpu.thread_names.insert(tid, padded, record.time) {
            let name = record.text(field)?;
            record.describe(Description::Task(TaskInfo {
                vcpu: vcpu_in_name(&name).filter(|_| self.trusts_vcpu_names),
                works_for: owner_in_name(&name),
                name: Some(name),
                ..TaskInfo::new(task_key(tid))
            }));
        }
        Some(())
    }
}

/// The bits of `prev_state` that are not runnable, lowest first, each with the kernel's letter.
struct StateLetters(Vec<(u64, u8)>);

/// What becomes of a thread that leaves its CPU.
enum Fate {
    Lives { state: RunState, why: Option<Code> },
    Ends,
}

impl StateLetters {
    fn new(kind: &Kind) -> Self {
        let Kind::Enum(labels) = kind else {
            // With no table, only the two bits that have never changed can be named.
            return Self(vec![(1, b'S'), (2, b'D'), (0xfc, b'?')]);
        };
        let letters = labels.iter().filter_map(|(&bit, label)| Some((bit, label.bytes().next()?)));
        Self(letters.filter(|&(_, letter)| letter != b'R').take(64).collect())
    }

    #[inline]
    fn fate(&self, bits: u64) -> Fate {
        let Some(&(_, letter)) = self.0.iter().find(|(bit, _)| bits & bit != 0) else {
            return Fate::Lives { state: RunState::Runnable, why: None };
        };
        let why = Some(Set::Wait.code(letter.into()));
        match letter {
            b'X' | b'Z' | b'x' => Fate::Ends,
            b'T' | b't' => Fate::Lives { state: RunState::Offline, why },
            b'S' | b'D' | b'I' | b'P' => Fate::Lives { state: RunState::Blocked, why },
            _ => Fate::Lives { state: RunState::Blocked, why: None },
        }
    }
}

pub fn switch(layout: Layout<'_>) -> Option<Rule> {
    let previous = Thread::new(layout, "prev_pid", "prev_comm", "prev_prio")?;
    let next = Thread::new(layout, "next_pid", "next_comm", "next_prio")?;
    let state = layout.required("prev_state")?;
    let letters = StateLetters::new(&layout.event.field("prev_state")?.kind);
    rule(Logger::IsSwitching, move |cpu, record| {
        let previous_tid = previous.tid(record)?;
        let next_tid = next.tid(record)?;
        let task = task_key(previous_tid);
        if !cpu.occupant.was_last_seen(previous_tid) {
            record.say(Activity::Running(task));
        }
        previous.say_name(previous_tid, cpu, record);
        if !cpu.occupant.was_switched_in(previous_tid) {
            previous.say_priority(previous_tid, record);
        }
        match letters.fate(record.get(state)?) {
            Fate::Lives { state, why } => {
                record.say(Activity::State { task, from: Some(RunState::Running), to: state, why });
            }
            Fate::Ends => {
                cpu.thread_names.forget(previous_tid);
                cpu.vcpu_ids.forget(previous_tid);
                record.say(Activity::TaskEnded(task));
            }
        }

        let task = task_key(next.mention(cpu, record)?);
        record.say(Activity::State { task, from: None, to: RunState::Running, why: None });
        cpu.occupant.switch(previous_tid, next_tid);
        cpu.handlers.clear();
        cpu.fast_path.rule_out();
        Some(())
    })
}

pub fn wake(layout: Layout<'_>) -> Option<Rule> {
    let thread = Thread::new(layout, "pid", "comm", "prio")?;
    rule(Logger::IsWitness, move |cpu, record| {
        let task = task_key(thread.mention(cpu, record)?);
        record.say(match cpu.is_in_interrupt(record) {
            true => Activity::WakeByInterrupt(task),
            false => Activity::Wake(task),
        });
        Some(())
    })
}

/// A lock's owner inherits the priority of a thread that waits for it, or gives that back.
pub fn inherited_priority(layout: Layout<'_>) -> Option<Rule> {
    let thread = Thread::new(layout, "pid", "comm", "newprio")?;
    let before = layout.required("oldprio")?;
    rule(Logger::IsWitness, move |cpu, record| {
        let tid = thread.mention(cpu, record)?;
        // Inheriting only raises a priority, so this thread's own policy is not real-time.
        if tid != 0 && record.signed(before)? >= KERNEL_REAL_TIME_LIMIT {
            let task = TaskInfo { real_time: Some(false), ..TaskInfo::new(task_key(tid)) };
            record.describe(Description::Task(task));
        }
        Some(())
    })
}

pub fn new_task(layout: Layout<'_>) -> Option<Rule> {
    const CLONE_THREAD: u64 = 0x1_0000;
    let thread = Thread::new(layout, "pid", "comm", "")?;
    let flags = layout.required("clone_flags")?;
    let known = layout.source.tasks.iter();
    let vm_of_worker: BTreeMap<u32, u32> =
        known.filter_map(|task| Some((task.key.id(), task.works_for?))).collect();
    rule(Logger::IsSubject, move |cpu, record| {
        let tid = thread.tid(record).filter(|&tid| tid != 0)?;
        let task = TaskKey::thread(tid);
        if record.get(flags)? & CLONE_THREAD == 0 {
            record
                .describe(Description::Task(TaskInfo { group: Some(tid), ..TaskInfo::new(task) }));
        } else {
            record.describe(Description::Sibling { task, of: TaskKey::thread(record.tid) });
            // QEMU's workers start a pool of threads as their I/O needs them.
            if let Some(&vm) = vm_of_worker.get(&record.tid) {
                let worker = TaskInfo { works_for: Some(vm), ..TaskInfo::new(task) };
                record.describe(Description::Task(worker));
            }
        }
        cpu.thread_names.forget(tid);
        thread.say_name(tid, cpu, record)
    })
}

pub fn rename(layout: Layout<'_>) -> Option<Rule> {
    // Some kernels from 6.14 on leave out the thread. It is nearly always the one that logs.
    let tid = if layout.has("pid") { "pid" } else { "common_pid" };
    let thread = Thread::new(layout, tid, "newcomm", "")?;
    rule(Logger::IsSubject, move |cpu, record| thread.mention(cpu, record).map(drop))
}
