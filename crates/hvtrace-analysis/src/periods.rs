//! Finds the period and the jitter of a task that works at a steady rate.
//!
//! A cycle starts when the task runs after a sleep. A guest whose sleep the hypervisor cannot see
//! starts one whenever a certain virtual interrupt reaches it.

use hvtrace_engine::warming::{warm, warm_all};
use hvtrace_engine::{CodeId, Duration, Machine, Moment, StateSpan};
use hvtrace_model::{RunState, Ticks, Trace};
use serde::Serialize;

/// Fewer intervals than this show no period.
const FEWEST_INTERVALS: u64 = 8;
/// A task is periodic if this share of its intervals lie within [`NEAR`] of their median.
/// Of intervals between random arrivals, 28% do.
const USUAL_SHARE: f64 = 0.75;
const NEAR: f64 = 0.4;
/// Intervals that fall into more classes than this have no period, and are no longer kept.
const MOST_CLASSES: usize = 96;
/// The most kinds of start that are followed for one task. Those with the lowest codes are, so that
/// pieces of a trace agree on which.
const MOST_KINDS: usize = 64;

/// How steadily a task works.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Periodic {
    /// The virtual interrupt that starts each cycle, or `None` if the end of a sleep does.
    pub interrupt: Option<String>,
    /// How many intervals between two starts were measured.
    pub cycles: u64,
    /// The mean of the usual intervals.
    pub period: Ticks,
    /// Their standard deviation.
    pub typical_jitter: Ticks,
    /// The most by which any interval differs from the period.
    pub jitter: Ticks,
    /// The shortest interval.
    pub shortest: Ticks,
    /// The longest.
    pub longest: Ticks,
}

/// One interval between two starts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Interval {
    pub start: Moment,
    pub ticks: Ticks,
}

/// Intervals that lie within an eighth of a power of two. Their sums are exact, unlike a histogram's.
#[derive(Clone, Copy, Debug)]
struct Class {
    index: u32,
    count: u64,
    sum: u128,
    sum_of_squares: u128,
    shortest: Interval,
    longest: Interval,
}

impl Class {
    #[inline]
    fn index_of(ticks: Ticks) -> u32 {
        let dropped_bits = (ticks | 8).ilog2() - 3;
        dropped_bits * 8 + (ticks >> dropped_bits) as u32
    }

    fn of(interval: Interval) -> Self {
        let ticks = u128::from(interval.ticks);
        Self {
            index: Self::index_of(interval.ticks),
            count: 1,
            sum: ticks,
            sum_of_squares: ticks * ticks,
            shortest: interval,
            longest: interval,
        }
    }

    fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.sum += other.sum;
        self.sum_of_squares = self.sum_of_squares.saturating_add(other.sum_of_squares);
        if other.shortest.ticks < self.shortest.ticks {
            self.shortest = other.shortest;
        }
        if other.longest.ticks > self.longest.ticks {
            self.longest = other.longest;
        }
    }

    fn mean(&self) -> f64 {
        self.sum as f64 / self.count as f64
    }
}

/// The intervals between the starts of one kind.
#[derive(Clone, Debug, Default)]
struct Starts {
    /// The first and the last start, unless unknown time comes before or after it.
    first: Option<Moment>,
    last: Option<Moment>,
    /// In the order of their index.
    classes: Vec<Class>,
    indexes: ClassIndexes,
    is_irregular: bool,
}

/// A bit for each index that has a class. It finds a class without a search through the others,
/// each of which would be a cache miss among thousands of tasks.
#[derive(Clone, Debug, Default)]
struct ClassIndexes([u64; 8]);

impl ClassIndexes {
    /// The place of the class with this index, or else where it would go.
    #[inline]
    fn find(&self, index: u32) -> Result<usize, usize> {
        let word = index as usize / 64;
        let bit = 1 << (index % 64);
        let in_earlier_words: u32 = self.0[..word].iter().map(|bits| bits.count_ones()).sum();
        let place = (in_earlier_words + (self.0[word] & (bit - 1)).count_ones()) as usize;
        if self.0[word] & bit != 0 { Ok(place) } else { Err(place) }
    }

    fn insert(&mut self, index: u32) {
        self.0[index as usize / 64] |= 1 << (index % 64);
    }
}

/// What [`Starts`] come to.
pub(crate) struct Found {
    pub interrupt: Option<CodeId>,
    cycles: u64,
    pub period: Ticks,
    typical_jitter: Ticks,
    shortest: Interval,
    longest: Interval,
    pub last_start: Option<Moment>,
}

impl Starts {
    fn at(time: Moment, follows_unknown: bool) -> Self {
        Self { first: (!follows_unknown).then_some(time), last: Some(time), ..Self::default() }
    }

    fn add(&mut self, time: Moment) {
        self.join(Some(time));
        self.last = Some(time);
    }

    /// Adds the interval from the last start to `next`.
    fn join(&mut self, next: Option<Moment>) {
        if let Some((start, next)) = self.last.zip(next).filter(|(start, next)| next > start) {
            self.add_class(&Class::of(Interval { start, ticks: (next - start).ticks() }));
        }
    }

    fn add_class(&mut self, class: &Class) {
        match self.indexes.find(class.index) {
            Ok(at) => self.classes[at].merge(class),
            Err(_) if self.is_irregular || self.classes.len() == MOST_CLASSES => self.give_up(),
            Err(at) => {
                self.classes.insert(at, *class);
                self.indexes.insert(class.index);
            }
        }
    }

    fn give_up(&mut self) {
        self.is_irregular = true;
        self.classes = Vec::new();
        self.indexes = ClassIndexes::default();
    }

