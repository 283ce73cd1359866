//! Gives any bytes to the target that `HVTRACE_FUZZ_FORMAT` names. `README.md` lists them.

#![no_main]

mod texts;
mod traces;

use std::sync::LazyLock;

use hvtrace_formats::FORMATS;

type Target = Box<dyn Fn(&[u8]) + Send + Sync>;

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = std::env::var("HVTRACE_FUZZ_FORMAT").unwrap_or("hvt".into());
    match name.as_str() {
        "agent" => Box::new(hvtrace_capture::remote::fuzzing::converse),
        "analyses" => Box::new(traces::analyse),
        "arguments" => Box::new(texts::argument),
        "records" => Box::new(traces::records),
        "settings" => Box::new(texts::settings),
        "svd" => Box::new(texts::svd),
        "viewer" => Box::new(traces::view),
        _ => {
            // Any other name would refuse every input, and so find nothing.
            assert!(FORMATS.iter().any(|format| format.name == name), "no target {name:?}");
            Box::new(move |bytes| traces::read(&name, bytes))
        }
    }
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| TARGET(bytes));
