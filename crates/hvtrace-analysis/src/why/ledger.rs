//! The time that each task lost to each cause.
//!
//! One stall can be several delays: an interrupt is late because its vCPU waits for a CPU. So each
//! kind of delay books only the pieces that no other kind does.

use foldhash::HashMap;
use hvtrace_engine::warming::{Upcoming, WarmingStep};
use hvtrace_engine::{
    Delay, DelayKind, Duration, Exit, Irq, Moment, PerTask, Period, Proviso, TaskId,
};
use hvtrace_model::RunState;

use super::cause::{Cause, Charge, Renumbering};
use super::painter::{Depth, Past};
use super::usual::UsualAccounts;

/// Past this many accounts, the cause of a new one counts as unknown.
const MOST_ACCOUNTS: usize = 1_500_000;

/// A task, and something that it lost time to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Account {
    pub victim: TaskId,
    pub charge: Charge,
    /// That of the delays which are booked here.
    pub proviso: Option<Proviso>,
    /// It has all the pieces of a suspected quota, whichever cause each would otherwise have.
    pub is_whole_suspicion: bool,
}

impl Account {
    #[inline]
    pub fn new(victim: TaskId, charge: Charge, proviso: Option<Proviso>) -> Self {
        Self { victim, charge, proviso, is_whole_suspicion: false }
    }

    fn renumbered(self, renumbering: &Renumbering) -> Self {
        Self { charge: renumbering.apply(self.charge), ..self }
    }
}

/// The delays in which one cause had a part.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cases {
    pub count: u64,
    pub total: Duration,
    /// The one in which its part was greatest, and that part.
    pub worst: Period,
    pub worst_part: Duration,
    /// A cause's time in one delay comes in pieces, which add up here.
    latest: Period,
    latest_part: Duration,
}

impl Cases {
    pub fn add(&mut self, delay: Period, part: Duration) {
        if self.count == 0 || self.latest != delay {
            self.count += 1;
            self.latest = delay;
            self.latest_part = Duration::ZERO;
        }
        self.total += part;
        self.latest_part += part;
        if self.latest_part > self.worst_part {
            self.worst = delay;
            self.worst_part = self.latest_part;
        }
    }

    /// As if the `later` cases had been added one by one: of two equally bad, the first stays worst.
    pub fn append(&mut self, later: &Self) {
        self.count += later.count;
        self.total += later.total;
        if later.worst_part > self.worst_part {
            self.worst = later.worst;
            self.worst_part = later.worst_part;
        }
    }

    /// Takes in cases that are other delays, and come in no order: of two equally bad, the one that
    /// starts later is worst.
    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.total += other.total;
        if (other.worst_part, other.worst.start) > (self.worst_part, self.worst.start) {
            self.worst = other.worst;
            self.worst_part = other.worst_part;
        }
    }
}

/// How a delay is to be booked.
#[derive(Clone, Copy)]
pub(super) struct Booking<'a> {
    pub delay: &'a Delay,
    /// Its part in the window, and the duration of that.
    pub period: Period,
    pub duration: Duration,
    pub is_alarm: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Ledger {
    totals: HashMap<Account, Duration>,
    /// A look-up in `totals` for every exit and every wait would miss the cache.
    usual: PerTask<UsualAccounts>,
    /// As `totals`, within the delays that are alarms.
    alarms: HashMap<Account, Cases>,
    /// As `totals`, if the worst case of each is wanted.
    cases: Option<HashMap<Account, Cases>>,
    /// A guest's requests overlap. Up to when each task's have been booked, by kind and alarm.
    booked_until: HashMap<(TaskId, DelayKind, bool), Moment>,
}

impl Ledger {
    pub fn new(keeps_worst_cases: bool) -> Self {
        Self { cases: keeps_worst_cases.then(HashMap::default), ..Self::default() }
    }

    pub fn is_full(&self) -> bool {
        self.totals.len() >= MOST_ACCOUNTS
    }

    pub fn is_half_full(&self) -> bool {
        self.totals.len() >= MOST_ACCOUNTS / 2
    }

    /// Empties the accounts. A request that has been booked is still not booked again.
    pub fn clear(&mut self) {
        let booked_until = std::mem::take(&mut self.booked_until);
        *self = Self { booked_until, ..Self::new(self.cases.is_some()) };
    }

