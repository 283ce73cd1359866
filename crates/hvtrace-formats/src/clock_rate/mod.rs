//! Infers the rate of a clock that a file does not state, such as the TSC.
//!
//! Some events say in nanoseconds how long ago another one was. Each such pair is a duration that
//! is known in both units.

mod linux;
mod xen;

use hvtrace_engine::InTimeOrder;
use hvtrace_model::{Entry, Event, Field, Source, Ticks, Trace, Value};

/// Only the start of a trace is looked at.
const MOST_EVENTS: usize = 200_000;
/// An estimate takes at least this many pairs of durations, and uses at most the second number.
const PAIRS: std::ops::RangeInclusive<usize> = 5..=64;
/// Two durations must differ by this much, or the jitter of their events would decide the rate.
const LEAST_DIFFERENCE_NS: u64 = 500_000;
/// The middle half of the pairs must agree to within this fraction.
const MOST_SPREAD: f64 = 0.01;

/// Gives the trace the rate that the user gave, or else one that its events imply.
pub(crate) fn supply(trace: &mut Trace, given: Option<u64>) {
    let stated = trace.clock.hz.filter(|_| !trace.clock.is_rate_inferred);
    match (stated, given.filter(|&hz| hz > 0)) {
        (Some(own), Some(given)) if own != given => trace.diagnostics.note("hz_ignored", || {
            format!(
                "the given clock rate, {given} Hz, is ignored: the file gives its own, {own} Hz"
            )
        }),
        (None, Some(given)) => set_rate(trace, given, false),
        (None, None) if trace.clock.hz.is_none() => {
            let Some(estimate) = estimate(trace) else { return };
            set_rate(trace, estimate.hz, true);
            trace.diagnostics.note("clock_rate", || {
                let megahertz = estimate.hz as f64 / 1e6;
                format!(
                    "it states no clock rate; {megahertz} MHz is inferred from its {} events",
                    estimate.event
                )
            });
        }
        _ => {}
    }
}

fn set_rate(trace: &mut Trace, hz: u64, is_inferred: bool) {
    let mut clock = trace.clock.clone();
    clock.hz = Some(hz);
    clock.is_rate_inferred = is_inferred;
    // trace-cmd dates tick 0, and from so far back a small error in the rate would add up.
    if is_inferred && clock.readings.len() == 1 {
        clock.readings.clear();
    }
    // Linux's interpreter turns the nanoseconds in its events into ticks, so it needs the rate.
    if let [source] = trace.sources()
        && source.dialect == crate::linux::DIALECT.name
    {
        let mut source = Source { clock: clock.clone(), ..source.clone() };
        let interpreters = crate::interpreters(&mut source, &trace.diagnostics);
        trace.update_source(0, source, interpreters);
    }
    trace.clock = clock;
}

/// One duration in both units. The ticks may be off by an amount that is the same for all.
#[derive(Clone, Copy)]
struct Timed {
    ticks: Ticks,
    ns: u64,
}

/// Follows one kind of event that tells a duration.
trait Stopwatch {
    /// The event's name.
    fn event(&self) -> &'static str;
    /// Takes the source's next event in time order, from this track.
    fn see(&mut self, track: usize, event: &Event<'_>) -> Option<Timed>;
    /// Events are missing, so no duration may reach back past here.
    fn forget(&mut self);
}

/// Reads one integer field of one kind of event.
struct Probe {
    id: u32,
    field: Field,
    big_endian: bool,
}

impl Probe {
    fn new(source: &Source, event: &str, field: &str) -> Option<Self> {
        let event = source.schema.named(event).next()?;
        let field = event.field(field)?.clone();
        Some(Self { id: event.id, field, big_endian: source.schema.big_endian })
    }

    /// `None` for an event of another kind.
    fn read(&self, event: &Event<'_>) -> Option<u64> {
        if event.id != self.id {
            return None;
        }
        match self.field.read(event.payload, self.big_endian)? {
            // A text trace leaves the unit in some fields, as in `1500 [ns]`.
            Value::Text(text) => str::from_utf8(text).ok()?.split(' ').next()?.parse().ok(),
            number => number.integer(),
        }
    }
}

struct Estimate {
    hz: u64,
    spread: f64,
    event: &'static str,
}

/// The surest estimate from the events of the trace's first source.
fn estimate(trace: &Trace) -> Option<Estimate> {
    let source = trace.sources().first()?;
    let mut stopwatches = match &source.dialect {
        dialect if dialect == crate::linux::DIALECT.name => linux::stopwatches(source),
        dialect if dialect == crate::xen::DIALECT.name => xen::stopwatches(source),
        _ => return None,
    };
    let mut durations = vec![Vec::new(); stopwatches.len()];
    let mut unhurried = trace.clone();
    unhurried.workers = 0;
    let mut entries = unhurried.entries();
    for _ in 0..MOST_EVENTS {
        let Some((origin, entry)) = entries.next() else { break };
        for (stopwatch, durations) in stopwatches.iter_mut().zip(&mut durations) {
            match &entry {
                _ if origin.source != 0 => {}
                Entry::Event(event) => durations.extend(stopwatch.see(origin.track, event)),
                Entry::Mark(..) => stopwatch.forget(),
            }
        }
    }
    let each = stopwatches.iter().zip(durations);
    let estimates = each.filter_map(|(stopwatch, durations)| rate(durations, stopwatch.event()));
    estimates.min_by(|one, other| one.spread.total_cmp(&other.spread))
}

/// Sets the longest durations against the shortest, which takes out an overhead that all share.
fn rate(mut durations: Vec<Timed>, event: &'static str) -> Option<Estimate> {
    durations.sort_by_key(|duration| duration.ns);
    let pairs = durations.iter().zip(durations.iter().rev()).take(*PAIRS.end());
    let far_apart =
        pairs.take_while(|(short, long)| long.ns.saturating_sub(short.ns) >= LEAST_DIFFERENCE_NS);
    let mut rates: Vec<f64> = far_apart
        .map(|(short, long)| {
            (long.ticks as f64 - short.ticks as f64) / (long.ns - short.ns) as f64 * 1e9
        })
        .collect();
    if !PAIRS.contains(&rates.len()) {
        return None;
    }
    rates.sort_by(f64::total_cmp);
    let [low, median, high] = [1, 2, 3].map(|quarter| rates[rates.len() * quarter / 4]);
    let spread = (high - low) / median;
    (median >= 1.0 && spread <= MOST_SPREAD).then(|| Estimate {
        hz: rounded(median),
        spread,
        event,
    })
}

/// To five digits, as no more can be trusted.
fn rounded(hz: f64) -> u64 {
    let unit = 10u64.pow((hz as u64).ilog10().saturating_sub(4));
    ((hz / unit as f64).round() as u64).saturating_mul(unit)
}
