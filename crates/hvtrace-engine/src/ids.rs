//! Small handles for the things that facts speak of.

use std::num::NonZeroU64;
use std::ops::{Index, IndexMut};

use hvtrace_model::Code;
use serde::{Deserialize, Serialize};

use crate::warming::warm;

/// One life of one task. Only [`crate::Machine::retire`] lets an id be used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TaskId(pub(crate) u32);

impl TaskId {
    /// For tables indexed by task.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// One life of one VM or process, in one system.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct GroupId(pub(crate) u32);

/// A control group. [`crate::Machine::control_group`] describes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ControlGroupId(pub(crate) u32);

/// A [`Code`] together with its source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CodeId(NonZeroU64);

impl CodeId {
    /// Always set, so that an `Option<CodeId>` is no larger than an id.
    const PRESENT: NonZeroU64 = NonZeroU64::new(1 << 63).unwrap();

    /// `code` of source `source`.
    #[inline]
    pub fn new(source: usize, code: Code) -> Self {
        let bits = (source as u64) << 48 | u64::from(code.set) << 32 | u64::from(code.value);
        Self(Self::PRESENT | bits)
    }

    /// A number whose low seven bits differ between most codes that occur together.
    #[inline]
    pub fn digest(self) -> usize {
        let bits = self.0.get();
        (bits ^ bits >> 27 ^ bits >> 7) as usize
    }

    /// The index of its source.
    #[inline]
    pub fn source(self) -> usize {
        ((self.0.get() ^ Self::PRESENT.get()) >> 48) as usize
    }

    /// The code within its source.
    #[inline]
    pub fn code(self) -> Code {
        let bits = self.0.get();
        Code::new((bits >> 32) as u16, bits as u32)
    }

    /// Whether both have one number. A source may log a beginning and its end in different sets.
    #[inline]
    pub(crate) fn has_value_of(self, other: Self) -> bool {
        self.code().value == other.code().value
    }
}

/// A value for each task, which grows as tasks are met.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PerTask<T>(Vec<T>);

impl<T: Default> PerTask<T> {
    /// The task's value, which starts as the default.
    #[inline]
    pub fn entry(&mut self, task: TaskId) -> &mut T {
        if task.index() >= self.0.len() {
            self.grow(task);
        }
        &mut self.0[task.index()]
    }

    #[cold]
    fn grow(&mut self, task: TaskId) {
        self.0.resize_with(task.index() + 1, T::default);
    }

    /// The task's value, if it or a later task has had an entry.
    #[inline]
    pub fn get(&self, task: TaskId) -> Option<&T> {
        self.0.get(task.index())
    }

    /// [Asks for](crate::warming) the task's value.
    #[inline(always)]
    pub fn warm(&self, task: TaskId) {
        if let Some(value) = self.get(task) {
            warm(value);
        }
    }

    /// Every value, in the order of the tasks' ids.
    pub fn iter(&self) -> impl Iterator<Item = (TaskId, &T)> {
        (0..).map(TaskId).zip(&self.0)
    }

    /// As [`PerTask::iter`], to change them.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut()
    }
}

impl<T> Index<TaskId> for PerTask<T> {
    type Output = T;

    #[inline]
    fn index(&self, task: TaskId) -> &T {
        &self.0[task.index()]
    }
}

impl<T> IndexMut<TaskId> for PerTask<T> {
    #[inline]
    fn index_mut(&mut self, task: TaskId) -> &mut T {
        &mut self.0[task.index()]
    }
}
