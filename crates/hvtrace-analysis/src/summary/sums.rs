//! Running totals of a machine's facts. Everything here adds, so pieces merge exactly.

use foldhash::HashMap;
use hvtrace_engine::warming::{Upcoming, WarmingStep, warm};
use hvtrace_engine::{
    Call, CodeId, ConditionSpan, Duration, Exit, Fact, Grounds, Irq, Moment, Observer, Period,
    Phase, RoundTrip, RoundTrips, StateSpan, Stretch, Switch, SwitchStep, TaskId, Usage, Virq,
    VirqStep,
};
use hvtrace_model::{ConditionKind, RunState, Selector, Trace};

use super::code_map::CodeMap;
use super::merge::{LaneSet, Merge};
use crate::Histogram;
use crate::periods::Cycles;

/// Declares a struct whose every field is merged, so that none can be forgotten.
macro_rules! sums {
    ($(struct $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(Clone, Debug, Default)]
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
        usage: [Duration; 5],
        switching: Duration,
        interrupts: u64,
        interrupt_time: Duration,
        switches: u64,
    }
    struct TaskSums {
        /// Indexed by `RunState`.
        states: [Duration; 5],
        /// Indexed by `Phase`.
        phases: [Duration; 6],
        /// Halt polling that ended in sleep. It was told as handling, so `phases` has it there.
        vain_polling: Duration,
        waits: CodeMap<Histogram>,
        wake_latency: Histogram,
        preemptions: Histogram,
        migrations: u64,
        lanes: LaneSet,
        exits: CodeMap<ExitSums>,
        unexplained_exits: ExitSums,
        calls: CodeMap<Handled>,
        virqs: CodeMap<VirqSums>,
        stolen: Duration,
        cycles: Cycles,
        /// Few tasks have any.
        conditions: Option<Box<ConditionSums>>,
    }
    struct ConditionSums {
        /// Some grounds are only a suspicion, until the trace has ended.
        throttled: HashMap<Grounds, Duration>,
        paused: Duration,
        memory: Duration,
        disk_requests: Histogram,
    }
    struct ExitSums {
        handling: Histogram,
        user_space: Duration,
        polling: Duration,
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
    /// Its time on a CPU in one phase.
    pub fn time_in(&self, phase: Phase) -> Duration {
        let vain_polling = self.vain_polling.min(self.phases[Phase::Handling as usize]);
        match phase {
            Phase::Handling => self.phases[phase as usize] - vain_polling,
            Phase::Polling => self.phases[phase as usize] + vain_polling,
            _ => self.phases[phase as usize],
        }
    }

    #[inline(always)]
    fn exits_for(&mut self, reason: Option<CodeId>) -> &mut ExitSums {
        match reason {
            Some(reason) => self.exits.slot(reason),
            None => &mut self.unexplained_exits,
        }
    }
}

/// The totals of a trace or of a piece of one.
#[derive(Clone, Debug)]
pub struct Sums {
    window: Period,
    wanted_lanes: Vec<bool>,
    pub(super) totals: Totals,
}

impl Sums {
    /// Empty totals, for what falls in `selector`.
    pub fn new(trace: &Trace, selector: &Selector) -> Self {
        let wanted_lanes = selector.lanes(trace);
        let lanes = vec![LaneSums::default(); wanted_lanes.len()];
        let totals = Totals { lanes, ..Totals::default() };
        Self { window: selector.window.into(), wanted_lanes, totals }
    }

    /// Adds the totals of another piece of the same trace.
    pub fn merge(&mut self, other: &Self) {
        self.totals.merge(&other.totals);
    }

    #[inline]
    fn time_in_window(&self, period: Period) -> Duration {
        period.within(self.window).length()
    }

    #[inline]
    fn wants(&self, lane: usize, time: Moment) -> bool {
        self.window.contains(time) && self.wanted_lanes[lane]
    }

    #[inline]
    fn takes_all_of(&self, lane: usize) -> bool {
        self.window == Period::ALWAYS && self.wanted_lanes[lane]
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

    #[inline(always)]
    fn add_stretch(&mut self, stretch: &Stretch) {
        if stretch.usage == Usage::Unknown || !self.wanted_lanes[stretch.lane] {
            return;
        }
        let time = self.time_in_window(stretch.period);
        let lane = &mut self.totals.lanes[stretch.lane];
        lane.usage[stretch.usage as usize] += time;
        if stretch.phase == Phase::Switching {
            lane.switching += time;
        } else if let Some(task) = stretch.task {
            self.task(task).phases[stretch.phase as usize] += time;
        }
    }

    fn add_span(&mut self, span: &StateSpan) {
        let time = self.time_in_window(span.period);
        let counts = self.window.contains(span.period.start)
            && span.lane.is_none_or(|lane| self.wanted_lanes[lane]);
        let ends_in_window = self.window.contains(span.period.end);
        let task = self.task(span.task);
        if ends_in_window {
            task.cycles.take_span(span);
        }
        task.states[span.state as usize] += time;
        task.stolen += span.stolen.min(time);
        if let Some(why) = span.why.filter(|_| !time.is_zero()) {
            task.waits.slot(why).record(time.ticks());
        }
        let has_run = span.state == RunState::Running && (counts || !time.is_zero());
        if let Some(lane) = span.lane.filter(|_| has_run) {
            task.lanes.insert(lane);
        }
        if counts {
            task.migrations += u64::from(span.migrates);
            if span.is_wake_latency() {
                task.wake_latency.record(span.period.length().ticks());
            } else if span.is_preemption() {
                task.preemptions.record(span.period.length().ticks());
            }
        }
    }

    fn add_condition(&mut self, span: &ConditionSpan) {
        let time = self.time_in_window(span.period);
        let begins_in_window = self.window.contains(span.period.start);
        let sums = self.task(span.task).conditions.get_or_insert_default();
        match span.kind {
            ConditionKind::Throttled => *sums.throttled.entry(span.grounds).or_default() += time,
            ConditionKind::Paused => sums.paused += time,
            ConditionKind::WaitingForPage | ConditionKind::Reclaiming => sums.memory += time,
            ConditionKind::WaitingForDisk if begins_in_window => {
                sums.disk_requests.record(span.period.length().ticks());
            }
            ConditionKind::WaitingForDisk | ConditionKind::DeepIdle => {}
        }
    }

    #[inline(always)]
    fn add_exit(&mut self, task: TaskId, exit: &Exit) {
        if !exit.selected || !self.wants(exit.lane, exit.period.start) {
            return;
        }
        let task = self.task(task);
        task.vain_polling += exit.vain_polling;
        let sums = task.exits_for(exit.reason);
        sums.handling.record(exit.handling.ticks());
        sums.user_space += exit.user_space;
        sums.polling += exit.polling;
        sums.unfinished += u64::from(!exit.finished);
    }

    #[inline(always)]
    fn add_call(&mut self, call: &Call) {
        if call.selected && self.wants(call.lane, call.start) {
            let sums = self.task(call.task).calls.slot(call.code);
            sums.count += 1;
            if let Some(duration) = call.duration() {
                sums.timed.get_or_insert_default().record(duration.ticks());
            }
        }
    }

    fn add_irq(&mut self, irq: &Irq) {
        if irq.selected && self.wants(irq.lane, irq.start) {
            let lane = &mut self.totals.lanes[irq.lane];
            let sums = self.totals.irqs.entry(irq.code).or_default();
            lane.interrupts += 1;
            sums.count += 1;
            if let Some(time) = irq.own_time() {
                lane.interrupt_time += time;
                sums.timed.get_or_insert_default().record(time.ticks());
            }
        }
    }

    fn add_virq(&mut self, virq: &Virq) {
        if virq.selected && self.wants(virq.lane, virq.time) {
            let task = self.task(virq.task);
            if let VirqStep::Delivered(_) = virq.step {
                task.cycles.take_delivery(virq.code, virq.time);
            }
            let sums = task.virqs.slot(virq.code);
            match virq.step {
                VirqStep::Injected => sums.injected += 1,
                VirqStep::Taken => sums.taken += 1,
                VirqStep::Delivered(injected) => {
                    sums.latency.record((virq.time - injected).ticks())
                }
            }
        }
    }

    fn add_switch(&mut self, &Switch { lane, time, step }: &Switch) {
        if self.wants(lane, time) {
            match step {
                SwitchStep::Changed(..) => self.totals.lanes[lane].switches += 1,
                SwitchStep::Timed(start) => self.totals.switch_cost.record((time - start).ticks()),
                SwitchStep::Entered(left) => {
                    self.totals.switch_to_entry.record((time - left).ticks())
                }
            }
        }
    }
}

impl Observer for Sums {
    #[inline(always)]
    fn observe(&mut self, fact: Fact<'_>) {
        match fact {
            Fact::Stretch(stretch) => self.add_stretch(stretch),
            Fact::State(span) => self.add_span(span),
            Fact::Condition(span) => self.add_condition(span),
            Fact::Exit(task, exit) => self.add_exit(task, exit),
            Fact::Call(call) => self.add_call(call),
            Fact::Irq(irq) => self.add_irq(irq),
            Fact::Virq(virq) => self.add_virq(virq),
            Fact::Switch(switch) => self.add_switch(switch),
            Fact::DeepIdle(_) | Fact::Activity(..) | Fact::Delay(..) => {}
        }
    }

    fn needs_time_order(&self) -> bool {
        false
    }

    #[inline(always)]
    fn round_trips(&mut self, trips: &mut RoundTrips<'_>) {
        let lane = trips.lane();
        if !self.takes_all_of(lane) {
            return;
        }
        let sums = self.task(trips.task());
        let mut own = Duration::ZERO;
        let mut handling = Duration::ZERO;
        for RoundTrip { entered, exit } in trips {
            own += exit.period.start - entered;
            handling += exit.handling;
            sums.exits_for(exit.reason).handling.record(exit.handling.ticks());
        }
        sums.phases[Phase::Own as usize] += own;
        sums.phases[Phase::Handling as usize] += handling;
        let usage = &mut self.totals.lanes[lane].usage;
        usage[Usage::Guest as usize] += own;
        usage[Usage::Hypervisor as usize] += handling;
    }

    #[inline]
    fn warm(&self, Upcoming { task, lane, exit, time, step }: Upcoming) {
        let Some(sums) = self.totals.tasks.get(task.index()) else { return };
        match (step, lane) {
            (WarmingStep::Entries, _) => {
                warm(&sums.states);
                warm(&sums.phases);
                warm(&sums.stolen);
                warm(&sums.lanes);
                warm(&sums.exits);
                if let Some(lane) = lane {
                    warm(&self.totals.lanes[lane]);
                } else {
                    warm(&sums.waits);
                    warm(&sums.wake_latency);
                    warm(&sums.preemptions);
                    warm(&sums.cycles);
                }
            }
            (WarmingStep::Lists, Some(_)) => sums.exits.warm_entries(),
            (WarmingStep::Lists, None) => {
                exit.into_iter().for_each(|reason| sums.exits.warm_entry(reason));
                sums.waits.warm_entries();
                sums.cycles.warm_starts();
            }
            (WarmingStep::InnerLists, _) => sums.cycles.warm_class(time),
        }
    }

    #[inline(always)]
    fn calls(&mut self, lane: usize, task: TaskId, calls: impl Iterator<Item = (Moment, CodeId)>) {
        if self.takes_all_of(lane) {
            let sums = &mut self.task(task).calls;
            return calls.for_each(|(_, code)| sums.slot(code).count += 1);
        }
        for (start, code) in calls {
            self.add_call(&Call::new(lane, task, code, start));
        }
    }
}
