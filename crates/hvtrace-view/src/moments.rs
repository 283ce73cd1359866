//! Where in the trace the overview's figures come from: an example for each bar of a histogram, and
//! the longest exit, call and interrupt of each name.

use std::collections::BTreeMap;

use foldhash::HashMap;
use hvtrace_analysis::{Delay, DelayKind, Delays, LogScale, Machine, Observer};
use hvtrace_engine::{Call, CodeId, Exit, Irq, StateSpan, TaskId, Virq};
use hvtrace_model::{Activity, Origin, Selector, TaskKind, Ticks, Trace, Window};
use serde::Serialize;

/// What `summary` calls exits without a reason.
const NO_REASON: &str = "no reason logged";
const BARS: LogScale = LogScale { bits: 1 };

/// The longest of some things.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Moment {
    start: Ticks,
    end: Ticks,
    duration: Ticks,
    lane: Option<usize>,
    #[cfg_attr(test, ts(as = "Option<u32>"))]
    task: Option<TaskId>,
    /// How many there were.
    count: u64,
}

impl Moment {
    #[inline]
    fn add(&mut self, other: Self) {
        let count = self.count + other.count;
        if self.count == 0 || other.duration > self.duration {
            *self = other;
        }
        self.count = count;
    }

    /// The same moment, with times that count from `first`.
    fn counted_from(self, first: Ticks) -> Self {
        Self {
            start: self.start.saturating_sub(first),
            end: self.end.saturating_sub(first),
            ..self
        }
    }

