//! Takes the engine's facts, and deals with each delay while its history is at hand.

use foldhash::HashSet;
use hvtrace_engine::warming::Upcoming;
use hvtrace_engine::{
    Delay, DelayKind, Duration, Exit, Fact, Irq, Machine, Moment, Observer, Period, Piecewise,
    Proviso, RoundTrips, TaskId,
};
use hvtrace_model::{Activity, Origin, RunState, Saved, Totals, Trace};

use super::explanation::Explanation;
use super::handlers::Handlers;
use super::history::History;
use super::inversions::{self, Inversions};
use super::ledger::{Booking, Ledger};
use super::painter::Past;
use super::pieces::{MOST_THREADS, Memo};
use super::placement::Placement;
use super::question::{DEFAULT_THRESHOLD, Question};
use super::report::{self, Gathered};
use super::rows::Report;
use super::storms::Storms;
use super::wakers::Wakers;
use super::worst::{Standing, Worst};

/// The observer behind [`super::ask`], for a caller that shares its pass with other analyses.
#[derive(Clone)]
pub struct Why {
    question: Question,
    threshold: Option<Duration>,
    window: Period,
    wanted_lanes: Vec<bool>,
    /// The question takes every moment on every lane.
    wants_all_time: bool,
    history: History,
    handlers: Handlers,
    ledger: Ledger,
    worst: Worst,
    placement: Placement,
    inversions: Inversions,
    storms: Storms,
    wakers: Wakers,
    /// The clients and servers of messages. They are ranked even beside vCPUs.
    correspondents: HashSet<TaskId>,
    /// What the end of the trace left open: long unanswered messages, and exits that met an error.
    loose_ends: Vec<Delay>,
    /// The kinds of delay that the trace has, whoever's they are.
    occurring: [bool; DelayKind::ALL.len()],
}

impl Why {
    /// Starts at the beginning of `trace`.
    pub fn new(trace: &Trace, question: &Question) -> Self {
        let lanes = trace.lanes();
        let threshold = question.threshold.or_else(|| trace.clock.ticks(DEFAULT_THRESHOLD));
        let threshold = threshold.map(Duration::of);
        Self {
            question: question.clone(),
            threshold,
            window: question.selector.window.into(),
            wanted_lanes: question.selector.lanes(trace),
            wants_all_time: question.takes_all_time(),
            history: History::new(lanes.len(), question.period()),
            handlers: Handlers::new(trace),
            ledger: Ledger::new(question.worst_cases),
            worst: Worst::new(question.worst, question.at.is_some(), threshold),
            placement: Placement::new(lanes),
            inversions: Inversions::default(),
            storms: Storms::new(trace.clock.hz),
            wakers: Wakers::default(),
            correspondents: HashSet::default(),
            loose_ends: Vec::new(),
            occurring: Default::default(),
        }
    }

    /// Takes the storms that another pass over the same trace has found.
    pub(super) fn with_storms(self, storms: Storms) -> Self {
        Self { storms, ..self }
    }

    /// The answer, once `machine` has finished.
    pub fn report(&self, trace: &Trace, machine: &Machine, totals: &Totals) -> Report {
        hvtrace_engine::note_unmatched_vms(trace, &self.question.selector.vms, machine);
        let long_shutdown = machine.shutdowns().iter().find(|&&(task, period)| {
            self.is_long(period.length())
                && self.wants_time(None, period)
                && self.question.chooses(machine, task)
        });
        let gathered = Gathered {
            question: &self.question,
            threshold: self.threshold,
            history: &self.history,
            handlers: &self.handlers,
            ledger: &self.ledger,
            worst: &self.worst,
            placement: &self.placement,
            inversions: &self.inversions.with_those_of(self.worst.kept()),
            storms: &self.storms,
            wakers: &self.wakers,
            correspondents: &self.correspondents,
            loose_ends: &self.loose_ends,
            occurring: self.occurring,
            long_shutdown: long_shutdown.map(|&(task, _)| task),
        };
        report::build(&gathered, trace, machine, totals)
    }

