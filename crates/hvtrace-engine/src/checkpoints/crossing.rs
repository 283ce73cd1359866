//! The facts that begin before a checkpoint and are told after it.

use hvtrace_model::{Activity, Origin, Trace};
use serde::{Deserialize, Serialize};

use super::stored::serialise;
use super::ties::{Tie, Ties};
use crate::facts::{
    Call, ConditionSpan, DeepIdle, Delay, Exit, Irq, StateSpan, Stretch, Switch, Virq,
};
use crate::ids::TaskId;
use crate::machine::{Machine, RoundTrips};
use crate::observer::{Fact, Observer};
use crate::time::{Moment, Period};
use crate::warming::Upcoming;

/// A [`Fact`] that needs no machine beside it.
#[derive(Serialize, Deserialize)]
enum KeptFact {
    Stretch(Stretch),
    State(StateSpan),
    Condition(ConditionSpan),
    Exit(TaskId, Exit),
    Call(Call),
    Irq(Irq),
    Virq(Virq),
    Switch(Switch),
    DeepIdle(DeepIdle),
}

impl KeptFact {
    fn as_fact(&self) -> Fact<'_> {
        match self {
            Self::Stretch(stretch) => Fact::Stretch(stretch),
            Self::State(span) => Fact::State(span),
            Self::Condition(span) => Fact::Condition(span),
            Self::Exit(task, exit) => Fact::Exit(*task, exit),
            Self::Call(call) => Fact::Call(call),
            Self::Irq(irq) => Fact::Irq(irq),
            Self::Virq(virq) => Fact::Virq(virq),
            Self::Switch(switch) => Fact::Switch(switch),
            Self::DeepIdle(idle) => Fact::DeepIdle(idle),
        }
    }
}

/// Facts that cross one checkpoint, serialised in the order in which they were told.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct CrossingFacts(#[serde(with = "serde_bytes")] Vec<u8>);

impl CrossingFacts {
    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    pub fn tell(&self, out: &mut impl Observer) {
        let mut rest = self.0.as_slice();
        while let Ok((fact, after)) = postcard::take_from_bytes::<KeptFact>(rest) {
            out.observe(fact.as_fact());
            rest = after;
        }
    }
}

/// A delay can be explained only beside its machine, so a checkpoint only says where it is told.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct CrossingDelay {
    pub period: Period,
    pub piece: usize,
}

/// All that crosses one checkpoint.
#[derive(Default)]
pub(super) struct Crossing {
    time: Moment,
    pub is_inside_pair: bool,
    pub facts: CrossingFacts,
    pub delays: Vec<CrossingDelay>,
}

/// Watches a first pass, and passes each fact on to `out`.
pub(super) struct Crossings<'a, O> {
    pub out: &'a mut O,
    /// The time of the latest checkpoint. Most facts begin after it.
    latest: Moment,
    pub by_checkpoint: Vec<Crossing>,
    pub ties: Ties,
    pub has_devices: bool,
    pub has_writers: bool,
    pub has_messages: bool,
    /// By track.
    open_pairs: Vec<OpenPairs>,
}

/// The activities of one track that have begun something, and whose end has not come.
#[derive(Clone, Copy, Default, PartialEq)]
struct OpenPairs {
    gaps: u64,
    spans: u64,
}

impl<'a, O: Observer> Crossings<'a, O> {
    pub fn new(trace: &Trace, out: &'a mut O) -> Self {
        Self {
            out,
            latest: Moment::default(),
            by_checkpoint: Vec::new(),
            ties: Ties::new(trace.lanes().len()),
            has_devices: false,
            has_writers: false,
            has_messages: false,
            open_pairs: vec![OpenPairs::default(); trace.tracks().len()],
        }
    }

    pub fn add_checkpoint(&mut self, time: Moment) {
        self.latest = time;
        self.ties.begin_piece(time);
        let is_inside_pair = self.open_pairs.iter().any(|&open| open != OpenPairs::default());
        self.by_checkpoint.push(Crossing { time, is_inside_pair, ..Crossing::default() });
    }

