//! The header against Rust's layouts. `cargo xtask test c-api` runs the C programs in `tests/c`.

use std::io::Write;
use std::mem::offset_of;
use std::process::{Command, Stdio};

use hvtrace::{Switches, TaskRule, Writer};
use hvtrace_c::{Clock, Config, ErrorText, Pages, Pool, Provider};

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
    let writer = (0..).zip(["chunk_", "commit_", "epoch_", "gate_"]);
    let conditions = [
        same!("hvtrace_clock" = Clock { now name hz }),
        same!("hvtrace_error" = ErrorText { message }),
        same!("hvtrace_pages" = Pages { cursors mailbox end }),
        same!("hvtrace_provider" = Provider {}),
        same!("hvtrace_switches" = Switches {}),
        same!("hvtrace_config" = Config {
            name schema clock groups_off rings chunks chunk_bytes policy page_bytes mailbox keep
            ignore_environment mode wait_us directory describe reserved_
        }),
        same!("hvtrace_task_rule" = TaskRule { pid tid exclude }),
        writer
            .map(|(n, f)| format!("offsetof(struct hvtrace_writer, {f}) == {}", n * word))
            .collect(),
        vec![
            format!("sizeof(struct hvtrace_writer) == {}", Writer::MAX_BYTES),
            format!("sizeof(struct hvtrace_pool) >= {}", size_of::<Pool>()),
            format!(
                "offsetof(struct hvtrace_provider, running_) == {}",
                offset_of!(Provider, running)
            ),
        ],
    ];
    assert!(compiles(&conditions.concat()));
}

#[test]
fn the_kernel_vocabulary_is_the_same_in_c() {
    let (root, program) =
        (env!("CARGO_MANIFEST_DIR"), concat!(env!("CARGO_TARGET_TMPDIR"), "/vocabulary"));
    let mut compiler = Command::new("cc");
    compiler.current_dir(root).args(["-O1", "-Iinclude", "tests/c/vocabulary.c", "-o", program]);
    assert!(compiler.status().expect("cc starts").success());
    let printed = Command::new(program).output().unwrap().stdout;
    assert_eq!(String::from_utf8(printed).unwrap(), hvtrace::kernel::SCHEMA);
}
