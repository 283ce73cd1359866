//! The machine's facts that take time, selected as `summary` selects them.

use hvtrace_analysis::Observer;
use hvtrace_engine::{
    Call, CodeId, Duration, Exit, Fact, Irq, Moment, Period, StateSpan, Stretch, TaskId, Usage,
    Virq, VirqStep, replay_window,
};
use hvtrace_model::{Selector, TaskKind, Ticks};

use super::IntervalKind;
use super::directory::{Directory, Name};

#[derive(Default)]
pub struct Interval {
    pub time: Ticks,
    pub duration: Option<Ticks>,
    /// What `summary` adds up.
    pub ticks: Option<Ticks>,
    pub lane: Option<usize>,
    pub task: Option<TaskId>,
    pub name: Name,
    pub detail: Name,
    pub pc: Option<u64>,
    pub finished: Option<bool>,
}

impl Interval {
    fn over(period: Period, lane: Option<usize>, task: Option<TaskId>) -> Self {
        let length = Some(period.length().ticks());
        let time = period.start.ticks();
        Self { time, duration: length, ticks: length, lane, task, ..Self::default() }
    }

    /// A call or an interrupt, whose end may not be logged.
    fn handler(start: Moment, end: Option<Moment>, lane: usize, code: CodeId) -> Self {
        let time = start.ticks();
        let duration = end.map(|end| (end - start).ticks());
        let (lane, finished) = (Some(lane), Some(end.is_some()));
        let (name, detail) = (Name::Code(code), Name::FamilyOf(code));
        Self { time, duration, ticks: duration, lane, name, detail, finished, ..Self::default() }
    }
}

impl Directory<'_> {
    /// Reads the trace again, for the selected intervals of these kinds.
    pub fn for_each(&self, kinds: &[IntervalKind], visit: impl FnMut(IntervalKind, Interval)) {
        let wanted = IntervalKind::ALL.map(|kind| kinds.contains(&kind));
        replay_window(self.trace, self.selector, &mut Finder { directory: self, wanted, visit });
    }
}

struct Finder<'a, F> {
    directory: &'a Directory<'a>,
    wanted: [bool; IntervalKind::ALL.len()],
    visit: F,
}

impl<F: FnMut(IntervalKind, Interval)> Finder<'_, F> {
    fn tell(&mut self, kind: IntervalKind, interval: Interval) {
        use IntervalKind::{Cpu, Interrupt, Preemption, State, WakeLatency};
        let Directory { selector: Selector { cpus, vms, .. }, lanes, .. } = self.directory;
        let who = self.directory.who(interval.task);
        let is_listed = match kind {
            Cpu | Interrupt => true,
            State | WakeLatency | Preemption => {
                who.is_some_and(|it| it.kind != TaskKind::Idle && it.number.is_some())
            }
            _ => who.is_some_and(|it| it.kind != TaskKind::Idle),
        };
        if self.wanted[kind as usize]
            && is_listed
            && who.map_or(vms.is_all(), |it| it.selected)
            && interval.lane.map_or(cpus.is_all(), |lane| cpus.contains(lanes[lane].cpu))
        {
            (self.visit)(kind, interval);
        }
    }

    fn includes(&self, time: Moment) -> bool {
        self.directory.selector.window.contains(time.ticks())
    }

    fn clipped(&self, period: Period) -> Option<Period> {
        Some(period.within(self.directory.selector.window.into())).filter(|it| !it.is_empty())
    }
}

impl<F: FnMut(IntervalKind, Interval)> Observer for Finder<'_, F> {
    #[inline(always)]
    fn observe(&mut self, fact: Fact<'_>) {
        match fact {
            Fact::Stretch(stretch) => self.stretch(stretch),
            Fact::State(span) => self.state(span),
            Fact::Exit(task, exit) => self.exit(task, exit),
            Fact::Call(call) => self.call(call),
            Fact::Irq(irq) => self.irq(irq),
            Fact::Virq(virq) => self.virq(virq),
            _ => {}
        }
    }
}

impl<F: FnMut(IntervalKind, Interval)> Finder<'_, F> {
    fn stretch(&mut self, stretch: &Stretch) {
        let Some(span) = self.clipped(stretch.period) else { return };
        let name = Name::Word(match stretch.usage {
            Usage::Guest => "guest",
            Usage::Hypervisor => "hypervisor",
            Usage::Host => "host",
            Usage::Idle => "idle",
            Usage::Unknown => "unknown",
        });
        let detail = stretch.reason.map_or(Name::Absent, Name::Code);
        let over = Interval::over(span, Some(stretch.lane), stretch.task);
        self.tell(IntervalKind::Cpu, Interval { name, detail, ..over });
    }

    fn state(&mut self, state: &StateSpan) {
        let over = |span| Interval::over(span, state.lane, Some(state.task));
        if let Some(span) = self.clipped(state.period) {
            let (name, why) = (Name::Word(state.state.name()), state.why);
            let detail = why.map_or(Name::Absent, Name::Code);
            self.tell(IntervalKind::State, Interval { name, detail, ..over(span) });
        }
        if self.includes(state.period.start) && state.is_wake_latency() {
            self.tell(IntervalKind::WakeLatency, over(state.period));
        } else if self.includes(state.period.start) && state.is_preemption() {
            self.tell(IntervalKind::Preemption, over(state.period));
        }
    }

    fn exit(&mut self, task: TaskId, exit: &Exit) {
        if exit.selected && self.includes(exit.period.start) {
            let interval = Interval {
                ticks: Some(exit.handling.ticks()),
                name: exit.reason.map_or(Name::Word(crate::NO_REASON), Name::Code),
                pc: Some(exit.pc).filter(|&pc| pc != 0),
                finished: Some(exit.finished),
                ..Interval::over(exit.period, Some(exit.lane), Some(task))
            };
            self.tell(IntervalKind::Exit, interval);
        }
    }

    fn call(&mut self, call: &Call) {
        if call.selected && self.includes(call.start) {
            let handler = Interval::handler(call.start, call.end, call.lane, call.code);
            self.tell(IntervalKind::Call, Interval { task: Some(call.task), ..handler });
        }
    }

    fn irq(&mut self, irq: &Irq) {
        if irq.selected && self.includes(irq.start) {
            let handler = Interval::handler(irq.start, irq.end, irq.lane, irq.code);
            let ticks = irq.own_time().map(Duration::ticks);
            self.tell(IntervalKind::Interrupt, Interval { task: irq.task, ticks, ..handler });
        }
    }

    fn virq(&mut self, virq: &Virq) {
        if let VirqStep::Delivered(injected) = virq.step
            && virq.selected
            && self.includes(virq.time)
        {
            let over = Interval::over(injected.until(virq.time), Some(virq.lane), Some(virq.task));
            self.tell(
                IntervalKind::VirtualInterrupt,
                Interval { name: Name::Code(virq.code), ..over },
            );
        }
    }
}
