//! Splits a delay into causes. Every step divides a period, so the pieces add up exactly.
//!
//! ```text
//! client   |---------- blocked, woken by the server ----------|
//! server   |  runs  |------- runnable -------|      runs      |
//! quota             |throttled|
//! its CPU  | server |  hog  | irq 30 |  hog  |     server     |
//! ```
//! A sleep is explained by what its waker did meanwhile, and a wait for a CPU by whoever held the
//! CPU that the task got in the end. A condition, such as a spent quota, is a layer above those,
//! and hides them. A guest's CPU lies under the host's vCPU that it is.

use hvtrace_engine::{
    Delay, DelayKind, Duration, Evidence, Machine, Period, Sleep, StateSpan, TaskId,
};
use hvtrace_model::RunState;

use super::cause::{Cause, Charge, HoldId, MemoryWait, Side};
use super::handlers::Handlers;
use super::history::History;
use super::layer::Layer;

/// How many tasks a chain of waits may pass through.
const LONGEST_CHAIN: usize = 8;

/// Takes each piece: the tasks waited for on the way to it, nearest first; its cause; its time.
pub(super) type Sink<'a> = dyn FnMut(&[TaskId], Charge, Period) + 'a;

/// What a delay is painted from.
#[derive(Clone, Copy)]
pub(super) struct Past<'a> {
    pub history: &'a History,
    pub handlers: &'a Handlers,
    pub machine: &'a Machine,
}

/// How much to tell apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    /// Another task's exits count as that task, and no waker is followed.
    Shallow,
    /// Another task's exits count as that task.
    Coarse,
    Fine,
}

impl Past<'_> {
    /// Divides `period`, which lies within `delay`, among causes.
    pub fn paint(self, delay: &Delay, period: Period, depth: Depth, sink: &mut Sink<'_>) {
        let victim = self.machine.resolve(delay.task);
        let mut painter = Painter {
            past: self,
            delay,
            depth,
            via: Vec::new(),
            side: self.side_of(victim),
            suspected_quota: None,
            is_below_guest: false,
            sink,
        };
        painter.delay(victim, period);
    }

    /// A task's spans, the open one included, cut to `period`.
    pub fn spans(self, task: TaskId, period: Period) -> impl Iterator<Item = StateSpan> {
        let open = std::iter::once_with(move || self.machine.open_span(task));
        let all = self.history.spans(task, period).copied().chain(open);
        let cut = all.map(move |span| StateSpan { period: span.period.within(period), ..span });
        cut.filter(|span| !span.period.is_empty())
    }

    fn side_of(self, task: TaskId) -> Side {
        if self.machine.system_of(task).host().is_some() { Side::Guest } else { Side::Host }
    }
}

struct Painter<'a, 'sink> {
    past: Past<'a>,
    delay: &'a Delay,
    depth: Depth,
    via: Vec<TaskId>,
    side: Side,
    suspected_quota: Option<HoldId>,
    /// A host's account of a guest's CPU is being painted.
    is_below_guest: bool,
    sink: &'a mut Sink<'sink>,
}

/// Where each kind of delay starts.
impl Painter<'_, '_> {
    fn delay(&mut self, victim: TaskId, period: Period) {
        let delay = self.delay;
        match (delay.kind, delay.peer, delay.code) {
            // The delay says all that a span would, and its lane may be older than any that is kept.
            (DelayKind::WakeLatency | DelayKind::Preempted, ..) => {
                self.wait_for_cpu(victim, delay.lane, period);
            }
            (DelayKind::IoLatency, Some(issuer), Some(disk)) => {
                self.via.extend((issuer != victim).then_some(issuer));
                self.emit(Cause::Disk(disk), period);
            }
            (DelayKind::IoLatency, Some(worker), None) => self.follow(worker, period),
            (DelayKind::PageWait, ..) if delay.is_asynchronous => self.fetch_page(victim, period),
            _ => self.task(victim, period),
        }
    }

    /// A page is read in while its vCPU runs or halts. Only a wait for a CPU is not the page's.
    fn fetch_page(&mut self, vcpu: TaskId, period: Period) {
        let fetching = Cause::Memory(vcpu, MemoryWait::Asynchronous, None);
        let mut painted_until = period.start;
        for span in self.past.spans(vcpu, period).filter(|it| it.state == RunState::Runnable) {
            self.emit(fetching, painted_until.until(span.period.start));
            self.wait_for_cpu(vcpu, span.lane, span.period);
            painted_until = span.period.end;
        }
        self.emit(fetching, painted_until.until(period.end));
    }
}