    /// Takes in the accounts of a later piece of the trace.
    pub fn append(&mut self, later: &Self, renumbering: &Renumbering) {
        for (account, time) in later.totals() {
            self.add_to_total(account.renumbered(renumbering), time);
        }
        append_cases(&mut self.alarms, &later.alarms, renumbering);
        if let (Some(cases), Some(later)) = (&mut self.cases, &later.cases) {
            append_cases(cases, later, renumbering);
        }
    }

    pub fn totals(&self) -> impl Iterator<Item = (Account, Duration)> {
        let usual = self.usual.iter().flat_map(|(victim, accounts)| accounts.totals(victim));
        self.totals.iter().map(|(&account, &time)| (account, time)).chain(usual)
    }

    #[inline]
    pub fn warm(&self, Upcoming { task, lane, step, .. }: Upcoming) {
        match (step, self.usual.get(task)) {
            (WarmingStep::Entries, _) => self.usual.warm(task),
            (WarmingStep::Lists, Some(accounts)) => accounts.warm(lane.is_none()),
            _ => {}
        }
    }

    pub fn alarms(&self) -> &HashMap<Account, Cases> {
        &self.alarms
    }

    pub fn cases(&self) -> &HashMap<Account, Cases> {
        self.cases.as_ref().unwrap_or(&self.alarms)
    }

    /// Books the time that an interrupt took from the task that it hit.
    pub fn book_irq(&mut self, irq: &Irq, time: Duration) {
        if let Some(victim) = irq.task {
            let account = Account::new(victim, Charge::on_host(Cause::Irq(irq.code)), None);
            self.add(account, irq.period(), time, false);
        }
    }

    /// Books a wait for a CPU. Returns the part that no other CPU could have shortened: the time in
    /// which its own was still idle, or a quota held the task.
    #[inline]
    pub fn book_wait(&mut self, past: Past<'_>, booking: Booking<'_>) -> Duration {
        let mut unavoidable = Duration::ZERO;
        past.paint(booking.delay, booking.period, Depth::Coarse, &mut |_, charge, piece| {
            let is_held =
                matches!(charge.cause, Cause::Idle | Cause::IdleExit(_) | Cause::Throttled(..));
            if is_held || charge.suspected_quota.is_some() {
                unavoidable += piece.length();
            }
            self.book(booking, charge, piece.length());
        });
        unavoidable
    }

    /// Books an exit's time on a CPU. Interrupts are booked by themselves.
    #[inline]
    pub fn book_exit(&mut self, past: Past<'_>, booking: Booking<'_>) {
        let Booking { delay, period, duration, .. } = booking;
        let last_part = (period.end - duration).until(period.end);
        let irqs = delay.lane.map(|lane| &past.history.lane(lane).irqs);
        let mut left = duration - irqs.map_or(Duration::ZERO, |irqs| irqs.time_within(last_part));
        if past.has_layers_over(delay.task, period) {
            past.paint_exit(delay, period, duration, |cause, time| {
                if matches!(cause, Cause::Device(..) | Cause::Memory(..)) {
                    self.book(booking, Charge::on_host(cause), time.min(left));
                    left -= time;
                }
            });
        }
        self.book(booking, Charge::on_host(Cause::Exit(delay.task, delay.code)), left);
    }

    /// Books an exit that is all handling, is no alarm, and whose case is not wanted.
    #[inline]
    pub fn book_short_exit(&mut self, task: TaskId, exit: &Exit) {
        if !self.usual.entry(task).add_exit(exit.reason, None, exit.handling) {
            let charge = Charge::on_host(Cause::Exit(task, exit.reason));
            self.add(Account::new(task, charge, None), exit.period, exit.handling, false);
        }
    }

    /// Books a sleep that the task did not choose.
    pub fn book_sleep(&mut self, past: Past<'_>, booking: Booking<'_>) {
        let Booking { delay, period, is_alarm, .. } = booking;
        // Following the waker is dear, and matters only if the sleep is long.
        let depth = if is_alarm { Depth::Coarse } else { Depth::Shallow };
        past.paint(delay, period, depth, &mut |via, charge, piece| {
            let is_helpers_own = charge.cause.task().is_some_and(|task| via.contains(&task));
            let cause = match charge.cause {
                Cause::Device(..)
                | Cause::Throttled(..)
                | Cause::Paused(..)
                | Cause::Memory(..)
                | Cause::KernelWait { .. }
                | Cause::Disk(_)
                | Cause::Unknown => charge.cause,
                // A third task kept the CPU from the one that the vCPU waited for.
                Cause::Task(_) if !via.is_empty() && !is_helpers_own => charge.cause,
                _ => Cause::AwaitedDevice(delay.task, delay.code),
            };
            self.book(booking, Charge { cause, ..charge }, piece.length());
        });
    }

