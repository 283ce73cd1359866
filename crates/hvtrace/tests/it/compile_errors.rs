//! A mistake in `events!` or `trace!` gives the same errors with logging on and compiled out.
//!
//! Each file in `tests/ui` has a line `//~ TEXT` for each error that it must give.

use std::fs;
use std::path::Path;
use std::process::Command;

/// The errors from checking a crate. Calling `rustc` itself saves a Cargo build for each mode.
fn errors(source: &Path, out: &Path, flags: &[&str]) -> Vec<String> {
    let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.args(["--edition=2024", "--crate-type=lib", "--emit=metadata", "--error-format=short"]);
    let output =
        rustc.args(flags).arg("--out-dir").arg(out).arg("-L").arg(out).arg(source).output();
    let text = String::from_utf8(output.unwrap().stderr).unwrap();
    text.lines().filter(|line| line.contains("error")).map(String::from).collect()
}

#[test]
fn mistakes_do_not_compile() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let modes = ["--cfg=feature=\"on\"", "--cfg=feature=\"off\""].map(|mode| {
        let out = tempfile::tempdir().unwrap();
        let flags = ["--crate-name=hvtrace", mode];
        assert_eq!(errors(&root.join("src/lib.rs"), out.path(), &flags), [""; 0]);
        out
    });
    let cases: Vec<_> = fs::read_dir(root.join("tests/ui")).unwrap().collect();
    assert!(!cases.is_empty());
    for case in cases {
        let case = case.unwrap().path();
        let [on, off] =
            modes.each_ref().map(|out| errors(&case, out.path(), &["--extern=hvtrace"]));
        assert_eq!(on, off, "{}", case.display());
        let source = fs::read_to_string(&case).unwrap();
        for (_, expected) in source.lines().filter_map(|line| line.split_once("//~ ")) {
            assert!(on.iter().any(|error| error.contains(expected)), "{expected}: {on:#?}");
        }
    }
}