/// Tasks.
impl Painter<'_, '_> {
    /// What a task did in `period`, span by span.
    fn task(&mut self, task: TaskId, period: Period) {
        let mut painted_until = period.start;
        for span in self.past.spans(task, period) {
            self.emit(Cause::Unknown, painted_until.until(span.period.start));
            self.span(&span);
            painted_until = span.period.end;
        }
        self.emit(Cause::Unknown, painted_until.until(period.end));
    }

    /// As [`Painter::task`], for a task that the one before in the chain waited for.
    fn follow(&mut self, task: TaskId, period: Period) {
        self.via.push(task);
        self.task(task, period);
        self.via.pop();
    }

    fn span(&mut self, span: &StateSpan) {
        match span.state {
            RunState::Running => self.running(span),
            RunState::Runnable => self.wait_for_cpu(span.task, span.lane, span.period),
            RunState::Blocked | RunState::Offline => self.sleep(span),
            RunState::Unknown => self.emit(Cause::Unknown, span.period),
        }
    }

    fn running(&mut self, span: &StateSpan) {
        let reclaim = self.past.history.conditions(span.task).map(|it| &it.reclaim);
        self.under(reclaim, span.period, &mut |painter, rest| painter.lane(span.lane, rest));
    }

    fn wait_for_cpu(&mut self, task: TaskId, lane: Option<usize>, period: Period) {
        let holds = self.past.history.conditions(task).map(|it| &it.holds);
        self.divide(holds, period, &mut |painter, hold, piece| {
            let suspected = hold.and_then(|hold| painter.as_suspicion(hold));
            match hold {
                Some(hold) if suspected.is_none() => painter.emit(hold, piece),
                _ => {
                    let outer = painter.suspected_quota;
                    painter.suspected_quota = suspected.or(outer);
                    let rest = painter.idle_exit(lane, piece);
                    painter.lane(lane, rest);
                    painter.suspected_quota = outer;
                }
            }
        });
    }

    fn as_suspicion(&self, hold: Cause) -> Option<HoldId> {
        let Cause::Throttled(_, id) = hold else { return None };
        let (_, grounds) = self.past.history.holds().get(id);
        matches!(grounds.evidence, Evidence::Suspected(_)).then_some(id)
    }

    /// Paints the start of a wait if its CPU was in a sleep state then, and returns the rest.
    fn idle_exit(&mut self, lane: Option<usize>, period: Period) -> Period {
        let Some(lane) = lane else { return period };
        let sleeps = self.past.history.lane(lane).deep_idle.within(period);
        match sleeps.last().filter(|first| first.period.start == period.start) {
            // A guest's CPU sleeps by halting, and wakes when its host lets it.
            Some(sleep) if self.past.machine.host_vcpu(lane).is_none() => {
                self.emit(sleep.cause, sleep.period);
                sleep.period.end.until(period.end)
            }
            _ => period,
        }
    }

    fn sleep(&mut self, span: &StateSpan) {
        let task = span.task;
        let conditions = self.past.history.conditions(task);
        let disk = conditions.map(|it| &it.disk);
        match span.sleep.unwrap_or(Sleep::Chosen) {
            Sleep::Paused | Sleep::Throttled => {
                let holds = conditions.map(|it| &it.holds);
                self.under(holds, span.period, &mut |it, rest| it.emit(Cause::Offline(task), rest));
            }
            Sleep::ForPage => {
                self.under(conditions.map(|it| &it.reclaim), span.period, &mut |painter, rest| {
                    painter.divide(disk, rest, &mut |painter, request, piece| {
                        let cause = match request {
                            Some(Cause::Disk(disk)) => {
                                Cause::Memory(task, MemoryWait::SwapIn, Some(disk))
                            }
                            _ => Cause::Memory(task, MemoryWait::Fault, span.slept_in),
                        };
                        painter.emit(cause, piece);
                    });
                });
            }
            // A task may rest with requests in flight. That is no wait for them, unless they are
            // what the delay is about.
            Sleep::Chosen if self.delay.kind != DelayKind::IoLatency => {
                self.bare_sleep(span, span.period)
            }
            Sleep::Chosen | Sleep::ForDevice | Sleep::ForLock | Sleep::InKernel => {
                self.under(disk, span.period, &mut |painter, rest| painter.bare_sleep(span, rest));
            }
        }
    }

