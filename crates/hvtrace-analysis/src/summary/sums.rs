//! Running totals of a machine's facts. Everything here adds, so pieces merge exactly.

use std::ops::Range;

use foldhash::HashMap;
use hvtrace_model::{RunState, Selector, Ticks, Trace};
use serde::{Deserialize, Serialize};

use super::code_map::CodeMap;
use super::merge::{LaneSet, Merge};
use crate::{Histogram, Observer};
use hvtrace_engine::{
    Call, CodeId, Exit, Irq, Phase, RoundTrip, StateSpan, Stretch, SwitchStep, TaskId, Usage, Virq,
    VirqStep,
};

/// Declares a struct whose every field is merged, so that none can be forgotten.
macro_rules! sums {
    ($(struct $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(Clone, Debug, Default, Serialize, Deserialize)]
        pub(super) struct $name { $($(#[$doc])* pub $field: $type,)* }

        impl Merge for $name {
            fn merge(&mut self, other: &Self) {
                $(Merge::merge(&mut self.$field, &other.$field);)*
            }
        }
    )*};
}

sums! {
    struct LaneSums {
        /// Indexed by `Usage`.
        usage: [Ticks; 5],
        switching: Ticks,
        interrupts: u64,
        interrupt_time: Ticks,
        switches: u64,
    }
    struct TaskSums {
        /// Indexed by `RunState`.
        states: [Ticks; 5],
        /// Indexed by `Phase`.
        phases: [Ticks; 6],
        waits: HashMap<CodeId, Histogram>,
        wake_latency: Histogram,
        preemptions: Histogram,
        migrations: u64,
        lanes: LaneSet,
        exits: CodeMap<ExitSums>,
        unexplained_exits: ExitSums,
        calls: CodeMap<Handled>,
        virqs: HashMap<CodeId, VirqSums>,
    }
    struct ExitSums {
        handling: Histogram,
        user_space: Ticks,
        polling: Ticks,
        unfinished: u64,
    }
    struct Handled {
        count: u64,
        /// Only those whose end is in the trace. Boxed to keep the counts close together.
        timed: Option<Box<Histogram>>,
    }
    struct VirqSums {
        injected: u64,
        taken: u64,
        latency: Histogram,
    }
    struct Totals {
        lanes: Vec<LaneSums>,
        tasks: Vec<TaskSums>,
        irqs: HashMap<CodeId, Handled>,
        switch_cost: Histogram,
        switch_to_entry: Histogram,
    }
}

impl TaskSums {
    #[inline(always)]
    fn exits_for(&mut self, reason: Option<CodeId>) -> &mut ExitSums {
        match reason {
            Some(reason) => self.exits.slot(reason),
            None => &mut self.unexplained_exits,
        }
    }
}

/// The totals of a trace or of a piece of one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sums {
    window: Range<Ticks>,
    wanted_lanes: Vec<bool>,
    pub(super) totals: Totals,
}

impl Sums {
    /// Empty totals, for what falls in `selector`.
    pub fn new(trace: &Trace, selector: &Selector) -> Self {
        let wanted_lanes = selector.lanes(trace);
        let lanes = vec![LaneSums::default(); wanted_lanes.len()];
        let window = selector.window.clip(0..Ticks::MAX);
        Self { window, wanted_lanes, totals: Totals { lanes, ..Totals::default() } }
    }

    /// Adds the totals of another piece of the same trace.
    pub fn merge(&mut self, other: &Self) {
        self.totals.merge(&other.totals);
    }

    #[inline]
    fn overlap(&self, start: Ticks, end: Ticks) -> Ticks {
        end.min(self.window.end).saturating_sub(start.max(self.window.start))
    }

    #[inline]
    fn wants(&self, lane: usize, time: Ticks) -> bool {
        self.window.contains(&time) && self.wanted_lanes[lane]
    }

    #[inline]
    fn takes_all_of(&self, lane: usize) -> bool {
        self.window == (0..Ticks::MAX) && self.wanted_lanes[lane]
    }

    #[inline(always)]
    fn task(&mut self, id: TaskId) -> &mut TaskSums {
        if id.index() < self.totals.tasks.len() {
            &mut self.totals.tasks[id.index()]
        } else {
            self.add_task(id)
        }
    }

    #[cold]
    fn add_task(&mut self, id: TaskId) -> &mut TaskSums {
        self.totals.tasks.resize_with(id.index() + 1, TaskSums::default);
        &mut self.totals.tasks[id.index()]
    }
}

impl Observer for Sums {
    fn needs_time_order(&self) -> bool {
        false
    }

    #[inline(always)]
    fn stretch(&mut self, stretch: &Stretch) {
        let ticks = self.overlap(stretch.start, stretch.end);
        if stretch.usage == Usage::Unknown || !self.wanted_lanes[stretch.lane] {
            return;
        }
        let lane = &mut self.totals.lanes[stretch.lane];
        lane.usage[stretch.usage as usize] += ticks;
        if stretch.phase == Phase::Switching {
            lane.switching += ticks;
        } else if let Some(task) = stretch.task {
            self.task(task).phases[stretch.phase as usize] += ticks;
        }
    }

    fn state(&mut self, span: &StateSpan) {
        let ticks = self.overlap(span.start, span.end);
        let counts = self.window.contains(&span.start)
            && span.lane.is_none_or(|lane| self.wanted_lanes[lane]);
        let task = self.task(span.task);
        task.states[span.state as usize] += ticks;
        if let Some(why) = span.why.filter(|_| ticks > 0) {
            task.waits.entry(why).or_default().record(ticks);
        }
        if let Some(lane) =
            span.lane.filter(|_| span.state == RunState::Running && (counts || ticks > 0))
        {
            task.lanes.insert(lane);
        }
        if counts {
            task.migrations += u64::from(span.migrates);
            if span.is_wake_latency() {
                task.wake_latency.record(span.end - span.start);
            } else if span.is_preemption() {
                task.preemptions.record(span.end - span.start);
            }
        }
    }

    #[inline(always)]
    fn exit(&mut self, task: TaskId, exit: &Exit) {
        if exit.selected && self.wants(exit.lane, exit.start) {
            let task = self.task(task);
            if exit.vain_polling > 0 {
                let moved = exit.vain_polling.min(task.phases[Phase::Handling as usize]);
                task.phases[Phase::Handling as usize] -= moved;
                task.phases[Phase::Polling as usize] += moved;
            }
            let sums = task.exits_for(exit.reason);
            sums.handling.record(exit.handling);
            sums.user_space += exit.user_space;
            sums.polling += exit.polling;
            sums.unfinished += u64::from(!exit.finished);
        }
    }

    #[inline(always)]
    fn round_trips(&mut self, lane: usize, task: TaskId, trips: impl Iterator<Item = RoundTrip>) {
        if !self.takes_all_of(lane) {
            return trips.for_each(|trip| trip.tell(task, self));
        }
        let (sums, mut own, mut handling) = (self.task(task), 0, 0);
        for RoundTrip { entered, exit } in trips {
            own += exit.start - entered;
            handling += exit.handling;
            sums.exits_for(exit.reason).handling.record(exit.handling);
        }
        sums.phases[Phase::Own as usize] += own;
        sums.phases[Phase::Handling as usize] += handling;
        let usage = &mut self.totals.lanes[lane].usage;
        usage[Usage::Guest as usize] += own;
        usage[Usage::Hypervisor as usize] += handling;
    }

    #[inline(always)]
    fn call(&mut self, call: &Call) {
        if call.selected && self.wants(call.lane, call.start) {
            let sums = self.task(call.task).calls.slot(call.code);
            sums.count += 1;
            if let Some(end) = call.end {
                sums.timed.get_or_insert_default().record(end - call.start);
            }
        }
    }

    #[inline(always)]
    fn calls(&mut self, lane: usize, task: TaskId, calls: impl Iterator<Item = (Ticks, CodeId)>) {
        if !self.takes_all_of(lane) {
            let call = |(start, code)| Call { lane, task, code, start, end: None, selected: true };
            return calls.for_each(|made| self.call(&call(made)));
        }
        let sums = &mut self.task(task).calls;
        calls.for_each(|(_, code)| sums.slot(code).count += 1);
    }

    fn irq(&mut self, irq: &Irq) {
        if irq.selected && self.wants(irq.lane, irq.start) {
            let lane = &mut self.totals.lanes[irq.lane];
            let sums = self.totals.irqs.entry(irq.code).or_default();
            lane.interrupts += 1;
            sums.count += 1;
            if let Some(end) = irq.end {
                let own = (end - irq.start).saturating_sub(irq.nested);
                lane.interrupt_time = lane.interrupt_time.saturating_add(own);
                sums.timed.get_or_insert_default().record(own);
            }
        }
    }

    fn virq(&mut self, virq: &Virq) {
        if virq.selected && self.wants(virq.lane, virq.time) {
            let sums = self.task(virq.task).virqs.entry(virq.code).or_default();
            match virq.step {
                VirqStep::Injected => sums.injected += 1,
                VirqStep::Taken => sums.taken += 1,
                VirqStep::Delivered(injected) => sums.latency.record(virq.time - injected),
            }
        }
    }

    fn switch(&mut self, lane: usize, time: Ticks, step: SwitchStep) {
        if self.wants(lane, time) {
            match step {
                SwitchStep::Changed(..) => self.totals.lanes[lane].switches += 1,
                SwitchStep::Timed(start) => self.totals.switch_cost.record(time - start),
                SwitchStep::Entered(left) => self.totals.switch_to_entry.record(time - left),
            }
        }
    }
}
