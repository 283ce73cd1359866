//! Runs every command of `docs/start/investigation.md`. `HVTRACE_OVERWRITE=1` writes their output there.

use std::fs;
use std::path::Path;

use crate::support::hvtrace;

/// The session that the commands in `block` give today.
fn replay(root: &Path, block: &str) -> String {
    let (mut session, mut status) = (String::new(), 0);
    for command in block.lines().filter_map(|line| line.strip_prefix("$ ")) {
        let output = match command.split(' ').collect::<Vec<_>>()[..] {
            ["cat", file] => fs::read_to_string(root.join(file)).unwrap(),
            ["echo", "$?"] => format!("{status}\n"),
            ["hvtrace", ref arguments @ ..] => {
                let outcome = hvtrace(arguments);
                status = outcome.status;
                outcome.stdout + &outcome.stderr
            }
            _ => panic!("cannot run `{command}`"),
        };
        session += &format!("$ {command}\n{output}");
    }
    session
}

#[test]
fn the_guide_shows_what_its_commands_print() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let path = root.join("docs/start/investigation.md");
    let guide = fs::read_to_string(&path).unwrap();
    let mut parts: Vec<String> = guide.split("```").map(String::from).collect();
    let mut sessions = 0;
    for part in parts.iter_mut().filter(|part| part.starts_with("console\n")) {
        let today = format!("console\n{}", replay(&root, part));
        assert!(
            *part == today || std::env::var_os("HVTRACE_OVERWRITE").is_some(),
            "the guide has\n{part}\nbut today it is\n{today}\nHVTRACE_OVERWRITE=1 renews it; then check its prose"
        );
        (*part, sessions) = (today, sessions + 1);
    }
    assert!(sessions >= 5);
    if parts.join("```") != guide {
        fs::write(path, parts.join("```")).unwrap();
    }
}