    fn append(&mut self, later: &Self) {
        self.join(later.first);
        self.last = later.last;
        later.classes.iter().for_each(|class| self.add_class(class));
        if later.is_irregular {
            self.give_up();
        }
    }

    fn find(&self, interrupt: Option<CodeId>) -> Option<Found> {
        let cycles: u64 = self.classes.iter().map(|class| class.count).sum();
        let mut below = 0;
        let median = self.classes.iter().find(|class| {
            below += class.count;
            below * 2 >= cycles
        })?;
        let is_near = |class: &&Class| (class.mean() / median.mean() - 1.0).abs() <= NEAR;
        let usual = self.classes.iter().filter(is_near).copied().reduce(|mut all, class| {
            all.merge(&class);
            all
        })?;
        if cycles < FEWEST_INTERVALS || (usual.count as f64) < cycles as f64 * USUAL_SHARE {
            return None;
        }
        let count = u128::from(usual.count);
        // In integers, because the jitter may be a millionth of the period.
        let scatter =
            usual.sum_of_squares.saturating_sub(usual.sum.saturating_mul(usual.sum) / count);
        Some(Found {
            interrupt,
            cycles,
            period: ((usual.sum + count / 2) / count) as Ticks,
            typical_jitter: (scatter / count).isqrt() as Ticks,
            shortest: self.classes.first()?.shortest,
            longest: self.classes.last()?.longest,
            last_start: self.last,
        })
    }
}

impl Found {
    pub fn cycles(&self) -> u64 {
        self.cycles
    }

    /// The interval that differs most from the period, and by how much.
    pub fn worst(&self) -> (Interval, Duration) {
        let early = self.period.saturating_sub(self.shortest.ticks);
        let late = self.longest.ticks.saturating_sub(self.period);
        if early > late {
            (self.shortest, Duration::of(early))
        } else {
            (self.longest, Duration::of(late))
        }
    }

    pub fn report(&self, trace: &Trace, machine: &Machine) -> Periodic {
        Periodic {
            interrupt: self.interrupt.map(|code| machine.code_name(trace.sources(), code).name),
            cycles: self.cycles,
            period: self.period,
            typical_jitter: self.typical_jitter,
            jitter: self.worst().1.ticks(),
            shortest: self.shortest.ticks,
            longest: self.longest.ticks,
        }
    }
}

/// The starts of one task's cycles, in a trace or in a piece of one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cycles {
    /// By the interrupt that starts them, or `None` for the ends of sleeps, in that key's order.
    starts: Vec<(Option<CodeId>, Starts)>,
    /// The task's state has been unknown at some time.
    has_unknown: bool,
}

impl Cycles {
    #[inline]
    pub fn take_span(&mut self, span: &StateSpan) {
        let is_sleep = matches!(span.state, RunState::Blocked | RunState::Offline);
        if span.is_wake_latency() || (is_sleep && span.after == RunState::Running) {
            self.start(None, span.period.end);
        } else if span.state == RunState::Unknown && !span.period.is_empty() {
            // It may have begun any number of cycles meanwhile.
            self.has_unknown = true;
            self.starts.iter_mut().for_each(|(_, starts)| starts.last = None);
        }
    }

    #[inline]
    pub fn take_delivery(&mut self, interrupt: CodeId, time: Moment) {
        self.start(Some(interrupt), time);
    }

    /// Asks for the memory that the end of a sleep will read.
    #[inline]
    pub fn warm_starts(&self) {
        warm_all(self.starts.get(..1).unwrap_or_default());
    }

    /// Once that has arrived, asks for the class of the cycle that would end at `time`.
    #[inline]
    pub fn warm_class(&self, time: Moment) {
        if let Some((None, starts)) = self.starts.first()
            && let Some(last) = starts.last
            && let Ok(at) = starts.indexes.find(Class::index_of((time - last).ticks()))
        {
            warm(&starts.classes[at]);
        }
    }

    fn start(&mut self, cause: Option<CodeId>, time: Moment) {
        match self.starts.binary_search_by_key(&cause, |&(known, _)| known) {
            Ok(at) => self.starts[at].1.add(time),
            Err(at) => self.insert(at, cause, Starts::at(time, self.has_unknown)),
        }
    }

    fn insert(&mut self, at: usize, cause: Option<CodeId>, starts: Starts) {
        self.starts.insert(at, (cause, starts));
        self.starts.truncate(MOST_KINDS);
    }

    /// Adds the piece of the trace that comes next.
    pub fn append(&mut self, later: &Self) {
        for (cause, ours) in &mut self.starts {
            match later.starts.iter().find(|(known, _)| known == cause) {
                Some((_, theirs)) => ours.append(theirs),
                None if later.has_unknown => ours.last = None,
                None => {}
            }
        }
        for (cause, theirs) in &later.starts {
            if let Err(at) = self.starts.binary_search_by_key(cause, |&(known, _)| known) {
                let first = theirs.first.filter(|_| !self.has_unknown);
                self.insert(at, *cause, Starts { first, ..theirs.clone() });
            }
        }
        self.has_unknown |= later.has_unknown;
    }

    /// Whether there are enough of them to show a period, if it had one.
    pub fn has_many(&self) -> bool {
        let count = |starts: &Starts| starts.classes.iter().map(|class| class.count).sum::<u64>();
        self.starts
            .iter()
            .any(|(_, starts)| starts.is_irregular || count(starts) >= FEWEST_INTERVALS)
    }

    /// The rhythm of its sleeps, or else of its most frequent steady interrupt.
    pub fn find(&self) -> Option<Found> {
        let found = self.starts.iter().filter_map(|(cause, starts)| starts.find(*cause));
        found.max_by_key(|found| (found.interrupt.is_none(), found.cycles))
    }
}
