//! Turns a machine's facts into slices, arrows and counters.

use std::io;
use std::ops::Range;

use foldhash::HashMap;
use hvtrace_analysis::{Machine, Observer};
use hvtrace_engine::{
    Call, CodeId, ConditionSpan, Evidence, Exit, Fact, Irq, Phase, StateSpan, Stretch, TaskId,
    Virq, VirqStep,
};
use hvtrace_model::{Activity, MessageStep, Origin, Ticks};

use super::Canvas;
use super::tracks::{Key, Tracks};

/// Messages that nobody receives, and spans that never end, must not pile up.
const MOST_SENT: usize = 1 << 16;
const MOST_SPANS: usize = 64;

/// Who holds a CPU.
#[derive(Clone, Copy, PartialEq)]
enum Holder {
    Task(TaskId),
    Nobody,
    Unknown,
}

pub struct Slices<'a, C> {
    tracks: Tracks<'a, C>,
    /// An observer cannot fail, so the first error waits here.
    outcome: io::Result<()>,
    holders: HashMap<usize, (Holder, Range<Ticks>)>,
    wakers: HashMap<TaskId, TaskId>,
    sent: HashMap<u32, (TaskId, Ticks)>,
    spans: HashMap<usize, Vec<(Ticks, String)>>,
}

impl<'a, C: Canvas> Slices<'a, C> {
    pub fn new(tracks: Tracks<'a, C>) -> Self {
        let (holders, wakers, sent, spans) = Default::default();
        Self { tracks, outcome: Ok(()), holders, wakers, sent, spans }
    }

    pub fn finish(mut self) -> io::Result<Tracks<'a, C>> {
        let mut open: Vec<_> = self.holders.drain().collect();
        open.sort_by_key(|&(lane, _)| lane);
        open.into_iter().for_each(|(lane, (holder, span))| self.held(lane, holder, span));
        self.outcome.map(|()| self.tracks)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Tracks<'a, C>) -> io::Result<()>) {
        if self.outcome.is_ok() {
            self.outcome = draw(&mut self.tracks);
        }
    }

    fn real(&self, task: TaskId) -> TaskId {
        self.tracks.names.resolve(task)
    }

    fn held(&mut self, lane: usize, holder: Holder, span: Range<Ticks>) {
        let name = match holder {
            Holder::Task(task) if self.tracks.wants(Some(task)) => self.tracks.names.label(task),
            Holder::Unknown => "unknown".into(),
            _ => return,
        };
        self.draw(|tracks| tracks.slice(Key::Running(lane), span, &name, None));
    }

    fn message(&mut self, step: MessageStep, token: u32, here: (TaskId, Ticks)) {
        match step {
            MessageStep::Send | MessageStep::Notify => {
                if self.sent.len() == MOST_SENT {
                    self.sent.clear();
                }
                self.sent.insert(token, here);
            }
            MessageStep::Receive => {
                if let Some(&sent) = self.sent.get(&token) {
                    self.draw(|tracks| tracks.flow("message", [sent, here]));
                }
            }
            MessageStep::Reply => {
                if let Some((client, _)) = self.sent.remove(&token) {
                    self.draw(|tracks| tracks.flow("reply", [here, (client, here.1)]));
                }
            }
        }
    }
}

impl<C: Canvas> Observer for Slices<'_, C> {
    #[inline(always)]
    fn observe(&mut self, fact: Fact<'_>) {
        match fact {
            Fact::Stretch(stretch) => self.stretch(stretch),
            Fact::State(span) => self.state(span),
            Fact::Condition(span) => self.condition(span),
            Fact::Exit(task, exit) => self.exit(task, exit),
            Fact::Call(call) => self.call(call),
            Fact::Irq(irq) => self.irq(irq),
            Fact::Virq(virq) => self.virq(virq),
            Fact::Activity(machine, origin, activity) => self.activity(machine, origin, activity),
            Fact::Switch(_) | Fact::DeepIdle(_) | Fact::Delay(..) => {}
        }
    }
}