    fn of(delay: &Delay) -> Self {
        let &Delay { start, end, duration, lane, task, .. } = delay;
        Self { start, end, duration, lane, task: Some(task), count: 1 }
    }
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Bar {
    /// The least duration that it counts, and the least of the next bar.
    low: Ticks,
    high: Ticks,
    #[serde(flatten)]
    longest: Moment,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Moments {
    #[cfg_attr(test, ts(type = "Partial<Record<DelayKind, Bar[]>>"))]
    histograms: BTreeMap<DelayKind, Vec<Bar>>,
    /// By their time in the hypervisor.
    exits: BTreeMap<String, Moment>,
    exits_in_vmm: BTreeMap<String, Moment>,
    calls: BTreeMap<String, Moment>,
    interrupts: BTreeMap<String, Moment>,
    virtual_interrupts: BTreeMap<String, Moment>,
    /// The longest wait for a CPU of each task that has one.
    waits: Vec<Moment>,
}

struct Finder {
    window: Window,
    delays: Delays,
    /// By kind; then for other tasks, and for vCPUs; then by bar.
    bars: [[Vec<Moment>; 2]; DelayKind::ALL.len()],
    exits: HashMap<Option<CodeId>, Moment>,
    exits_in_vmm: HashMap<Option<CodeId>, Moment>,
    calls: HashMap<Option<CodeId>, Moment>,
    interrupts: HashMap<Option<CodeId>, Moment>,
    virtual_interrupts: HashMap<Option<CodeId>, Moment>,
    waits: HashMap<TaskId, Moment>,
}

/// Reads the whole trace. The histograms count the delays that `why` does.
pub fn find(trace: &Trace, window: Window) -> Moments {
    let fresh = || Finder {
        window,
        delays: Delays::new(trace),
        bars: Default::default(),
        exits: HashMap::default(),
        exits_in_vmm: HashMap::default(),
        calls: HashMap::default(),
        interrupts: HashMap::default(),
        virtual_interrupts: HashMap::default(),
        waits: HashMap::default(),
    };
    let is_vcpu = |machine: &Machine, id| machine.task(machine.resolve(id)).kind == TaskKind::Vcpu;
    let any_vcpu = |machine: &Machine| machine.tasks().any(|(id, _)| is_vcpu(machine, id));
    let reports_waits = |_: &Finder, machine: &Machine, id| {
        is_vcpu(machine, id) || (machine.task(id).kind != TaskKind::Idle && !any_vcpu(machine))
    };
    let (mut finder, machine, _) =
        Delays::replay(trace, &Selector::default(), fresh, reports_waits);
    finder.delays.finish(&machine);
    finder.settle(&machine);
    let first = machine.start();

    let any_vcpu = any_vcpu(&machine);
    let histogram = |(kind, [others, vcpus]): (DelayKind, [Vec<Moment>; 2])| {
        let always = kind.is_between_threads();
        let mut bars = BTreeMap::<usize, Moment>::new();
        let others = others.into_iter().enumerate().filter(|_| always || !any_vcpu);
        for (bar, moment) in others.chain(vcpus.into_iter().enumerate()).filter(|it| it.1.count > 0)
        {
            bars.entry(bar).or_default().add(moment.counted_from(first));
        }
        let bar = |(bar, longest)| {
            let (low, greatest) = BARS.bounds(bar);
            Bar { low, high: greatest.saturating_add(1), longest }
        };
        (kind, bars.into_iter().map(bar).collect())
    };
    let by_name = |moments: HashMap<Option<CodeId>, Moment>| {
        let mut named = BTreeMap::<String, Moment>::new();
        for (code, moment) in moments.into_iter().collect::<BTreeMap<_, _>>() {
            let name = code.map(|code| machine.code_name(trace.sources(), code).name);
            named
                .entry(name.unwrap_or_else(|| NO_REASON.into()))
                .or_default()
                .add(moment.counted_from(first));
        }
        named
    };
    Moments {
        histograms: DelayKind::ALL.into_iter().zip(finder.bars).map(histogram).collect(),
        exits: by_name(finder.exits),
        exits_in_vmm: by_name(finder.exits_in_vmm),
        calls: by_name(finder.calls),
        interrupts: by_name(finder.interrupts),
        virtual_interrupts: by_name(finder.virtual_interrupts),
        waits: BTreeMap::from_iter(finder.waits)
            .values()
            .map(|wait| wait.counted_from(first))
            .collect(),
    }
}

impl Finder {
    fn settle(&mut self, machine: &Machine) {
        while let Some(delay) = self.delays.pop() {
            let kind = machine.task(machine.resolve(delay.task)).kind;
            let is_inside = self.window.contains(delay.start)
                || !self.window.clip(delay.start..delay.end).is_empty();
            if kind == TaskKind::Idle || !is_inside {
                continue;
            }
            let bars = &mut self.bars[delay.kind as usize][usize::from(kind == TaskKind::Vcpu)];
            let (bar, moment) = (BARS.bucket_of(delay.duration), Moment::of(&delay));
            bars.resize(bars.len().max(bar + 1), Moment::default());
            bars[bar].add(moment);
            match delay.kind {
                DelayKind::InterruptLatency => {
                    self.virtual_interrupts.entry(delay.code).or_default().add(moment)
                }
                DelayKind::WakeLatency if delay.finished => {
                    self.waits.entry(delay.task).or_default().add(moment)
                }
                _ => {}
            }
        }
    }
}

impl AsMut<Delays> for Finder {
    fn as_mut(&mut self) -> &mut Delays {
        &mut self.delays
    }
}

impl Observer for Finder {
    fn state(&mut self, span: &StateSpan) {
        self.delays.state(span);
    }

    fn exit(&mut self, task: TaskId, exit: &Exit) {
        self.delays.exit(task, exit);
        let &Exit { start, end, handling: duration, lane, .. } = exit;
        if self.window.contains(start) {
            let moment =
                Moment { start, end, duration, lane: Some(lane), task: Some(task), count: 1 };
            self.exits.entry(exit.reason).or_default().add(moment);
            if exit.user_space > 0 {
                let in_vmm = Moment { duration: exit.user_space, ..moment };
                self.exits_in_vmm.entry(exit.reason).or_default().add(in_vmm);
            }
        }
    }

    fn call(&mut self, call: &Call) {
        let (start, end) = (call.start, call.end.unwrap_or(call.start));
        if self.window.contains(start) {
            let (lane, task) = (Some(call.lane), Some(call.task));
            let moment = Moment { start, end, duration: end - start, lane, task, count: 1 };
            self.calls.entry(Some(call.code)).or_default().add(moment);
        }
    }

    fn irq(&mut self, irq: &Irq) {
        let (start, end) = (irq.start, irq.end.unwrap_or(irq.start));
        if self.window.contains(start) {
            let duration = (end - start).saturating_sub(irq.nested);
            let moment =
                Moment { start, end, duration, lane: Some(irq.lane), task: None, count: 1 };
            self.interrupts.entry(Some(irq.code)).or_default().add(moment);
        }
    }

    fn virq(&mut self, virq: &Virq) {
        self.delays.virq(virq);
    }

    #[inline]
    fn activity(&mut self, machine: &Machine, origin: &Origin, time: Ticks, activity: &Activity) {
        self.delays.activity(machine, origin, time, activity);
        if !self.delays.is_empty() {
            self.settle(machine);
        }
    }
}