    /// A part of a sleep that no condition explains.
    fn bare_sleep(&mut self, span: &StateSpan, period: Period) {
        let task = span.task;
        if self.delay.kind == DelayKind::TimerLatency && self.via.is_empty() && !self.is_below_guest
        {
            // Its timer was due, so whatever kept its CPU from firing that is the cause.
            return self.lane(span.lane, period);
        }
        if let Some(other) = self.waited_for(span) {
            return self.follow(other, period);
        }
        let cause = match span.sleep {
            Some(Sleep::InKernel) => {
                Cause::KernelWait { task, exit: span.reason, function: span.slept_in }
            }
            _ if span.state == RunState::Offline && span.waker.is_none() => Cause::Offline(task),
            Some(Sleep::Chosen) if self.delay.kind == DelayKind::IoLatency => {
                Cause::HeldRequest(task)
            }
            _ => Cause::Asleep(task, span.waking_irq.or(span.why)),
        };
        self.under(self.past.handlers.of(task), period, &mut |painter, rest| {
            painter.emit(cause, rest)
        });
    }

    /// The task whose doings explain a sleep.
    fn waited_for(&self, span: &StateSpan) -> Option<TaskId> {
        let machine = self.past.machine;
        let is_victims = self.via.is_empty() && !self.is_below_guest;
        let other = machine.resolve(self.delay.peer.filter(|_| is_victims).or(span.waker)?);
        let is_meaningful = match (span.sleep, self.delay.kind) {
            // A timer often ends a sleep in the kernel, under the name of whichever task it interrupts.
            (Some(Sleep::InKernel), _) => span.reason.is_none() && span.slept_in.is_none(),
            // A halted vCPU with an interrupt pending waits for nobody.
            (Some(Sleep::Chosen), DelayKind::InterruptLatency) => !is_victims,
            // A worker waits for the other threads of its VMM, or else for a timer.
            (_, DelayKind::IoLatency) => {
                !machine.is_vcpu(other) && machine.may_share_owner(span.task, other)
            }
            _ => true,
        };
        let is_new = other != machine.resolve(self.delay.task)
            && other != span.task
            && !self.via.contains(&other);
        let has_room = self.depth != Depth::Shallow && self.via.len() < LONGEST_CHAIN;
        (is_meaningful && is_new && has_room).then_some(other)
    }
}

/// CPUs.
impl Painter<'_, '_> {
    /// What went on in a lane.
    fn lane(&mut self, lane: Option<usize>, period: Period) {
        let Some(lane) = lane else { return self.emit(Cause::Unknown, period) };
        match self.past.machine.host_vcpu(lane).filter(|_| !self.is_below_guest) {
            Some(vcpu) => self.guest_lane(lane, vcpu, period),
            None => self.own_account(lane, period),
        }
    }

    /// A guest's own account holds only while the host let its vCPU run the guest's code.
    fn guest_lane(&mut self, lane: usize, vcpu: TaskId, period: Period) {
        let mut painted_until = period.start;
        for span in self.past.spans(vcpu, period) {
            self.own_account(lane, painted_until.until(span.period.start));
            match (span.state, span.sleep, span.lane) {
                (RunState::Running, _, Some(host_lane)) => {
                    self.occupants(host_lane, span.period, true, &mut |painter, cause, piece| {
                        if cause == Cause::Unknown
                            || cause.resolved(painter.past.machine) == Cause::Task(vcpu)
                        {
                            painter.own_account(lane, piece);
                        } else {
                            painter.on_host(vcpu, |painter| painter.emit(cause, piece));
                        }
                    });
                }
                (RunState::Running | RunState::Unknown, ..) | (_, Some(Sleep::Chosen), _) => {
                    self.own_account(lane, span.period);
                }
                _ => self.on_host(vcpu, |painter| painter.span(&span)),
            }
            painted_until = span.period.end;
        }
        self.own_account(lane, painted_until.until(period.end));
    }

    fn on_host(&mut self, vcpu: TaskId, paint: impl FnOnce(&mut Self)) {
        let guest_side = std::mem::replace(&mut self.side, Side::Host);
        self.is_below_guest = true;
        self.via.push(vcpu);
        paint(self);
        self.via.pop();
        self.is_below_guest = false;
        self.side = guest_side;
    }

    /// What a lane's own system says went on there. Work for a task in a device's handler is that
    /// device's.
    fn own_account(&mut self, lane: usize, period: Period) {
        let is_fine = self.depth == Depth::Fine;
        self.occupants(lane, period, is_fine, &mut |painter, cause, piece| {
            let handlers = match cause {
                Cause::Exit(task, _) | Cause::UserSpace(task, _) => {
                    let task = painter.past.machine.resolve(task);
                    painter.past.handlers.of(task).filter(|_| painter.is_in_chain(task))
                }
                _ => None,
            };
            painter.under(handlers, piece, &mut |painter, rest| painter.emit(cause, rest));
        });
    }

