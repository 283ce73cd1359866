//! Splits a delay into causes. Every step divides a range of time, so the parts add up exactly.
//!
//! ```text
//! client   |---------- blocked, woken by the server ----------|
//! server   |  runs  |------- runnable -------|      runs      |
//! its CPU  | server |  hog  | irq 30 |  hog  |     server     |
//! ```
//! A blocked span is explained by what its waker did meanwhile, and a runnable one by whoever held
//! the CPU that the task got in the end.

use std::collections::BTreeMap;
use std::ops::Range;

use hvtrace_model::{RunState, Ticks};

use super::handlers::Handlers;
use super::history::{Cause, History, Layer};
use crate::{Delay, DelayKind, Machine};
use hvtrace_engine::{StateSpan, TaskId};

/// How many tasks a chain of waits may pass through.
const LONGEST_CHAIN: usize = 8;

/// One cause of a delay, and the tasks waited for on the way to it, nearest first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Part {
    pub via: Vec<TaskId>,
    pub cause: Cause,
}

#[derive(Clone, Debug)]
pub(super) struct Explanation {
    pub delay: Delay,
    pub parts: BTreeMap<Part, Ticks>,
    /// When the last sleep among the causes ended, and the longest time between two before that.
    awake_since: Ticks,
    longest_awake: Ticks,
}

impl Explanation {
    /// The delay without the time that was nobody's fault, such as a server's wait for a key press.
    pub fn avoidable(&self) -> Ticks {
        let (delay, mut slept) = (&self.delay, 0);
        if matches!(delay.kind, DelayKind::MessageRoundTrip | DelayKind::InterruptLatency) {
            let sleeps = self
                .parts
                .iter()
                .filter(|(part, _)| matches!(part.cause, Cause::Asleep(..) | Cause::Offline(_)));
            slept = sleeps.map(|(_, ticks)| ticks).sum();
        }
        // Without a reply, only a server that is known to have stayed awake tells a hang from a long poll.
        if delay.is_unanswered() {
            let unknown = self.parts.iter().filter(|(part, _)| part.cause == Cause::Unknown);
            let excused = slept + unknown.map(|(_, ticks)| ticks).sum::<Ticks>();
            let is_served = self.parts.keys().any(|part| !part.via.is_empty());
            return if is_served && excused <= delay.duration / 4 {
                delay.duration - excused
            } else {
                0
            };
        }
        // A server that holds a request until something happens does other work now and then.
        if slept > delay.duration - delay.duration / 4 {
            self.longest_awake.max(delay.end - self.awake_since)
        } else {
            delay.duration - slept
        }
    }

    fn add_sleep(&mut self, via: &[TaskId], cause: Cause, span: &StateSpan) {
        self.longest_awake = self.longest_awake.max(span.start.saturating_sub(self.awake_since));
        self.awake_since = span.end;
        self.add(via, cause, span.end - span.start);
    }
}

type Emit<'a> = dyn FnMut(Cause, Ticks) + 'a;

pub(super) struct Explainer<'a> {
    pub history: &'a History,
    pub handlers: &'a Handlers,
    pub machine: &'a Machine,
}

