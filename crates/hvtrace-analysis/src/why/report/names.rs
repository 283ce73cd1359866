//! Turns causes and explanations into rows.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use hvtrace_engine::{CodeId, DelayKind, Duration, Machine, TaskId};
use hvtrace_model::{AddressSpace, Lane, Remedy, TaskKind, Trace};

use crate::figures::Time;
use crate::who::Who;
use crate::why::cause::{Cause, Charge, Holds, Side};
use crate::why::explanation::Explanation;
use crate::why::handlers::Handlers;
use crate::why::rows::{CauseRow, DelayRow};
use crate::why::storms::Storms;
use crate::why::words::{self, Phrases, Scale};

pub(super) struct Names<'a> {
    trace: &'a Trace,
    machine: &'a Machine,
    lanes: Vec<Lane>,
    /// It grows as suspected quotas are confirmed.
    holds: RefCell<Holds>,
    handlers: &'a Handlers,
    storms: &'a Storms,
}

/// A cause in its final form, and the way to it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SettledPart<'a> {
    via: &'a [TaskId],
    cause: Cause,
    side: Side,
}

impl<'a> Names<'a> {
    pub fn new(
        trace: &'a Trace,
        machine: &'a Machine,
        holds: &Holds,
        handlers: &'a Handlers,
        storms: &'a Storms,
    ) -> Self {
        Self {
            trace,
            machine,
            lanes: trace.lanes(),
            holds: RefCell::new(holds.clone()),
            handlers,
            storms,
        }
    }

    /// A cause in its final form, now that the whole trace is known.
    pub fn settle(&self, victim: TaskId, charge: Charge) -> Cause {
        if let Some(suspicion) = charge.suspected_quota {
            let (task, grounds) = self.holds.borrow().get(suspicion);
            if let Some(grounds) = self.machine.confirm(task, grounds) {
                return Cause::Throttled(task, self.holds.borrow_mut().intern(task, grounds));
            }
        }
        match charge.cause.resolved(self.machine) {
            // Work done for the idle task is only the CPU waking up.
            cause if cause.task().is_some_and(|task| self.machine.is_idle(task)) => Cause::Idle,
            // The thread that serves an interrupt storm is part of that storm.
            cause @ (Cause::Task(task) | Cause::Exit(task, _))
                if task != victim && self.machine.task(task).kind != TaskKind::Vcpu =>
            {
                self.storms.served_by(self.machine, task).map_or(cause, Cause::Irq)
            }
            cause => cause,
        }
    }

    pub fn side_of_source(&self, source: usize) -> Side {
        let source = self.trace.sources().get(source);
        if source.is_some_and(|it| it.system.host.is_some()) { Side::Guest } else { Side::Host }
    }

    pub fn cause_row(
        &self,
        victim: TaskId,
        via: &[TaskId],
        cause: Cause,
        side: Side,
        time: Duration,
    ) -> CauseRow {
        let irq = match cause {
            Cause::Irq(irq) => self.machine.code_name(self.trace.sources(), irq).number,
            _ => None,
        };
        // While a vCPU runs its own code, nothing on the host holds it back.
        let runs_guest = cause == Cause::Task(victim) && self.machine.is_vcpu(victim);
        self.with_phrases(|phrases| CauseRow {
            kind: cause.kind(self.machine),
            name: phrases.name(cause),
            who: Who::of(self.machine, cause.task()),
            irq,
            ticks: time.ticks(),
            inferred: phrases.is_inferred(cause),
            side: if runs_guest { Side::Guest } else { side },
            via: via.iter().map(|&task| Who::of(self.machine, Some(task))).collect(),
            text: phrases.clause(cause, victim, via),
        })
    }

