//! What all commands share: help, errors, exit statuses.

use crate::support::hvtrace;

#[test]
fn help_lists_commands_and_examples() {
    let help = hvtrace(["--help"]).text();
    assert!(help.contains("\n  info ") && help.contains("Examples:"), "{help}");
    assert!(hvtrace(["info", "-h"]).text().starts_with("Say what a trace holds"));
}

#[test]
fn a_missing_file_is_named() {
    assert!(hvtrace(["info", "no-such-file"]).error().contains("no-such-file"));
}