    /// Whether a limit is near. What that leaves out depends on all that came before.
    fn is_crowded(&self) -> bool {
        self.history.has_refused() || self.ledger.is_half_full()
    }

    #[inline]
    fn is_long(&self, duration: Duration) -> bool {
        self.threshold.is_some_and(|threshold| duration >= threshold)
    }

    #[inline]
    fn wants_time(&self, lane: Option<usize>, period: Period) -> bool {
        if self.wants_all_time {
            return true;
        }
        let spans = |at| (period.start..=period.end).contains(&Moment::at(at));
        lane.is_none_or(|lane| self.wanted_lanes[lane])
            && period.touches(self.window)
            && self.question.at.is_none_or(spans)
    }

    fn take_irq(&mut self, irq: &Irq) {
        self.history.add_irq(irq);
        if irq.selected && self.wants_time(Some(irq.lane), irq.period()) {
            let in_window = irq.period().within(self.window).length();
            let time = irq.own_time().unwrap_or_default().min(in_window);
            self.storms.add_irq(irq, time);
            self.ledger.book_irq(irq, time);
        }
    }

    #[inline]
    fn take_activity(&mut self, machine: &Machine, origin: &Origin, activity: &Activity) {
        // These may show who an unknown holder has been, or name a writer, which ends no span.
        if matches!(activity, Activity::Running(_) | Activity::State { .. } | Activity::Writer(_)) {
            self.placement.look_at_lane(machine, origin.lane);
        }
        self.placement.look_at_changed_lanes(machine);
        self.history.follow(machine);
        if let Activity::Device(device) = activity {
            self.handlers.add(machine, origin, device);
        }
    }

    fn take_delay(&mut self, machine: &Machine, delay: &Delay) {
        self.occurring[delay.kind as usize] = true;
        if !self.wants_time(delay.lane, delay.period) {
            return;
        }
        let is_chosen = self.question.chooses(machine, delay.task);
        if !is_chosen && !self.question.may_come_to_choose(machine, delay.task) {
            return;
        }
        if delay.error.is_some() {
            return self.loose_ends.push(*delay);
        }
        if delay.hung_asleep.is_zero() && delay.proviso != Some(Proviso::SleepsShown) {
            return self.weigh(machine, delay, is_chosen);
        }
        // The sleep in an exit that hung is a delay of its own.
        let mut delay = Delay { duration: delay.duration - delay.hung_asleep, ..*delay };
        // A short exit is worth listing even if the guest may have slept in it.
        if delay.proviso == Some(Proviso::SleepsShown) && !self.is_long(delay.duration) {
            delay.proviso = None;
        }
        self.weigh(machine, &delay, is_chosen);
    }

    /// Books a delay, and offers it to the list of the worst.
    fn weigh(&mut self, machine: &Machine, delay: &Delay, is_chosen: bool) {
        let is_asked = self.question.asks_about(delay);
        let standing = self.standing(machine, delay, is_chosen);
        self.book(machine, delay, is_asked && self.is_long(delay.duration), standing.always_counts);
        if is_asked {
            self.offer(machine, delay, standing);
        }
    }

    #[inline]
    fn standing(&self, machine: &Machine, delay: &Delay, is_chosen: bool) -> Standing {
        let always_counts = machine.always_counts(delay.task, delay.kind);
        Standing {
            always_counts,
            is_in_scope: is_chosen && machine.upholds(delay.task, delay.proviso),
            is_settled: always_counts
                && is_chosen
                && delay.proviso.is_none()
                && !self.question.vm_totals,
        }
    }

    /// Takes the round trips that the question is not about. They may still explain what it is.
    #[inline]
    fn take_unwanted_trips(&mut self, trips: &mut RoundTrips<'_>) {
        let lane = Some(trips.lane());
        while let Some(trip) = trips.next_if(|exit| !self.wants_time(lane, exit.period)) {
            self.history.add_round_trip(trips.task(), &trip);
        }
    }