impl Explainer<'_> {
    pub fn explain(&self, delay: &Delay) -> Explanation {
        let mut explanation = Explanation {
            delay: *delay,
            parts: BTreeMap::new(),
            awake_since: delay.start,
            longest_awake: 0,
        };
        let (task, range) = (self.machine.resolve(delay.task), delay.start..delay.end);
        if delay.kind == DelayKind::LongExit {
            self.exit(task, &mut explanation);
        } else {
            self.follow(task, range, &mut Vec::new(), &mut explanation);
        }
        explanation
    }

    /// The part of a delay that lies in `range`, which is within it.
    #[inline]
    pub fn clip(&self, delay: &Delay, range: Range<Ticks>) -> Delay {
        if range == (delay.start..delay.end) {
            return *delay;
        }
        let mut ticks = range.end - range.start;
        if delay.kind == DelayKind::LongExit {
            let spans = self.spans(self.machine.resolve(delay.task), range.clone());
            let off_cpu =
                spans.filter(|it| !matches!(it.state, RunState::Running | RunState::Unknown));
            ticks = ticks.saturating_sub(off_cpu.map(|span| span.end - span.start).sum());
        }
        Delay { start: range.start, end: range.end, duration: ticks.min(delay.duration), ..*delay }
    }

    /// Gives `ticks` of a delay in an exit to the devices that handled it, and the rest to the exit.
    #[inline]
    pub fn in_exit(&self, delay: &Delay, mut ticks: Ticks, emit: &mut impl FnMut(Cause, Ticks)) {
        if self.handlers.touch(delay) {
            for (part, spent) in self.explain(delay).parts {
                if part.via.is_empty() && matches!(part.cause, Cause::Device(..)) {
                    emit(part.cause, spent.min(ticks));
                    ticks -= spent.min(ticks);
                }
            }
        }
        emit(Cause::Exit(delay.task, delay.code), ticks);
    }

    /// What went on in a span's lane. Work for its task in a device's handler is that device's.
    fn on_lane(&self, task: TaskId, span: &StateSpan, emit: &mut Emit<'_>) {
        self.handlers.divide(task, span.start..span.end, |range, handler| {
            self.lane(span.lane, range, true, &mut |cause, ticks| match cause {
                Cause::Exit(of, _) | Cause::UserSpace(of, _)
                    if self.machine.resolve(of) == task =>
                {
                    emit(handler.unwrap_or(cause), ticks)
                }
                _ => emit(cause, ticks),
            });
        });
    }

    /// Who held a lane, and which interrupts ran there.
    pub fn holders(&self, lane: Option<usize>, range: Range<Ticks>, emit: &mut Emit<'_>) {
        self.lane(lane, range, false, emit);
    }

    fn lane(
        &self,
        lane: Option<usize>,
        range: Range<Ticks>,
        with_services: bool,
        emit: &mut Emit<'_>,
    ) {
        let Some(lane) = lane else { return emit(Cause::Unknown, range.end - range.start) };
        let (past, open) = (&self.history.lanes[lane], self.machine.open_stretch(lane));
        let now = Cause::service(&open).filter(|_| with_services).unwrap_or(Cause::holder(&open));
        let layers: &[&Layer] = if with_services {
            &[&past.irqs, &past.services, &past.holders]
        } else {
            &[&past.irqs, &past.holders]
        };
        paint(self.history, layers, range, &mut |piece| match piece {
            Piece::Covered(cause, ticks) => emit(cause, ticks),
            Piece::Bare(rest) => {
                // After the history comes the open stretch; before it, what is no longer kept.
                let split = open.start.clamp(rest.start, rest.end);
                let parts = [(Cause::Unknown, split - rest.start), (now, rest.end - split)];
                parts
                    .into_iter()
                    .filter(|part| part.1 > 0)
                    .for_each(|(cause, ticks)| emit(cause, ticks));
            }
        });
    }

    /// A task's spans, the open one included, cut to `range`.
    fn spans(&self, task: TaskId, range: Range<Ticks>) -> impl Iterator<Item = StateSpan> {
        let all =
            self.history.spans(task, range.clone()).copied().chain([self.machine.open_span(task)]);
        all.map(move |span| StateSpan {
            start: span.start.max(range.start),
            end: span.end.min(range.end),
            ..span
        })
        .filter(|span| span.start < span.end)
    }

    fn follow(
        &self,
        task: TaskId,
        range: Range<Ticks>,
        via: &mut Vec<TaskId>,
        out: &mut Explanation,
    ) {
        let mut unknown = range.end - range.start;
        for span in self.spans(task, range) {
            let ticks = span.end - span.start;
            match span.state {
                RunState::Unknown => continue,
                RunState::Running | RunState::Runnable => {
                    self.on_lane(task, &span, &mut |cause, ticks| out.add(via, cause, ticks));
                }
                RunState::Offline if span.waker.is_none() => {
                    out.add_sleep(via, Cause::Offline(task), &span)
                }
                RunState::Blocked | RunState::Offline => match self
                    .waited_for(&span, via, &out.delay)
                {
                    Some(other) => {
                        via.push(other);
                        self.follow(other, span.start..span.end, via, out);
                        via.pop();
                    }
                    None => self.handlers.divide(task, span.start..span.end, |range, handler| {
                        let part = StateSpan { start: range.start, end: range.end, ..span };
                        let asleep = Cause::Asleep(task, span.waking_irq.or(span.why));
                        match handler {
                            Some(handler) => out.add(via, handler, part.end - part.start),
                            None => out.add_sleep(via, asleep, &part),
                        }
                    }),
                },
            }
            unknown -= ticks;
        }
        out.add(via, Cause::Unknown, unknown);
    }

    fn waited_for(&self, span: &StateSpan, via: &[TaskId], delay: &Delay) -> Option<TaskId> {
        // A halted vCPU with an interrupt pending waits for nobody.
        let waits = delay.kind != DelayKind::InterruptLatency || span.needs_host || !via.is_empty();
        let other = self.machine.resolve(delay.peer.filter(|_| via.is_empty()).or(span.waker)?);
        let is_new = other != self.machine.resolve(delay.task) && !via.contains(&other);
        (waits && is_new && via.len() < LONGEST_CHAIN).then_some(other)
    }

    /// An exit's own CPU time. What the history no longer holds is still that exit's.
    fn exit(&self, task: TaskId, out: &mut Explanation) {
        let (delay, mut left) = (out.delay, out.delay.duration);
        for span in
            self.spans(task, delay.start..delay.end).filter(|span| span.state == RunState::Running)
        {
            self.on_lane(task, &span, &mut |cause, ticks| {
                if matches!(cause, Cause::Irq(_) | Cause::UserSpace(..) | Cause::Device(..)) {
                    out.add(&[], cause, ticks.min(left));
                    left -= ticks.min(left);
                }
            });
        }
        out.add(&[], Cause::Exit(task, delay.code), left);
    }
}

impl Explanation {
    fn add(&mut self, via: &[TaskId], cause: Cause, ticks: Ticks) {
        if ticks > 0 {
            *self.parts.entry(Part { via: via.to_vec(), cause }).or_default() += ticks;
        }
    }
}

enum Piece {
    Covered(Cause, Ticks),
    /// No layer has anything here.
    Bare(Range<Ticks>),
}

/// Divides `range` among layers; an earlier layer hides those after it.
fn paint(history: &History, layers: &[&Layer], range: Range<Ticks>, emit: &mut dyn FnMut(Piece)) {
    if range.is_empty() {
        return;
    }
    let Some((top, below)) = layers.split_first() else { return emit(Piece::Bare(range)) };
    let mut end = range.end;
    for segment in top.within(range.clone()) {
        if !history.may_read() {
            return emit(Piece::Covered(Cause::Unknown, end - range.start));
        }
        paint(history, below, segment.end..end, emit);
        emit(Piece::Covered(segment.cause, segment.end - segment.start));
        end = segment.start;
    }
    paint(history, below, range.start..end, emit);
}
