//! Builds xentrace files record by record, and reads them back.

use hvtrace_engine::InTimeOrder;
use hvtrace_formats::{Input, OpenOptions, open_input};
use hvtrace_model::{Activity, Entry, Ticks, Trace, Value};

/// A TSC some hours after boot.
pub const T0: Ticks = 50_000_000_000_000;
pub const WAKE: u32 = 0x28004;

#[derive(Clone, Default)]
pub struct Records(pub Vec<u8>);

impl Records {
    pub fn timed(self, time: Ticks, id: u32, words: &[u32]) -> Self {
        self.words(&[1 << 31 | (words.len() as u32) << 28 | id, time as u32, (time >> 32) as u32])
            .words(words)
    }

    pub fn untimed(self, id: u32, words: &[u32]) -> Self {
        self.words(&[(words.len() as u32) << 28 | id]).words(words)
    }

    pub fn words(mut self, words: &[u32]) -> Self {
        self.0.extend(words.iter().flat_map(|word| word.to_le_bytes()));
        self
    }

    pub fn window(self, cpu: u32, records: Records) -> Self {
        let mut file = self.untimed(0x1f003, &[cpu, records.0.len() as u32]);
        file.0.extend(records.0);
        file
    }

    /// The trace of a file with these records on CPU 0.
    pub fn alone(self) -> Trace {
        read(records().window(0, self).0)
    }
}

pub fn records() -> Records {
    Records::default()
}

/// `count` wake-ups of 20 bytes each, ten ticks apart.
pub fn wakes(start: Ticks, count: u64) -> Records {
    (0..count).fold(records(), |all, n| all.timed(start + 10 * n, WAKE, &[1, n as u32]))
}

pub fn read(bytes: impl Into<Vec<u8>>) -> Trace {
    open_input(&Input::from_bytes("test", bytes), &OpenOptions::default()).unwrap()
}

/// CPU, time, id and payload of every event.
pub fn events(trace: &Trace) -> Vec<(u32, Ticks, u32, Vec<u8>)> {
    let (mut entries, mut all) = (trace.entries(), Vec::new());
    while let Some((origin, entry)) = entries.next() {
        if let Entry::Event(event) = entry {
            all.push((origin.cpu, event.time, event.id, event.payload.to_vec()));
        }
    }
    all
}

pub fn activities(trace: &Trace) -> Vec<Activity> {
    let mut all = Vec::new();
    trace.activities(|_, _, activity| all.push(activity.clone()));
    all
}

pub fn diagnostics(trace: &Trace) -> Vec<&'static str> {
    trace.diagnostics.all().iter().map(|found| found.kind).collect()
}

/// Every event as `name field=value ...`, without its arrays.
pub fn lines(trace: &Trace) -> Vec<String> {
    let line = |(_, _, id, payload): (_, _, u32, Vec<u8>)| {
        let event = trace.sources()[0].schema.get(id, payload.len()).unwrap();
        let fields = event.fields.iter().filter_map(|field| {
            let value = match field.read(&payload, false)? {
                Value::Enum(_, Some(label)) => label.to_owned(),
                Value::Hex(number) => format!("{number:#x}"),
                other => (other.integer()? as i64).to_string(),
            };
            Some(format!(" {}={value}", field.name))
        });
        event.name.clone() + &fields.collect::<String>()
    };
    events(trace).into_iter().map(line).collect()
}
