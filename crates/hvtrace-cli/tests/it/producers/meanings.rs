//! Meanings that are checked before a board runs, and corrected after it has.

use serde_json::{Value, json};

use super::{Board, ENTER, LEAVE, SCHEMA};

const SLEEP: u16 = 5;
const WAKE: u16 = 6;

/// VM 1 runs for 1 ms of every 10, and sleeps with `meaning`.
fn sleeper(meaning: &str) -> Board {
    let schema = format!(
        "{SCHEMA}event 5 sleep sched\nfield cpu u32\nmeans {meaning}\n\
         event 6 wake sched\nfield vm u32\nmeans wake(vm = vm)\n\
         declare vm(id = 65535, kind = idle)\n"
    );
    let board = Board::new(1, &schema, |_| {});
    for start in (1000..=101_000).step_by(10_000) {
        board.log(0, start, WAKE, 1);
        board.log(0, start, ENTER, 1);
        board.log(0, start + 1000, LEAVE, 0x8400_0001);
        board.log(0, start + 1000, SLEEP, 0);
    }
    board
}

const RIGHT: &str = "switch(vm = 65535, vcpu = cpu, from_state = blocked)";
const WRONG: &str = "switch(vm = 65535, vcpu = core, from_state = blocked)";

fn first_vcpu(board: &Board, flags: &str) -> Value {
    let outcome = board.run(&format!("summary --json {flags}"));
    assert_eq!(outcome.stderr, "");
    outcome.json()["vcpus"][0].take()
}

#[test]
fn a_switch_gives_the_old_task_its_state_without_naming_it() {
    let vcpu = first_vcpu(&sleeper(RIGHT), "memory");
    assert_eq!([&vcpu["running"], &vcpu["blocked"]], [11_000, 90_000]);
}

#[test]
fn a_code_from_a_hex_field_is_shown_in_hex() {
    let vcpu = first_vcpu(&sleeper(RIGHT), "memory");
    assert_eq!(vcpu["exits"][0]["reason"], "exit 0x84000001");
}

#[test]
fn meanings_are_corrected_when_a_pool_or_its_recording_is_read() {
    let board = sleeper(WRONG);
    assert!(board.run("summary memory").stderr.contains("has no field `core`"));
    let lines = format!(
        "\u{feff}# As Notepad saves it\r\n\r\nsleep : {RIGHT}  # was `core`\r\n\
         leave.why: suspend = 0x84000001, off = 2\r\nvm(id = 1, name = \"rt: #1\");"
    );
    board.write("fix", lines);
    board.run("convert memory -o old.hvt").text();
    board.run("convert memory --meanings fix -o new.hvt").text();
    for flags in ["memory --meanings fix", "old.hvt --meanings fix", "new.hvt"] {
        let vcpu = first_vcpu(&board, flags);
        let found = json!([vcpu["blocked"], vcpu["exits"][0]["reason"]]);
        assert_eq!(found, json!([90_000, "suspend"]), "{flags}");
        assert!(board.run(&format!("summary {flags}")).text().contains("rt: #1"));
    }
}

#[test]
fn a_bad_correction_is_named_by_its_line() {
    let board = sleeper(RIGHT);
    for (line, cause) in [
        ("sleep switch", "write `EVENT: MEANING`"),
        ("sleep: nap()", "no activity called `nap`"),
        ("leave.what: a = 1", "no field `what`"),
        ("leave.why: a = b", "`a` needs a number"),
        ("wake(vm = 1)", "stand without an event"),
    ] {
        board.write("fix", format!("\n{line}\n"));
        let message = board.run("summary memory --meanings fix").error();
        assert!(message.contains("line 2") && message.contains(cause), "{message}");
    }
    board.write("fix", "slep: marker()");
    assert!(
        board.run("summary memory --meanings fix").stderr.contains("`slep`, which is no event")
    );
}

#[test]
fn the_meanings_in_an_image_from_c_or_rust_are_checked() {
    let board = Board::new(1, SCHEMA, |_| {});
    let template = format!(
        "\u{2}hvtrace schema\n\u{4}group \u{1} g\n\u{3}event \u{1} sleep g\nfield cpu u32\nmeans {WRONG}\n\0"
    );
    let numbers = [8u64, 3, 0, 17].map(u64::to_le_bytes);
    let from_c = [template.as_bytes(), numbers.as_flattened()].concat();
    let text = format!("group 3 g\nevent 17 sleep g\nfield cpu u32\nmeans {WRONG}\n");
    board.write("fix", format!("sleep: {RIGHT}"));
    for block in [&from_c, text.as_bytes()] {
        board.write(
            "image",
            [b"\x7fELF a group of ", block, b"\xff\0", block, b"more text\n"].concat(),
        );
        let outcome = board.run("schema image");
        assert_eq!((outcome.status, &outcome.stdout), (1, &text));
        assert!(outcome.stderr.contains("in sleep") && outcome.stderr.contains("no field `core`"));
        board.run("schema image --meanings fix").text();
    }
    assert!(board.run("schema fix").error().contains("declares no events"));
}