    fn is_in_chain(&self, task: TaskId) -> bool {
        task == self.past.machine.resolve(self.delay.task) || self.via.contains(&task)
    }

    /// Divides `period` among a lane's interrupts, the work done for its holders, and its holders.
    fn occupants(
        &mut self,
        lane: usize,
        period: Period,
        with_services: bool,
        each: &mut dyn FnMut(&mut Self, Cause, Period),
    ) {
        let past = self.past.history.lane(lane);
        let layers: &[&Layer] = if with_services {
            &[&past.irqs, &past.services, &past.holders]
        } else {
            &[&past.irqs, &past.holders]
        };
        self.stack(layers, period, &mut |painter, cause, piece| {
            if let Some(cause) = cause {
                return each(painter, cause, piece);
            }
            // After the history comes the open stretch. Before it is what is no longer kept.
            let open = painter.past.machine.open_stretch(lane);
            let split = open.period.start.clamp(piece.start, piece.end);
            let service = Cause::service(&open).filter(|_| with_services);
            each(painter, Cause::Unknown, piece.start.until(split));
            each(painter, service.unwrap_or(Cause::holder(&open)), split.until(piece.end));
        });
    }
}

/// Layers.
impl Painter<'_, '_> {
    /// Divides `period` among layers. An earlier layer hides those after it, and a piece that none
    /// covers has no cause.
    fn stack(
        &mut self,
        layers: &[&Layer],
        period: Period,
        each: &mut dyn FnMut(&mut Self, Option<Cause>, Period),
    ) {
        if period.is_empty() {
            return;
        }
        let Some((top, below)) = layers.split_first() else { return each(self, None, period) };
        let mut end = period.end;
        for segment in top.within(period) {
            if !self.past.history.may_read() {
                return each(self, Some(Cause::Unknown), period.start.until(end));
            }
            self.stack(below, segment.period.end.until(end), each);
            each(self, Some(segment.cause), segment.period);
            end = segment.period.start;
        }
        self.stack(below, period.start.until(end), each);
    }

    /// As [`Painter::stack`], for one layer that most tasks lack.
    #[inline]
    fn divide(
        &mut self,
        layer: Option<&Layer>,
        period: Period,
        each: &mut dyn FnMut(&mut Self, Option<Cause>, Period),
    ) {
        self.stack(layer.as_slice(), period, each);
    }

    /// Paints what `layer` covers with its causes, and leaves the rest to `paint_rest`.
    #[inline]
    fn under(
        &mut self,
        layer: Option<&Layer>,
        period: Period,
        paint_rest: &mut dyn FnMut(&mut Self, Period),
    ) {
        if layer.is_none() {
            return paint_rest(self, period);
        }
        self.divide(layer, period, &mut |painter, cause, piece| match cause {
            Some(cause) => painter.emit(cause, piece),
            None => paint_rest(painter, piece),
        });
    }

    #[inline]
    fn emit(&mut self, cause: Cause, period: Period) {
        if !period.is_empty() {
            let charge = Charge { cause, side: self.side, suspected_quota: self.suspected_quota };
            (self.sink)(&self.via, charge, period);
        }
    }
}

impl Past<'_> {
    /// Divides an exit's time on a CPU, which is `duration` and lies in `period`. What the history
    /// no longer holds is still that exit's.
    pub fn paint_exit(
        self,
        exit: &Delay,
        period: Period,
        duration: Duration,
        mut each: impl FnMut(Cause, Duration),
    ) {
        let task = self.machine.resolve(exit.task);
        let mut left = duration;
        for span in self.spans(task, period).filter(|span| span.state == RunState::Running) {
            self.paint(exit, span.period, Depth::Fine, &mut |_, Charge { cause, .. }, piece| {
                if matches!(
                    cause,
                    Cause::Irq(_) | Cause::UserSpace(..) | Cause::Device(..) | Cause::Memory(..)
                ) {
                    each(cause, piece.length().min(left));
                    left -= piece.length();
                }
            });
        }
        each(Cause::Exit(task, exit.code), left);
    }

    /// Whether anything but interrupts can have a part in an exit's time.
    #[inline]
    pub fn has_layers_over(self, task: TaskId, period: Period) -> bool {
        let reclaim = self.history.conditions(task).map(|it| &it.reclaim);
        let layers = [self.handlers.of(task), reclaim];
        layers.into_iter().flatten().any(|layer| layer.within(period).next().is_some())
    }
}