impl<C: Canvas> Slices<'_, C> {
    fn stretch(&mut self, stretch: &Stretch) {
        let &Stretch { lane, period, task, phase, reason, .. } = stretch;
        let Range { start, end } = period.ticks();
        let holder = match task {
            _ if phase == Phase::Unknown => Holder::Unknown,
            Some(task) => Holder::Task(self.real(task)),
            None => Holder::Nobody,
        };
        let open = self.holders.entry(lane).or_insert((holder, start..end));
        if open.0 == holder {
            open.1.end = end;
        } else {
            let (before, span) = std::mem::replace(open, (holder, start..end));
            self.held(lane, before, span);
        }
        let name = match (phase, reason) {
            (Phase::Own | Phase::Unknown, _) => return,
            _ if !self.tracks.wants(task) => return,
            (Phase::Switching, _) => "context switch".into(),
            (Phase::UserSpace, _) => "VMM".into(),
            (Phase::Polling, _) => "halt polling".into(),
            (Phase::Handling, Some(reason)) => self.tracks.code_name(reason),
            (Phase::Handling, None) => "hypervisor".into(),
        };
        self.draw(|tracks| tracks.slice(Key::Hypervisor(lane), start..end, &name, None));
    }

    fn state(&mut self, span: &StateSpan) {
        let task = self.real(span.task);
        let Range { start, end } = span.period.ticks();
        if let Some(waker) = self.wakers.remove(&task).filter(|_| span.is_wake_latency()) {
            self.draw(|tracks| tracks.flow("wake", [(waker, start), (task, end)]));
        }
        self.wakers.extend(span.waker.map(|waker| (task, waker)));
        if start < end {
            let name = span.state.name();
            self.draw(|tracks| tracks.slice(Key::States(task), start..end, name, None));
        }
    }

    fn condition(&mut self, span: &ConditionSpan) {
        let Some(grounds) = self.tracks.names.confirm(span.task, span.grounds) else { return };
        let mut name = span.kind.words().to_owned();
        if let Some(detail) = grounds.detail {
            name += &format!(": {}", self.tracks.code_name(detail));
        }
        if grounds.evidence != Evidence::Measured {
            name += " (inferred)";
        }
        let key = Key::Conditions(self.real(span.task));
        self.draw(|tracks| tracks.slice(key, span.period.ticks(), &name, None));
    }

    fn exit(&mut self, task: TaskId, exit: &Exit) {
        let name = exit.reason.map_or(crate::NO_REASON.into(), |it| self.tracks.code_name(it));
        let key = Key::Exits(self.real(task));
        self.draw(|tracks| {
            tracks.slice(key, exit.period.ticks(), &name, Some(exit.handling.ticks()))
        });
    }

    fn call(&mut self, call: &Call) {
        let (key, name) = (Key::Calls(self.real(call.task)), self.tracks.code_name(call.code));
        self.draw(|tracks| tracks.slice(key, call.period().ticks(), &name, None));
    }

    fn irq(&mut self, irq: &Irq) {
        if self.tracks.wants(irq.task) {
            let span = irq.period().ticks();
            let name = self.tracks.code_name(irq.code);
            let own = irq.own_time().unwrap_or_default().ticks();
            self.draw(|tracks| tracks.slice(Key::Interrupts(irq.lane), span, &name, Some(own)));
        }
    }

    fn virq(&mut self, virq: &Virq) {
        if let VirqStep::Delivered(injected) = virq.step {
            let name = self.tracks.code_name(virq.code);
            let ends = [injected, virq.time].map(|time| (virq.task, time.ticks()));
            self.draw(|tracks| tracks.flow(&name, ends));
        }
    }

    fn activity(&mut self, machine: &Machine, origin: &Origin, activity: &Activity) {
        let lane = origin.lane;
        let task = machine.current(lane);
        let time = machine.now().ticks();
        match *activity {
            Activity::Message { step, token, .. } => {
                task.into_iter().for_each(|task| self.message(step, token, (task, time)));
            }
            Activity::Counter { name, of_task, value } => {
                let code = CodeId::new(origin.source, name);
                let own =
                    task.filter(|_| of_task).map(|task| Key::TaskCounter(self.real(task), code));
                self.draw(|tracks| {
                    tracks.counter(own.unwrap_or(Key::CpuCounter(lane, code)), time, value)
                });
            }
            Activity::SpanBegin(ref name) => {
                let open = self.spans.entry(lane).or_default();
                if open.len() == MOST_SPANS {
                    open.remove(0);
                }
                open.push((time, name.to_string()));
            }
            Activity::SpanEnd => {
                let open = self.spans.get_mut(&lane).and_then(Vec::pop);
                if let Some((start, name)) = open.filter(|_| self.tracks.wants(task)) {
                    let key = self.tracks.span_key(lane, task);
                    self.draw(|tracks| tracks.slice(key, start..time, &name, None));
                }
            }
            // The ends may be in the gap.
            Activity::GapBegin => _ = self.spans.remove(&lane),
            _ => {}
        }
    }
}
