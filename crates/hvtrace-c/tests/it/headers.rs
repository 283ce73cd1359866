//! The headers against Rust's layouts and ready-made events.

use std::io::Write;
use std::mem::offset_of;
use std::process::{Command, Stdio};

use hvtrace::{PoolReader, Region, Switches};
use hvtrace_c::{Clock, Config, ErrorText, Provider};

use crate::producer::compile;

/// C conditions that hold if the struct has the size and the fields of the Rust type.
macro_rules! same {
    ($c:literal = $rust:ty { $($field:ident)* }) => {
        vec![
            format!("sizeof(struct {}) == {}", $c, size_of::<$rust>()),
            $(format!("offsetof(struct {}, {}) == {}", $c, stringify!($field), offset_of!($rust, $field)),)*
        ]
    };
}

fn compiles(conditions: &[String]) -> bool {
    let include = concat!("-I", env!("CARGO_MANIFEST_DIR"), "/include");
    let mut compiler = Command::new("cc");
    compiler.args([include, "-include", "hvtrace.h", "-fsyntax-only", "-xc", "-"]);
    let mut child = compiler.stdin(Stdio::piped()).spawn().expect("cc starts");
    for condition in conditions {
        writeln!(child.stdin.as_ref().unwrap(), "_Static_assert({condition}, \"{condition}\");")
            .unwrap();
    }
    child.wait().unwrap().success()
}

#[test]
fn the_header_has_the_layouts_of_the_library() {
    let word = size_of::<usize>();
    // The tracer asserts these places of its private fields itself.
    let writer = (0..).zip(["chunk_", "commit_", "epoch_", "gate_", "is_rust_"]);
    let conditions = [
        same!("hvtrace_clock" = Clock { now name hz }),
        same!("hvtrace_error" = ErrorText { message }),
        same!("hvtrace_provider" = Provider {}),
        same!("hvtrace_switches" = Switches {}),
        same!("hvtrace_config" = Config {
            name schema clock groups_off rings chunks chunk_bytes policy page_bytes mailbox keep
            ignore_environment shared_switches mode wait_us directory describe reserved_
        }),
        writer
            .map(|(n, f)| format!("offsetof(struct hvtrace_writer, {f}) == {}", n * word))
            .collect(),
        vec![format!(
            "offsetof(struct hvtrace_provider, running_) == {}",
            offset_of!(Provider, running)
        )],
    ];
    assert!(compiles(&conditions.concat()));
}

#[test]
fn the_ready_made_events_are_the_same_in_c() {
    let pool = Command::new(compile("vocabulary")).output().unwrap().stdout;
    let reader = PoolReader::open(Region::from_bytes(&pool)).unwrap();
    let blocks =
        [hvtrace::kernel::SCHEMA, hvtrace_device::ev::SCHEMA, hvtrace_device::transfers::SCHEMA];
    assert_eq!(reader.schema(&mut [0; 16384]).unwrap(), blocks.concat());
}
