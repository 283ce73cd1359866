//! Asks the processor for memory a little before it is needed.
//!
//! The state of a large host's thousands of tasks does not fit the caches, and a switch touches
//! dozens of lines of it. Waiting for each in turn takes several times as long as the work itself.
//! Nothing here changes any result.

use std::collections::VecDeque;

use prefetch_index::prefetch_index;

use crate::ids::{CodeId, TaskId};
use crate::time::Moment;

const LINE_BYTES: usize = 64;
/// More at once would push out what is in use.
const MOST_BYTES: usize = 16 * LINE_BYTES;
const MOST_LONG_BYTES: usize = 64 << 10;

/// A task whose facts will soon be told.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Upcoming {
    pub task: TaskId,
    /// The lane that it holds, if its exits come next. Otherwise it is about to wake or to run.
    pub lane: Option<usize>,
    /// From the second step on, the reason for the exit that it is in.
    pub exit: Option<CodeId>,
    /// About when.
    pub time: Moment,
    pub step: WarmingStep,
}

/// A pointer can be followed only once it has arrived, so each task is announced once for each step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WarmingStep {
    /// What a table has for it.
    Entries,
    /// The lists that those entries point to.
    Lists,
    /// The lists inside those.
    InnerLists,
}

/// Asks for `value`.
#[inline(always)]
pub fn warm<T>(value: &T) {
    warm_all(std::slice::from_ref(value));
}

/// Asks for `values`, or for the first of very many.
#[inline(always)]
pub fn warm_all<T>(values: &[T]) {
    warm_bytes(values, size_of_val(values).min(MOST_BYTES));
}

/// As [`warm_all`], for values that will all be used.
#[inline]
pub(crate) fn warm_long<T>(values: &[T]) {
    warm_bytes(values, size_of_val(values).min(MOST_LONG_BYTES));
}

/// Asks for the room that `count` more of `values` will take.
#[inline(always)]
pub fn warm_end<T>(values: &Vec<T>, count: usize) {
    let room = count.min(values.capacity() - values.len());
    warm_bytes(&values[values.len()..], room * size_of::<T>());
}

/// Asks for the `latest` of `values`, and for the room that the `next` ones will take.
#[inline(always)]
pub fn warm_back<T>(values: &VecDeque<T>, latest: usize, next: usize) {
    if let Some(first) = values.get(values.len().saturating_sub(latest)) {
        warm_bytes(std::slice::from_ref(first), (latest + next) * size_of::<T>());
    }
}

/// The bytes need not all lie in `start`: asking for an address does not read it.
#[inline(always)]
fn warm_bytes<T>(start: &[T], length: usize) {
    let Some(last) = length.checked_sub(1) else { return };
    // `prefetch_index` counts in items. Counted from an empty slice of bytes, they are bytes.
    let origin: &[u8] = &[];
    let distance = start.as_ptr().addr().wrapping_sub(origin.as_ptr().addr());
    for line in 0..last.div_ceil(LINE_BYTES) {
        prefetch_index(origin, distance.wrapping_add(line * LINE_BYTES));
    }
    prefetch_index(origin, distance.wrapping_add(last));
}