    /// Takes the round trips that need only be counted, as nearly all exits do.
    #[inline]
    fn take_short_trips(&mut self, trips: &mut RoundTrips<'_>) {
        let task = trips.task();
        let only_counts = self.question.only_counts_short_exits()
            && self.wanted_lanes[trips.lane()]
            && self.question.chooses(trips.machine(), task);
        if !only_counts {
            return;
        }
        let window = self.window;
        let of_note = self.worst.shortest_of_note(DelayKind::LongExit, Standing::SETTLED);
        let is_short = |exit: &Exit| {
            exit.handling < of_note
                && window.contains(exit.period.start)
                && window.contains(exit.period.end)
        };
        while let Some(trip) = trips.next_if(is_short) {
            self.history.add_round_trip(task, &trip);
            self.storms.add_exit(task, &trip.exit);
            self.ledger.book_short_exit(task, &trip.exit);
            self.worst.count_short(DelayKind::LongExit, trip.exit.handling);
        }
    }

    /// A delay is listed whole, but only its part in the window is a share of that window.
    #[inline]
    fn book(&mut self, machine: &Machine, delay: &Delay, is_alarm: bool, always_counts: bool) {
        let past = Past { history: &self.history, handlers: &self.handlers, machine };
        let period = delay.period.within(machine.period_in(self.window));
        let booking =
            Booking { delay, period, duration: duration_within(past, delay, period), is_alarm };
        match delay.kind {
            DelayKind::WakeLatency | DelayKind::Preempted => {
                let unavoidable = self.ledger.book_wait(past, booking);
                self.wakers.add_wait(past, delay, &self.question);
                if delay.proviso != Some(Proviso::SleepsShown) {
                    self.placement.add_wait(delay, period, unavoidable);
                }
            }
            DelayKind::LongExit => self.ledger.book_exit(past, booking),
            DelayKind::IoLatency if !always_counts || machine.may_be_rest(delay) => {}
            DelayKind::IoLatency => self.ledger.book_request(past, booking),
            DelayKind::PageWait if delay.is_asynchronous => self.ledger.book_request(past, booking),
            // A pause stops a VM's workers too, and its vCPUs tell of it.
            DelayKind::Paused if machine.is_worker(delay.task) => {}
            DelayKind::BlockedInHost | DelayKind::PageWait | DelayKind::Paused => {
                self.ledger.book_sleep(past, booking);
            }
            DelayKind::TimerLatency => {
                self.ledger.book_late_timer(past, booking);
                let wait = Delay { kind: DelayKind::WakeLatency, ..*delay };
                if is_alarm && !self.question.asks_about(&wait) {
                    self.ledger.add_wait_to_timers_alarm(past, booking);
                }
            }
            // These overlap the others, or are waits that the task chose.
            DelayKind::InterruptLatency | DelayKind::LockWait => {}
            DelayKind::MessageRoundTrip if delay.finished => {
                self.correspondents.extend(delay.peer.into_iter().chain([delay.task]));
            }
            DelayKind::MessageRoundTrip => self.loose_ends.extend(is_alarm.then_some(*delay)),
        }
    }

    #[inline]
    fn offer(&mut self, machine: &Machine, delay: &Delay, standing: Standing) {
        let past = Past { history: &self.history, handlers: &self.handlers, machine };
        let is_always_explained = self.worst.always_explains(delay);
        self.worst.offer(delay, standing, || {
            let mut explanation = Explanation::new(past, delay);
            let found = inversions_within(past, &explanation, self.window);
            if is_always_explained {
                self.inversions.add(&found);
            } else {
                explanation.uncounted_inversions = found;
            }
            explanation
        });
    }
}

/// The priority inversions in the part of a delay that lies in `window`.
fn inversions_within(past: Past<'_>, whole: &Explanation, window: Period) -> Vec<inversions::Case> {
    let delay = &whole.delay;
    let period = delay.period.within(window);
    if delay.is_unanswered() && whole.avoidable().is_zero() {
        return Vec::new();
    }
    if period == delay.period {
        return inversions::find(past.machine, whole);
    }
    let part = Delay { period, duration: duration_within(past, delay, period), ..*delay };
    inversions::find(past.machine, &Explanation::new(past, &part))
}

