use std::collections::BTreeMap;

use hvtrace::process::{self, PoolFile};
use hvtrace_device::{Options, Session, Tracer};
use hvtrace_engine::InTimeOrder;
use hvtrace_model::{Activity, Entry, Trace, Value};
use hvtrace_tracing::{Layer, SCHEMA};
use tempfile::TempDir;
use tracing_subscriber::{filter::LevelFilter, prelude::*, registry};

/// A VMM that writes its own trace.
pub struct Vmm {
    folder: TempDir,
    session: Session,
}

impl Vmm {
    pub fn start() -> Self {
        let (folder, mut options) = (tempfile::tempdir().unwrap(), Options::new("vmm"));
        (options.directory, options.schema) = (folder.path().into(), vec![SCHEMA]);
        Self { session: Session::to_file(folder.path().join("vmm.hvt"), &options).unwrap(), folder }
    }

    pub fn tracer(&self) -> Tracer {
        self.session.tracer()
    }

    /// From outside, as `hvtrace mask` does.
    pub fn set_mask(&self, mask: u64) {
        let pool = PoolFile::open(&process::list(self.folder.path()).unwrap()[0]).unwrap();
        pool.change_settings(|settings| settings.mask = mask).unwrap();
    }

    pub fn finish(self) -> Trace {
        assert_eq!(self.session.finish().unwrap().lost, 0);
        let path = self.folder.path().join("vmm.hvt");
        let trace = hvtrace_formats::open(path, &Default::default()).unwrap();
        assert_eq!(trace.diagnostics.all(), []);
        trace
    }
}

/// The trace of `work`, whose only layer is ours.
pub fn record(work: impl FnOnce(&Vmm)) -> Trace {
    let vmm = Vmm::start();
    let layer = Layer::new(vmm.tracer()).gate(LevelFilter::OFF);
    tracing::subscriber::with_default(registry().with(layer), || work(&vmm));
    vmm.finish()
}

/// The fields of each record, with its name as `event`.
pub fn records(trace: &Trace) -> Vec<BTreeMap<String, String>> {
    let (mut all, mut entries) = (Vec::new(), trace.entries());
    while let Some((origin, entry)) = entries.next() {
        let Entry::Event(event) = entry else { continue };
        let kind =
            trace.sources()[origin.source].schema.get(event.id, event.payload.len()).unwrap();
        let fields = kind.fields.iter().map(|field| {
            let text = match field.read(event.payload, false).unwrap() {
                Value::Text(text) => str::from_utf8(text).unwrap().into(),
                Value::Bool(on) => on.to_string(),
                number => number.integer().unwrap().to_string(),
            };
            (field.name.clone(), text)
        });
        all.push(fields.chain([("event".into(), kind.name.clone())]).collect());
    }
    all
}

/// What analyses are told of each thread, by its id: `name(`, `)`, a marker, or `device`.
pub fn timelines(trace: &Trace) -> BTreeMap<u32, String> {
    let (mut writers, mut timelines) = (BTreeMap::new(), BTreeMap::<u32, String>::new());
    trace.activities(|origin, _, activity| {
        let word = match activity {
            Activity::Writer(task) => {
                writers.insert(origin.lane, task.id());
                return;
            }
            Activity::SpanBegin(name) => format!("{name}("),
            Activity::SpanEnd => ")".into(),
            Activity::Marker(name) => format!("<{name}>"),
            Activity::Device(_) => "<device>".into(),
            Activity::GapBegin => "<gap>".into(),
            _ => return,
        };
        timelines.entry(writers[&origin.lane]).or_default().push_str(&word);
    });
    timelines
}

/// The same for this thread.
pub fn timeline(trace: &Trace) -> String {
    timelines(trace).remove(&tid()).unwrap_or_default()
}

/// The kernel's id for this thread, which is what KVM's events carry.
pub fn tid() -> u32 {
    let path = std::fs::read_link("/proc/thread-self").unwrap();
    path.file_name().unwrap().to_str().unwrap().parse().unwrap()
}
