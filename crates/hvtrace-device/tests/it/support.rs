use std::fmt::Write;
use std::path::PathBuf;

use hvtrace_device::{Options, Report, Session, Tracer};
use hvtrace_engine::InTimeOrder;
use hvtrace_formats::{OpenOptions, open};
use hvtrace_model::{DeviceAction, Entry, Trace, Transfer, Value};
use tempfile::TempDir;

/// A folder for a trace, with options that put the pool there too.
pub struct Bench {
    pub folder: TempDir,
    pub options: Options,
}

impl Bench {
    pub fn new() -> Self {
        let (folder, mut options) = (tempfile::tempdir().unwrap(), Options::new("vmm"));
        options.directory = folder.path().into();
        // So that a busy machine loses nothing.
        options.patience = std::time::Duration::from_secs(60);
        Self { folder, options }
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("vmm.hvt")
    }

    pub fn start(&self) -> Session {
        Session::to_file(self.path(), &self.options).unwrap()
    }

    pub fn open(&self) -> Trace {
        open(self.path(), &OpenOptions::default()).unwrap()
    }

    /// The trace of `log`, which must be sound.
    pub fn record(&self, log: impl FnOnce(Tracer)) -> Trace {
        let session = self.start();
        log(session.tracer());
        let Report { lost, warnings, .. } = session.finish().unwrap();
        assert_eq!((lost, warnings), (0, vec![]));
        let trace = self.open();
        assert!(trace.diagnostics.all().is_empty(), "{:?}", trace.diagnostics.all());
        trace
    }
}

/// Each record as a line. A duration that is not 0 is `timed`.
pub fn records(trace: &Trace) -> Vec<String> {
    let (mut lines, mut entries) = (Vec::new(), trace.entries());
    while let Some((origin, entry)) = entries.next() {
        let Entry::Event(event) = entry else { continue };
        let kind =
            trace.sources()[origin.source].schema.get(event.id, event.payload.len()).unwrap();
        let mut line = kind.name.clone();
        for field in &kind.fields {
            let value = match field.read(event.payload, false).unwrap() {
                Value::Unsigned(1..) if field.name == "duration" => "timed".into(),
                Value::Unsigned(number) => number.to_string(),
                Value::Signed(number) => number.to_string(),
                Value::Hex(number) => format!("{number:#x}"),
                Value::Bool(on) => on.to_string(),
                Value::Enum(_, label) => label.unwrap().into(),
                Value::Text(bytes) | Value::Bytes(bytes) => bytes.escape_ascii().to_string(),
                other => panic!("{other:?}"),
            };
            write!(line, " {}={value}", field.name).unwrap();
        }
        lines.push(line);
    }
    lines
}

/// The records between a device's registration and its end.
pub fn inner_records(trace: &Trace) -> Vec<String> {
    let mut lines = records(trace);
    lines.retain(|line| !line.starts_with("device_") && !line.starts_with("region_"));
    lines
}

/// A transfer of guest memory, as the reader joins it.
pub struct Moved {
    pub context: String,
    pub device: String,
    pub address: u64,
    pub length: u64,
    pub transfer: Transfer,
}

pub fn each_transfer(trace: &Trace, mut each: impl FnMut(Moved)) {
    trace.device_operations(|devices, operation| {
        if let (DeviceAction::Dma { address, length, .. }, Some(transfer)) =
            (operation.action, operation.transfer)
        {
            let context = trace.sources()[operation.origin.source].name.clone();
            let device = devices.name(operation.device).into();
            each(Moved { context, device, address, length, transfer });
        }
    });
}

/// Bytes in which no piece equals another, at any offset.
pub fn noise(bytes: usize) -> Vec<u8> {
    let (mut all, mut state) = (vec![0; bytes.next_multiple_of(8)], 0x9e37_79b9_7f4a_7c15u64);
    for word in all.as_chunks_mut().0 {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        *word = state.to_le_bytes();
    }
    all.truncate(bytes);
    all
}