    pub fn delay_row(&self, explanation: &Explanation, alarm: bool) -> DelayRow {
        let delay = &explanation.delay;
        let code = delay.code.map(|code| self.code(code));
        let subject = match (code, delay.access) {
            (Some(code), Some((space, address))) => {
                Some(format!("{code} at {}", self.place(delay.code, Some(space), address)))
            }
            (None, Some((space, address))) if delay.kind == DelayKind::IoLatency => {
                Some(self.place(None, Some(space), address))
            }
            (code, _) => code.or_else(|| delay.peer.map(|peer| self.machine.label(peer))),
        };
        let mut row = DelayRow {
            kind: delay.kind,
            who: Who::of(self.machine, Some(delay.task)),
            start: delay.period.start.ticks(),
            end: delay.period.end.ticks(),
            duration: delay.duration.ticks(),
            cpu: delay.lane.map(|lane| self.lanes[lane].cpu),
            subject,
            finished: delay.finished,
            inferred: delay.is_inferred,
            alarm,
            text: String::new(),
            causes: self.causes(explanation),
        };
        let guest_lane = delay.lane.filter(|&lane| self.machine.host_vcpu(lane).is_some());
        let guests_cpu = guest_lane.map(|lane| self.lanes[lane].number);
        row.text = words::delay(&row, guests_cpu, Time::at(self.trace.clock.hz));
        row
    }

    /// A culprit's causes stand together, and the greatest culprit's first.
    fn causes(&self, explanation: &Explanation) -> Vec<CauseRow> {
        let victim = self.machine.resolve(explanation.delay.task);
        let culprit = |part: &SettledPart<'_>| {
            part.cause.task().filter(|&task| task != victim).map_or(part.cause, Cause::Task)
        };
        let mut parts = BTreeMap::<SettledPart<'_>, Duration>::new();
        let mut by_culprit = BTreeMap::<Cause, Duration>::new();
        for (part, &time) in &explanation.parts {
            let cause = self.settle(victim, part.charge);
            let settled = SettledPart { via: &part.via, cause, side: part.charge.side };
            *by_culprit.entry(culprit(&settled)).or_default() += time;
            *parts.entry(settled).or_default() += time;
        }
        let mut parts: Vec<_> = parts.into_iter().collect();
        parts.sort_by_key(|(part, time)| {
            (Reverse(by_culprit[&culprit(part)]), culprit(part), Reverse(*time))
        });
        let rows = parts.into_iter().map(|(part, time)| {
            let row = self.cause_row(victim, part.via, part.cause, part.side, time);
            CauseRow { inferred: row.inferred || explanation.delay.is_inferred, ..row }
        });
        rows.collect()
    }

    pub fn name(&self, cause: Cause) -> String {
        self.with_phrases(|phrases| phrases.name(cause))
    }

    pub fn advice(&self, victim: TaskId, cause: Cause) -> Option<String> {
        self.with_phrases(|phrases| phrases.advice(cause, victim))
    }

    pub fn is_recorder(&self, task: TaskId) -> bool {
        self.with_phrases(|phrases| phrases.is_recorder(task))
    }

    pub fn code(&self, code: CodeId) -> String {
        self.machine.code_name(self.trace.sources(), code).name
    }

    /// `port 0x3f8 (COM1)`; without a space, the address of an instruction.
    pub fn place(
        &self,
        reason: Option<CodeId>,
        space: Option<AddressSpace>,
        address: u64,
    ) -> String {
        let source = reason.and_then(|reason| self.trace.sources().get(reason.source()));
        let name = source
            .zip(space)
            .and_then(|(source, space)| source.address_names.get(&(space, address)));
        words::place(space, address, name.map(String::as_str))
    }

    /// The command that would record all that `why` can use.
    pub fn recording(&self) -> Option<&'a str> {
        let mut sources = self.trace.sources().iter();
        sources.find_map(|source| source.remedies.get(&Remedy::Recording)).map(String::as_str)
    }

    pub fn scale(&self, duration: Duration) -> Scale {
        Scale {
            time: Time::at(self.trace.clock.hz),
            first: self.machine.start().ticks(),
            duration: duration.ticks(),
        }
    }

    fn with_phrases<T>(&self, word: impl FnOnce(&Phrases<'_>) -> T) -> T {
        let holds = self.holds.borrow();
        word(&Phrases {
            trace: self.trace,
            machine: self.machine,
            holds: &holds,
            handlers: self.handlers,
        })
    }
}
