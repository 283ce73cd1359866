//! Small traces in memory.

use hvtrace_engine::InTimeOrder;
use hvtrace_model::{
    Batch, Clock, DECLARED, Entry, EventType, Field, Kind, Place, Source, Trace, Track,
};
use hvtrace_session::{Files, OpenError, OpenedFile, Session};

pub const GHZ: u64 = 1_000_000_000;

/// A trace with no track yet. Its event 1 is an interrupt, whose payload is its line.
pub fn empty(clock: Clock) -> Trace {
    let mut source = Source { clock, ..Source::new("demo", DECLARED) };
    let line = Field::at("line", 0, 1, Kind::Unsigned);
    source.schema.add(EventType::new(1, "irq", "core", vec![line]).meaning("irq(irq = line)"));
    let interpreters = source.compile_meanings().unwrap();
    let mut trace = Trace::new("demo");
    trace.add_source(source, interpreters);
    trace
}

/// One whose CPU 0 has what `fill` pushes.
pub fn one_cpu(clock: Clock, fill: impl FnOnce(&mut Batch)) -> Trace {
    let mut trace = empty(clock);
    trace.add_track(Track::in_memory(0, Place::Cpu(0), fill));
    trace
}

/// Pushes the same interrupt at each time.
pub fn push_irqs(batch: &mut Batch, times: impl IntoIterator<Item = u64>) {
    times.into_iter().for_each(|time| batch.push_copy(time, 1, &[3]));
}

/// One whose CPU 0 takes the same interrupt at each time.
pub fn irqs_at(clock: Clock, times: impl IntoIterator<Item = u64>) -> Trace {
    one_cpu(clock, |batch| push_irqs(batch, times))
}

/// Joins files called `a`, `b` and so on. Each after the first has this offset.
pub fn combine(files: impl IntoIterator<Item = Trace>, offset: &str) -> Result<Trace, OpenError> {
    let offset = offset.parse().unwrap();
    let files =
        ('a'..).zip(files).map(|(name, trace)| OpenedFile { name: name.into(), trace, offset });
    Ok(Session::combine(files.collect())?.trace().clone())
}

/// The CPU and time of each event.
pub fn events(trace: &Trace) -> Vec<(u32, u64)> {
    let mut all = Vec::new();
    let mut entries = trace.entries();
    while let Some((origin, entry)) = entries.next() {
        if let Entry::Event(event) = entry {
            all.push((origin.cpu, event.time));
        }
    }
    all
}

pub fn times(trace: &Trace) -> Vec<u64> {
    events(trace).into_iter().map(|(_, time)| time).collect()
}

pub fn notes(trace: &Trace) -> Vec<&'static str> {
    trace.diagnostics.all().iter().map(|note| note.kind).collect()
}

/// A file under `samples/`.
pub fn sample(name: &str) -> Session {
    Session::open(&Files::one(format!("../../samples/{name}"))).unwrap()
}
