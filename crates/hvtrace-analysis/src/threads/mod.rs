//! A kernel's view of a trace: processes and threads, what they wait in, their calls, who sends to
//! whom, and moves between CPUs.
//!
//! Times by thread come from the [summary](crate::summary), so the two always agree.

mod calls;
mod messages;
mod report;

pub use report::{CallRow, MessageRow, MigrationRow, Party, ProcessRow, Report, ThreadRow};

use foldhash::HashMap;
use hvtrace_engine::{
    CodeId, Counts, Fact, Focus, Machine, Moment, Need, Observer, Replayed, StateSpan, TaskId,
    replay_focused,
};
use hvtrace_model::{Activity, Origin, Selector, Trace};

use crate::summary::{self, Sums};

/// Who counts as one sender or receiver of messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum By {
    /// All the threads of a process together.
    Process,
    /// Each thread.
    Thread,
}

/// Reports on the part of a trace in `selector`.
pub fn profile_threads(trace: &Trace, selector: &Selector, by: By) -> Report {
    let mut found = Found {
        selector,
        wanted_lanes: selector.lanes(trace),
        sums: Sums::new(trace, selector),
        calls: HashMap::default(),
        messages: messages::Messages::default(),
        last_lanes: HashMap::default(),
        migrations: HashMap::default(),
    };
    let period = selector.window.into();
    let focus = Focus { period, needs: &[Need::Messages], counts: Counts::All };
    let Replayed { machine, all, .. } = replay_focused(trace, selector, focus, &mut found);
    hvtrace_engine::note_unmatched_vms(trace, &selector.vms, &machine);
    let summary = summary::Report::new(trace, selector, &machine, &all, &found.sums);
    Report::new(trace, &machine, summary, found, by)
}

struct Found<'a> {
    selector: &'a Selector,
    wanted_lanes: Vec<bool>,
    sums: Sums,
    calls: HashMap<(TaskId, CodeId), calls::Cost>,
    messages: messages::Messages,
    last_lanes: HashMap<TaskId, usize>,
    /// By task, the lane that it left, and the one that it came to.
    migrations: HashMap<(TaskId, usize, usize), u64>,
}

impl Found<'_> {
    fn wants(&self, lane: usize, time: Moment) -> bool {
        self.wanted_lanes[lane] && self.selector.window.contains(time.ticks())
    }

    fn add_span(&mut self, span: &StateSpan) {
        let Some(lane) = span.lane else { return };
        if span.migrates
            && self.wants(lane, span.period.start)
            && let Some(&from) = self.last_lanes.get(&span.task)
        {
            *self.migrations.entry((span.task, from, lane)).or_default() += 1;
        }
        self.last_lanes.insert(span.task, lane);
    }

    fn add_activity(&mut self, machine: &Machine, origin: &Origin, activity: &Activity) {
        match (activity, machine.current(origin.lane)) {
            (&Activity::Message { step, token, peer }, Some(task)) => {
                let wanted = machine.is_selected() && self.wants(origin.lane, machine.now());
                let step = messages::Step { step, token, peer, task, origin: *origin, wanted };
                self.messages.take(machine, step);
            }
            (Activity::GapBegin | Activity::GapEnd, _) => self.messages.give_up(),
            _ => {}
        }
    }
}

impl Observer for Found<'_> {
    #[inline(always)]
    fn observe(&mut self, fact: Fact<'_>) {
        // A kernel's view has no use for sums of exits and of virtual interrupts.
        if !matches!(fact, Fact::Exit(..) | Fact::Virq(_)) {
            self.sums.observe(fact);
        }
        match fact {
            Fact::State(span) => self.add_span(span),
            Fact::Call(call) if call.selected && self.wants(call.lane, call.start) => {
                self.calls.entry((call.task, call.code)).or_default().add_call(call);
            }
            Fact::Activity(machine, origin, activity) => {
                self.add_activity(machine, origin, activity)
            }
            _ => {}
        }
    }
}
