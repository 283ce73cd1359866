//! Where in the trace the overview's figures come from: an example for each bar of a histogram, and
//! the longest exit, call and interrupt of each name.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use hvtrace_analysis::why::DEFAULT_THRESHOLD;
use hvtrace_analysis::{LogScale, guest_of_code, name_in_guest};
use hvtrace_engine::{
    Audience, CodeId, Delay, DelayKind, Duration, Exit, Fact, Machine, Observer, Period, Proviso,
    TaskId, Virq, VirqStep,
};
use hvtrace_model::{Ticks, Trace, Window};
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

    fn new(period: Period, own: Duration, lane: Option<usize>, task: Option<TaskId>) -> Self {
        let Range { start, end } = period.ticks();
        Self { start, end, duration: own.ticks(), lane, task, count: 1 }
    }

    /// One whose own time is all of its period.
    fn whole(period: Period, lane: Option<usize>, task: TaskId) -> Self {
        Self::new(period, period.length(), lane, Some(task))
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

/// The delays of one task that fall into one bar, and that stand or fall together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Class {
    kind: DelayKind,
    bar: usize,
    task: TaskId,
    proviso: Option<Proviso>,
}

/// By the code of an exit's reason, a call or an interrupt.
type ByCode = HashMap<Option<CodeId>, Moment>;

/// The observer that finds [`Moments`].
#[derive(Default)]
pub struct Finder {
    window: Window,
    /// The least delay that is an alarm.
    threshold: Option<Ticks>,
    delays: HashMap<Class, Moment>,
    exits: ByCode,
    exits_in_vmm: ByCode,
    calls: ByCode,
    interrupts: ByCode,
    virtual_interrupts: ByCode,
    waits: HashMap<TaskId, Moment>,
}

impl Finder {
    pub fn new(trace: &Trace, window: Window) -> Self {
        Self { window, threshold: trace.clock.ticks(DEFAULT_THRESHOLD), ..Self::default() }
    }

    /// The answer, once `machine` has finished.
    pub fn finish(self, trace: &Trace, machine: &Machine) -> Moments {
        let first = machine.start().ticks();
        let waits = BTreeMap::from_iter(self.waits);
        Moments {
            histograms: histograms(self.delays, machine),
            exits: by_name(self.exits, trace, machine),
            exits_in_vmm: by_name(self.exits_in_vmm, trace, machine),
            calls: by_name(self.calls, trace, machine),
            interrupts: by_name_and_guest(self.interrupts, trace, machine),
            virtual_interrupts: by_name(self.virtual_interrupts, trace, machine),
            waits: waits.values().map(|wait| wait.counted_from(first)).collect(),
        }
    }

    fn touches(&self, period: Period) -> bool {
        period.touches(self.window.into())
    }

    fn delay(&mut self, delay: &Delay) {
        let &Delay { kind, task, period, lane, .. } = delay;
        // The sleep in an exit that hung is a delay of its own.
        let duration = delay.duration - delay.hung_asleep;
        // `why` lists a short exit even if the guest may have slept in it.
        let is_short = self.threshold.is_none_or(|threshold| duration.ticks() < threshold);
        let proviso = delay.proviso.filter(|&it| it != Proviso::SleepsShown || !is_short);
        let class = Class { kind, bar: BARS.bucket_of(duration.ticks()), task, proviso };
        self.delays.entry(class).or_default().add(Moment::new(period, duration, lane, Some(task)));
    }

    fn exit(&mut self, task: TaskId, exit: &Exit) {
        let moment = Moment::new(exit.period, exit.handling, Some(exit.lane), Some(task));
        self.exits.entry(exit.reason).or_default().add(moment);
        if !exit.user_space.is_zero() {
            let in_vmm = Moment { duration: exit.user_space.ticks(), ..moment };
            self.exits_in_vmm.entry(exit.reason).or_default().add(in_vmm);
        }
    }
}

impl Observer for Finder {
    fn wants_delays(&self) -> bool {
        true
    }

    #[inline(always)]
    fn observe(&mut self, fact: Fact<'_>) {
        match fact {
            Fact::Delay(_, delay) if self.touches(delay.period) && delay.error.is_none() => {
                self.delay(delay)
            }
            Fact::Exit(task, exit) if self.window.contains(exit.period.start.ticks()) => {
                self.exit(task, exit);
            }
            Fact::State(span) if span.is_wake_latency() && self.touches(span.period) => {
                let wait = Moment::whole(span.period, span.lane, span.task);
                self.waits.entry(span.task).or_default().add(wait);
            }
            Fact::Call(call) if self.window.contains(call.start.ticks()) => {
                let moment = Moment::whole(call.period(), Some(call.lane), call.task);
                self.calls.entry(Some(call.code)).or_default().add(moment);
            }
            Fact::Irq(irq) if self.window.contains(irq.start.ticks()) => {
                let own = irq.own_time().unwrap_or_default();
                let moment = Moment::new(irq.period(), own, Some(irq.lane), None);
                self.interrupts.entry(Some(irq.code)).or_default().add(moment);
            }
            Fact::Virq(&Virq {
                step: VirqStep::Delivered(start), time, lane, task, code, ..
            }) if self.touches(start.until(time)) => {
                let moment = Moment::whole(start.until(time), Some(lane), task);
                self.virtual_interrupts.entry(Some(code)).or_default().add(moment);
            }
            _ => {}
        }
    }
}

/// They count the delays that `why` does.
fn histograms(delays: HashMap<Class, Moment>, machine: &Machine) -> BTreeMap<DelayKind, Vec<Bar>> {
    let audience = Audience::new(machine, |_| true);
    let mut bars = BTreeMap::<_, Moment>::new();
    for (Class { kind, bar, task, proviso }, moment) in BTreeMap::from_iter(delays) {
        if audience.counts(machine, task, kind) && machine.upholds(task, proviso) {
            bars.entry((kind, bar)).or_default().add(moment.counted_from(machine.start().ticks()));
        }
    }
    let mut histograms = BTreeMap::<_, Vec<_>>::new();
    for ((kind, bar), longest) in bars {
        let (low, greatest) = BARS.bounds(bar);
        histograms.entry(kind).or_default().push(Bar {
            low,
            high: greatest.saturating_add(1),
            longest,
        });
    }
    histograms
}

fn by_name(moments: ByCode, trace: &Trace, machine: &Machine) -> BTreeMap<String, Moment> {
    longest_by(moments, machine, |code| machine.code_name(trace.sources(), code).name)
}

/// The summary keeps a guest's interrupts apart from its host's.
fn by_name_and_guest(
    moments: ByCode,
    trace: &Trace,
    machine: &Machine,
) -> BTreeMap<String, Moment> {
    longest_by(moments, machine, |code| {
        let name = machine.code_name(trace.sources(), code).name;
        name_in_guest(&name, guest_of_code(trace, code).as_deref())
    })
}

fn longest_by(
    moments: ByCode,
    machine: &Machine,
    name_of: impl Fn(CodeId) -> String,
) -> BTreeMap<String, Moment> {
    let mut named = BTreeMap::<String, Moment>::new();
    for (code, moment) in BTreeMap::from_iter(moments) {
        let name = code.map(&name_of);
        let longest = named.entry(name.unwrap_or_else(|| NO_REASON.into())).or_default();
        longest.add(moment.counted_from(machine.start().ticks()));
    }
    named
}