    #[inline(always)]
    fn see_activity(&mut self, origin: &Origin, time: Moment, activity: &Activity) {
        let track = origin.track;
        match activity {
            Activity::Sample(sample) => self.ties.add_sample(origin.lane, time, sample.continues),
            Activity::Device(_) => self.has_devices = true,
            Activity::Writer(_) => self.has_writers = true,
            Activity::Message { .. } => self.has_messages = true,
            Activity::GapBegin => {
                self.open_pairs[track].gaps += 1;
                // Their ends may be in the gap, so they are given up.
                self.open_pairs[track].spans = 0;
            }
            Activity::GapEnd => count_down(&mut self.open_pairs[track].gaps),
            Activity::SpanBegin(_) => self.open_pairs[track].spans += 1,
            Activity::SpanEnd => count_down(&mut self.open_pairs[track].spans),
            _ => {}
        }
    }

    #[inline(always)]
    fn see(&mut self, start: Moment, fact: impl FnOnce() -> KeptFact) {
        if start < self.latest {
            keep_fact(&mut self.by_checkpoint, start, &fact());
        }
    }

    /// As [`Crossings::see`], for a fact that says whether a filter took its event.
    #[inline(always)]
    fn see_selectable(&mut self, start: Moment, fact: impl FnOnce() -> KeptFact) {
        self.ties.add(Tie::Selection, start);
        self.see(start, fact);
    }
}

/// A trace may begin inside a pair.
fn count_down(open: &mut u64) {
    *open = open.saturating_sub(1);
}

#[cold]
fn keep_fact(all: &mut [Crossing], start: Moment, fact: &KeptFact) {
    for crossing in all.iter_mut().rev().take_while(|crossing| start < crossing.time) {
        crossing.facts.0 = serialise(fact, std::mem::take(&mut crossing.facts.0));
    }
}

/// One that starts at a checkpoint's own time counts too: its first activity may lie before that.
#[cold]
fn keep_delay(all: &mut [Crossing], period: Period) {
    let piece = all.len();
    for crossing in all.iter_mut().rev().take_while(|crossing| period.start <= crossing.time) {
        crossing.delays.push(CrossingDelay { period, piece });
    }
}

impl<O: Observer> Observer for Crossings<'_, O> {
    #[inline(always)]
    fn observe(&mut self, fact: Fact<'_>) {
        match fact {
            Fact::Stretch(it) => self.see(it.period.start, || KeptFact::Stretch(*it)),
            Fact::State(it) => {
                self.ties.add_span(it);
                self.see(it.period.start, || KeptFact::State(*it));
            }
            Fact::Condition(it) => self.see(it.period.start, || KeptFact::Condition(*it)),
            Fact::Exit(task, it) => {
                self.see_selectable(it.period.start, || KeptFact::Exit(task, *it))
            }
            Fact::Call(it) => self.see_selectable(it.start, || KeptFact::Call(*it)),
            Fact::Irq(it) => self.see_selectable(it.start, || KeptFact::Irq(*it)),
            Fact::Virq(it) => self.see_selectable(it.period().start, || KeptFact::Virq(*it)),
            Fact::Switch(it) => self.see(it.time, || KeptFact::Switch(*it)),
            Fact::DeepIdle(it) => self.see(it.period.start, || KeptFact::DeepIdle(*it)),
            Fact::Activity(machine, origin, activity) => {
                self.see_activity(origin, machine.now(), activity)
            }
            Fact::Delay(_, delay) => {
                if delay.period.start <= self.latest {
                    self.ties.add(Tie::Delay, delay.period.start);
                    keep_delay(&mut self.by_checkpoint, delay.period);
                }
            }
        }
        self.out.observe(fact);
    }

    /// The checkpoints must serve any later question.
    #[inline(always)]
    fn wants_delays(&self) -> bool {
        true
    }

    fn needs_time_order(&self) -> bool {
        self.out.needs_time_order()
    }

    #[inline]
    fn will_explain(&self, machine: &Machine, delay: &Delay) -> bool {
        self.out.wants_delays() && self.out.will_explain(machine, delay)
    }

    #[inline]
    fn warm(&self, upcoming: Upcoming) {
        self.out.warm(upcoming);
    }

    #[inline]
    fn round_trips(&mut self, trips: &mut RoundTrips<'_>) {
        if trips.entered() > self.latest {
            self.out.round_trips(trips);
        }
    }
}
