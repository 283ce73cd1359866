//! Reads any bytes as the format that `HVTRACE_FUZZ_FORMAT` names, and summarises them.

#![no_main]

use std::sync::LazyLock;

use hvtrace_analysis::devices::{self, RegisterNames};
use hvtrace_analysis::summary::summarise;
use hvtrace_analysis::threads::{By, profile_threads};
use hvtrace_formats::{FORMATS, qnx, testing};

static FORMAT: LazyLock<String> = LazyLock::new(|| {
    let name = std::env::var("HVTRACE_FUZZ_FORMAT").unwrap_or("hvt".into());
    // Any other name would refuse every input, and so find nothing.
    assert!(
        name == "svd" || FORMATS.iter().any(|format| format.name == name),
        "no format {name:?}"
    );
    name
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if *FORMAT == "svd" {
        _ = RegisterNames::default().add_svd(&String::from_utf8_lossy(bytes));
        return;
    }
    let mut bytes = bytes.to_vec();
    if *FORMAT == "hvt" {
        testing::reseal_hvt(&mut bytes);
    }
    if let Some(trace) = testing::exercise(&FORMAT, &bytes) {
        summarise(&trace, &Default::default());
        if *FORMAT == "kev" {
            profile_threads(&trace, &Default::default(), By::Thread);
            qnx::Listing::default().write(&trace, std::io::sink()).unwrap();
        }
        devices::analyse(&trace, &Default::default(), &Default::default());
    }
});
