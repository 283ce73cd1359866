//! The threads that the first column of a text names.

use foldhash::HashMap;
use hvtrace_model::{Diagnostics, TaskInfo, TaskKey, TaskKind};
use memchr::memmem;

use super::line::{Event, Thread};
use super::pattern::{Data, Datum};
use crate::ftrace::vcpu_in_name;

/// The kernel cuts a thread's name to this.
const NAME_BYTES: usize = 15;
/// The threads that stand in for unknown ones are numbered from here. Linux's ids end at 2^22.
const FIRST_STAND_IN: u32 = 1 << 30;

pub(super) struct Threads {
    tasks: HashMap<u32, TaskInfo>,
    /// For a text without the column: whom each CPU last switched to.
    running: HashMap<u32, u32>,
    /// trace-cmd puts an instance's name before the thread's.
    has_instances: bool,
    log: Diagnostics,
}

impl Threads {
    pub fn new(log: &Diagnostics) -> Self {
        Self {
            tasks: HashMap::default(),
            running: HashMap::default(),
            has_instances: false,
            log: log.clone(),
        }
    }

    pub fn expect_instances(&mut self) {
        self.has_instances = true;
    }

    /// Takes note of the thread that logged `event`, and returns its id.
    pub fn logger_of(&mut self, event: &Event<'_>, data: &Data<'_>) -> u32 {
        let tid = match event.thread {
            Some(thread) => self.named(thread),
            None => self.inferred(event, data),
        };
        if matches!(event.name, b"kvm_entry" | b"kvm_exit")
            && let Some(task) = self.task(tid)
        {
            task.kind = Some(TaskKind::Vcpu);
            task.vcpu = number(data, b"vcpu_id").or(task.vcpu);
        }
        tid
    }

    /// Takes note of a thread that a profiler found running, and returns its name.
    pub fn sampled(&mut self, thread: Thread<'_>) -> String {
        self.named(thread);
        String::from_utf8_lossy(own_name(thread.name, false)).into_owned()
    }

    /// `None` for the idle thread, and for perf's -1.
    fn task(&mut self, tid: u32) -> Option<&mut TaskInfo> {
        if tid == 0 || tid == u32::MAX {
            return None;
        }
        Some(self.tasks.entry(tid).or_insert_with(|| TaskInfo::new(TaskKey::thread(tid))))
    }

    fn named(&mut self, thread: Thread<'_>) -> u32 {
        let name = own_name(thread.name, self.has_instances);
        if let Some(task) = self.task(thread.tid) {
            let is_new = task.name.as_ref().is_none_or(|old| old.as_bytes() != name);
            // The kernel writes `<...>` for a name that it has forgotten.
            if is_new && name != b"<...>" {
                task.name = Some(String::from_utf8_lossy(name).into_owned());
            }
            task.group = thread.pid.or(task.group);
        }
        thread.tid
    }

    /// Only the scheduler's events tell who runs. Until they do, one thread stands in for all
    /// that ran on the CPU.
    fn inferred(&mut self, event: &Event<'_>, data: &Data<'_>) -> u32 {
        let cpu = event.cpu;
        if !self.running.contains_key(&cpu) {
            self.log.note("no_threads", || {
                "the lines lack the column of threads, so those on one CPU are told apart only \
                 by sched_switch"
                    .into()
            });
        }
        if event.name == b"sched_switch"
            && let Some(previous) = number(data, b"prev_pid")
            && let Some(next) = number(data, b"next_pid")
        {
            self.running.insert(cpu, next);
            return previous;
        }
        *self.running.entry(cpu).or_insert_with(|| {
            let tid = FIRST_STAND_IN + cpu;
            let name = Some(format!("unknown thread on CPU {cpu}"));
            self.tasks.insert(tid, TaskInfo { name, ..TaskInfo::new(TaskKey::thread(tid)) });
            tid
        })
    }

    pub fn finish(self) -> Vec<TaskInfo> {
        let mut tasks: Vec<_> = self.tasks.into_values().collect();
        tasks.sort_by_key(|task| task.key);
        for task in tasks.iter_mut().filter(|task| task.kind.is_some()) {
            task.vcpu = task.vcpu.or_else(|| vcpu_in_name(task.name.as_deref()?));
        }
        tasks
    }
}

/// A thread's name, without an instance's name or a log's prefix before it.
fn own_name(column: &[u8], has_instances: bool) -> &[u8] {
    let mut name = column;
    if has_instances && let Some(colon) = memmem::find(name, b": ") {
        name = name[colon + 1..].trim_ascii_start();
    }
    // What is too long for a name has some other prefix, which ends where the name's padding starts.
    while name.len() > NAME_BYTES
        && let Some(end) =
            name.windows(2).position(|pair| matches!(pair, b"  " | b": " | b"| " | [b'\t', _]))
    {
        name = name[end + 1..].trim_ascii_start();
    }
    name
}

pub(super) fn number(data: &Data<'_>, field: &[u8]) -> Option<u32> {
    match data.iter().find(|(name, _)| *name == field)? {
        (_, Datum::Number(number)) => Some(*number as u32),
        _ => None,
    }
}
