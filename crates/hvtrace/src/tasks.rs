//! Which processes and threads are logged.

use core::fmt;

/// As a thread's id: every thread of the process.
pub const ANY_THREAD: u32 = u32::MAX;

/// One step of a [`Tasks`] filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct TaskRule {
    /// The process or VM.
    pub pid: u32,
    /// The thread or vCPU, or [`ANY_THREAD`].
    pub tid: u32,
    /// Whether it leaves these out, instead of taking them.
    pub exclude: bool,
}

impl TaskRule {
    /// Takes every thread of a process.
    pub const fn process(pid: u32) -> Self {
        Self::thread(pid, ANY_THREAD)
    }

    /// Takes one thread.
    pub const fn thread(pid: u32, tid: u32) -> Self {
        Self { pid, tid, exclude: false }
    }

    /// Leaves out what `self` would take.
    pub const fn excluded(self) -> Self {
        Self { exclude: true, ..self }
    }

    /// A whole process is taken if any of its threads is, and left out only if all are.
    fn matches(&self, pid: u32, tid: u32) -> bool {
        self.pid == pid
            && (self.tid == tid || self.tid == ANY_THREAD || tid == ANY_THREAD && !self.exclude)
    }
}

/// `7`, `7/2` or `-7`.
impl fmt::Display for TaskRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.exclude { "-" } else { "" }, self.pid)?;
        if self.tid == ANY_THREAD { Ok(()) } else { write!(f, "/{}", self.tid) }
    }
}

/// A filter by process and thread, for events that are logged with `of =`.
///
/// The last rule that matches a task decides. A task that none matches is taken only if there is
/// no rule, or the first one excludes.
///
/// ```
/// use hvtrace::{TaskRule, Tasks};
///
/// let tasks = Tasks::new(&[TaskRule::process(7), TaskRule::thread(7, 2).excluded()]).unwrap();
/// assert!(tasks.selects(7, 1) && !tasks.selects(7, 2) && !tasks.selects(8, 1));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tasks(
    /// The number of rules plus 256 times a bit for each that excludes, then pairs of pid and tid.
    /// Any words are valid.
    pub(crate) [u32; Self::WORDS],
);

impl Tasks {
    /// The most rules in a filter.
    pub const MAX_RULES: usize = 8;
    /// Takes every task.
    pub const ALL: Self = Self([0; _]);
    pub(crate) const WORDS: usize = 1 + 2 * Self::MAX_RULES;

    /// `None` if there are more than [`Tasks::MAX_RULES`].
    pub fn new(rules: &[TaskRule]) -> Option<Self> {
        let mut words = [0; Self::WORDS];
        for (index, rule) in rules.iter().enumerate() {
            words.get_mut(1 + 2 * index..3 + 2 * index)?.copy_from_slice(&[rule.pid, rule.tid]);
            words[0] += 1 + (u32::from(rule.exclude) << (8 + index));
        }
        Some(Self(words))
    }

    /// Its rules, in order.
    pub fn rules(&self) -> impl Iterator<Item = TaskRule> {
        let [head, pairs @ ..] = &self.0;
        let pairs = pairs.as_chunks().0.iter().take(*head as u8 as usize);
        pairs.zip(8..).map(move |(&[pid, tid], bit)| TaskRule {
            pid,
            tid,
            exclude: head >> bit & 1 != 0,
        })
    }

    /// Whether this task's events are logged.
    pub fn selects(&self, pid: u32, tid: u32) -> bool {
        let unmatched = self.rules().next().is_none_or(|first| first.exclude);
        let last = self.rules().filter(|rule| rule.matches(pid, tid)).last();
        last.map_or(unmatched, |rule| !rule.exclude)
    }
}
