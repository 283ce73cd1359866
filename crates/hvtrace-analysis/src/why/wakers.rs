//! Finds the sleeps of a guest's threads that lasted because the host held up whoever ended them.
//!
//! ```text
//! client         |------------ asleep, woken by the server -----------|
//! server         | asleep |        awake, as the guest sees it        |
//! server's vCPU           |  runs  |  waits for a host's CPU  | runs  |
//! ```
//! Such a sleep is no delay, because the thread chose it. So nothing else would tell of it.

use std::collections::BTreeMap;

use hvtrace_engine::{Delay, DelayKind, Duration, Period, StateSpan, TaskId};
use hvtrace_model::RunState;

use super::ledger::Cases;
use super::painter::Past;
use super::question::Question;

/// A thread, the one that woke it, and the vCPU on which that was held up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PreemptedWaker {
    pub sleeper: TaskId,
    pub waker: TaskId,
    pub vcpu: TaskId,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Wakers(BTreeMap<PreemptedWaker, Cases>);

impl Wakers {
    pub fn preempted(&self) -> &BTreeMap<PreemptedWaker, Cases> {
        &self.0
    }

    /// Looks at the sleep before `wait`, if that is the wake latency of a guest's thread.
    #[inline]
    pub fn add_wait(&mut self, past: Past<'_>, wait: &Delay, question: &Question) {
        let is_in_guest = wait.lane.is_some_and(|lane| past.machine.host_vcpu(lane).is_some());
        if is_in_guest && wait.kind == DelayKind::WakeLatency {
            // A pass from a checkpoint knows no more of a sleep than its part in that period.
            self.add_sleep_before(past, wait, question.period());
        }
    }

    fn add_sleep_before(&mut self, past: Past<'_>, wait: &Delay, window: Period) {
        let sleeper = past.machine.resolve(wait.task);
        let woken = wait.period.start;
        let last_tick = (woken - Duration::of(1)).until(woken);
        let mut spans = past.history.spans(sleeper, last_tick);
        let Some(sleep) = spans.find(|span| span.state == RunState::Blocked) else { return };
        let Some(waker) = sleep.waker.map(|waker| past.machine.resolve(waker)) else { return };

        for span in since_last_sleep(past, waker, sleep.period.within(window)) {
            let Some(vcpu) = span.lane.and_then(|lane| past.machine.host_vcpu(lane)) else {
                continue;
            };
            let waits = past.spans(vcpu, span.period).filter(|it| it.state == RunState::Runnable);
            for wait in waits {
                let cases = self.0.entry(PreemptedWaker { sleeper, waker, vcpu }).or_default();
                cases.add(sleep.period, wait.period.length());
            }
        }
    }
}

/// The spans of `task` at the end of `period` in which it was awake. What held it up before it last
/// slept has no bearing on when it woke anyone.
fn since_last_sleep(past: Past<'_>, task: TaskId, period: Period) -> Vec<StateSpan> {
    let is_awake = |span: &StateSpan| matches!(span.state, RunState::Running | RunState::Runnable);
    // A task may have thousands of spans in a long period, so the search is from the end.
    let awake = past
        .history
        .spans(task, period)
        .rev()
        .take_while(|span| is_awake(span) && past.history.may_read());
    let since =
        awake.last().map_or(past.machine.open_span(task).period.start, |it| it.period.start);
    let mut spans: Vec<_> = past.spans(task, period.within(since.until(period.end))).collect();
    let last_sleep = spans.iter().rposition(|span| !is_awake(span));
    spans.split_off(last_sleep.map_or(0, |position| position + 1))
}