    /// Books a guest's wait for its I/O or for a page. A wait for a CPU in it is a delay of its
    /// own, of the vCPU or of its worker.
    pub fn book_request(&mut self, past: Past<'_>, booking: Booking<'_>) {
        let Booking { delay, period, is_alarm, .. } = booking;
        let booked_until = self.booked_until.entry((delay.task, delay.kind, is_alarm)).or_default();
        let period = period.within(booked_until.until(Period::ALWAYS.end));
        *booked_until = period.end.max(*booked_until);
        past.paint(delay, period, Depth::Coarse, &mut |via, charge, piece| {
            let cause = match charge.cause {
                Cause::Task(task) if via.last() == Some(&task) => Cause::Worked(via[0]),
                Cause::Memory(task, ..) if via.contains(&task) => return,
                Cause::Disk(_)
                | Cause::HeldRequest(_)
                | Cause::Memory(..)
                | Cause::KernelWait { .. } => charge.cause,
                _ => return,
            };
            self.book(booking, Charge { cause, ..charge }, piece.length());
        });
    }

    /// Adds the wait for a CPU that ends a late timer to the alarms. That wait is booked as a delay
    /// of its own, but not as an alarm if the question leaves its kind out.
    pub fn add_wait_to_timers_alarm(&mut self, past: Past<'_>, booking: Booking<'_>) {
        let Booking { delay, period, .. } = booking;
        for wait in past.spans(delay.task, period).filter(|span| span.state == RunState::Runnable) {
            past.paint(delay, wait.period, Depth::Coarse, &mut |_, charge, piece| {
                let account = Account::new(delay.task, charge, delay.proviso);
                if !piece.is_empty() && (!self.is_full() || self.totals.contains_key(&account)) {
                    add_case(&mut self.alarms, account, delay.period, piece.length());
                }
            });
        }
    }

    /// Books the time from when a timer was due until it woke its thread.
    pub fn book_late_timer(&mut self, past: Past<'_>, booking: Booking<'_>) {
        let spans = past.spans(booking.delay.task, booking.period);
        let awake =
            spans.filter(|span| matches!(span.state, RunState::Runnable | RunState::Running));
        let woken = awake.map(|span| span.period.start).next().unwrap_or(booking.period.end);
        let period = booking.period.start.until(woken);
        past.paint(booking.delay, period, Depth::Coarse, &mut |_, charge, piece| {
            self.book(booking, charge, piece.length());
        });
    }

    #[inline]
    fn book(&mut self, booking: Booking<'_>, charge: Charge, time: Duration) {
        let Booking { delay, is_alarm, .. } = booking;
        let account = Account::new(delay.task, charge, delay.proviso);
        self.add(account, delay.period, time, is_alarm);
    }

    #[inline]
    fn add(&mut self, account: Account, delay: Period, time: Duration, is_alarm: bool) {
        if time.is_zero() {
            return;
        }
        let account = self.add_to_total(account, time);
        if is_alarm {
            add_case(&mut self.alarms, account, delay, time);
        }
        if let Some(cases) = &mut self.cases {
            add_case(cases, account, delay, time);
        }
    }

    /// Returns the account that got it, which is another if there is no room for a new one.
    #[inline]
    fn add_to_total(&mut self, mut account: Account, time: Duration) -> Account {
        if !self.usual.entry(account.victim).add(&account, time) {
            if self.is_full() && !self.totals.contains_key(&account) {
                account.charge = Charge::on_host(Cause::Unknown);
            }
            *self.totals.entry(account).or_default() += time;
        }
        account
    }
}

fn append_cases(
    cases: &mut HashMap<Account, Cases>,
    later: &HashMap<Account, Cases>,
    renumbering: &Renumbering,
) {
    for (account, later) in later {
        cases.entry(account.renumbered(renumbering)).or_default().append(later);
    }
}

/// A piece that may be a quota's is a case of both. The report keeps the one that proves true.
fn add_case(cases: &mut HashMap<Account, Cases>, account: Account, delay: Period, time: Duration) {
    cases.entry(account).or_default().add(delay, time);
    if let Some(quota) = account.charge.suspected_quota {
        let charge =
            Charge { cause: Cause::Unknown, suspected_quota: Some(quota), ..account.charge };
        let whole = Account { charge, is_whole_suspicion: true, ..account };
        cases.entry(whole).or_default().add(delay, time);
    }
}