/// How much of a delay's duration lies in `period`, which is within it.
#[inline]
fn duration_within(past: Past<'_>, delay: &Delay, period: Period) -> Duration {
    if period == delay.period {
        return delay.duration;
    }
    let mut duration = period.length();
    if delay.kind == DelayKind::LongExit {
        for span in past.spans(past.machine.resolve(delay.task), period) {
            if !matches!(span.state, RunState::Running | RunState::Unknown) {
                duration -= span.period.length();
            }
        }
    }
    duration.min(delay.duration)
}

impl Observer for Why {
    #[inline(always)]
    fn observe(&mut self, fact: Fact<'_>) {
        match fact {
            Fact::Stretch(stretch) => self.history.add_stretch(stretch),
            Fact::State(span) => {
                self.history.add_span(span);
                self.placement.add_span(span);
            }
            Fact::Condition(span) => self.history.add_condition(span),
            Fact::DeepIdle(idle) => self.history.add_deep_idle(idle),
            Fact::Exit(task, exit) => {
                if exit.selected && self.wants_time(Some(exit.lane), exit.period) {
                    self.storms.add_exit(task, exit);
                }
            }
            Fact::Irq(irq) => self.take_irq(irq),
            Fact::Activity(machine, origin, activity) => {
                self.take_activity(machine, origin, activity)
            }
            Fact::Delay(machine, delay) => self.take_delay(machine, delay),
            Fact::Call(_) | Fact::Virq(_) | Fact::Switch(_) => {}
        }
    }

    #[inline(always)]
    fn wants_delays(&self) -> bool {
        true
    }

    #[inline(always)]
    fn needs_time_order(&self) -> bool {
        false
    }

    #[inline]
    fn will_explain(&self, machine: &Machine, delay: &Delay) -> bool {
        let standing = self.standing(machine, delay, self.question.chooses(machine, delay.task));
        self.wants_time(delay.lane, delay.period)
            && (delay.proviso == Some(Proviso::SleepsShown)
                || self.worst.may_explain(delay, standing))
    }

    #[inline]
    fn warm(&self, upcoming: Upcoming) {
        self.history.warm(upcoming);
        self.ledger.warm(upcoming);
        self.storms.warm(upcoming);
        self.worst.warm(upcoming);
    }

    #[inline(always)]
    fn round_trips(&mut self, trips: &mut RoundTrips<'_>) {
        // The first one is told as usual, and shows that the trace has exits.
        if !self.occurring[DelayKind::LongExit as usize] {
            return;
        }
        if !self.wants_all_time {
            self.take_unwanted_trips(trips);
        }
        self.take_short_trips(trips);
    }

    fn memo(&self) -> Option<Saved> {
        let memo = Memo { storms: self.storms.clone(), is_crowded: self.is_crowded() };
        Saved::of(&memo).filter(|_| self.wants_all_time)
    }
}

impl Piecewise for Why {
    const MOST_THREADS: usize = MOST_THREADS;

    fn end_lead_in(&mut self, shares: usize) {
        self.history.share_free_reads(shares);
        self.ledger.clear();
        self.worst.clear();
        self.placement.clear();
        self.inversions = Inversions::default();
        self.loose_ends.clear();
    }

    fn append(&mut self, later: Self) -> Option<()> {
        let renumbering = self.history.append(&later.history);
        self.ledger.append(&later.ledger, &renumbering);
        self.worst.append(later.worst, &renumbering);
        self.placement.append(&later.placement);
        self.inversions.append(&later.inversions);
        self.correspondents.extend(later.correspondents);
        self.loose_ends.extend(later.loose_ends);
        for (occurs, occurs_later) in self.occurring.iter_mut().zip(later.occurring) {
            *occurs |= occurs_later;
        }
        (!self.is_crowded()).then_some(())
    }
}
