//! Where in the trace the overview's figures come from: an example for each bar of a histogram, and
//! the longest exit, call and interrupt of each name.

use std::collections::BTreeMap;

use foldhash::HashMap;
use hvtrace_analysis::LogScale;
use hvtrace_engine::{
    Audience, CodeId, Delay, DelayKind, Duration, Fact, Machine, Observer, Period, Proviso, TaskId,
};
use hvtrace_model::{Selector, Ticks, Trace, Window};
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

    fn new(period: Period, duration: Duration, lane: Option<usize>, task: Option<TaskId>) -> Self {
        let times = period.ticks();
        Self {
            start: times.start,
            end: times.end,
            duration: duration.ticks(),
            lane,
            task,
            count: 1,
        }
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

#[derive(Default)]
struct Finder {
    window: Period,
    /// By bar. Whose delays count is known only at the end.
    bars: HashMap<(TaskId, DelayKind, Option<Proviso>), BTreeMap<usize, Moment>>,
    exits: HashMap<Option<CodeId>, Moment>,
    exits_in_vmm: HashMap<Option<CodeId>, Moment>,
    calls: HashMap<Option<CodeId>, Moment>,
    interrupts: HashMap<Option<CodeId>, Moment>,
    virtual_interrupts: HashMap<Option<CodeId>, Moment>,
    waits: HashMap<TaskId, Moment>,
}

/// Reads the whole trace. The histograms count the delays that `why` does.
pub fn find(trace: &Trace, window: Window) -> Moments {
    let mut finder = Finder { window: window.into(), ..Finder::default() };
    let (machine, _) = hvtrace_engine::replay(trace, &Selector::default(), &mut finder);
    let first = machine.start().ticks();
    let histograms = finder.histograms(&machine);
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
        histograms,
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
    fn histograms(&self, machine: &Machine) -> BTreeMap<DelayKind, Vec<Bar>> {
        let audience = Audience::new(machine, |_| true);
        let mut by_kind =
            BTreeMap::from(DelayKind::ALL.map(|kind| (kind, BTreeMap::<usize, Moment>::new())));
        for (&(task, kind, proviso), bars) in BTreeMap::from_iter(&self.bars) {
            // `why` lists exits that are too short to be an alarm, even if the guest may have slept.
            let stands = proviso == Some(Proviso::SleepsShown) || machine.upholds(task, proviso);
            if stands && audience.counts(machine, task, kind) {
                let all = by_kind.entry(kind).or_default();
                bars.iter().for_each(|(&bar, &moment)| {
                    all.entry(bar).or_default().add(moment.counted_from(machine.start().ticks()))
                });
            }
        }
        let bar = |(bar, longest)| {
            let (low, greatest) = BARS.bounds(bar);
            Bar { low, high: greatest.saturating_add(1), longest }
        };
        by_kind
            .into_iter()
            .map(|(kind, bars)| (kind, bars.into_iter().map(bar).collect()))
            .collect()
    }

    fn add_delay(&mut self, delay: &Delay) {
        let duration = delay.duration - delay.hung_asleep;
        let moment = Moment::new(delay.period, duration, delay.lane, Some(delay.task));
        let bars = self.bars.entry((delay.task, delay.kind, delay.proviso)).or_default();
        bars.entry(BARS.bucket_of(duration.ticks())).or_default().add(moment);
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

impl Observer for Finder {
    #[inline(always)]
    fn observe(&mut self, fact: Fact<'_>) {
        match fact {
            Fact::Exit(task, exit) if self.window.contains(exit.period.start) => {
                let moment = Moment::new(exit.period, exit.handling, Some(exit.lane), Some(task));
                self.exits.entry(exit.reason).or_default().add(moment);
                if !exit.user_space.is_zero() {
                    let in_vmm = Moment { duration: exit.user_space.ticks(), ..moment };
                    self.exits_in_vmm.entry(exit.reason).or_default().add(in_vmm);
                }
            }
            Fact::Call(call) if self.window.contains(call.start) => {
                let moment = Moment::new(
                    call.period(),
                    call.period().length(),
                    Some(call.lane),
                    Some(call.task),
                );
                self.calls.entry(Some(call.code)).or_default().add(moment);
            }
            Fact::Irq(irq) if self.window.contains(irq.start) => {
                let moment = Moment::new(
                    irq.period(),
                    irq.own_time().unwrap_or_default(),
                    Some(irq.lane),
                    None,
                );
                self.interrupts.entry(Some(irq.code)).or_default().add(moment);
            }
            Fact::Delay(_, delay) if delay.period.touches(self.window) && delay.error.is_none() => {
                self.add_delay(delay)
            }
            _ => {}
        }
    }

    #[inline(always)]
    fn wants_delays(&self) -> bool {
        true
    }
}
