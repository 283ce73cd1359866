//! Schemas that are supplied as text.

use hvtrace::schema::{Summary, check, lines};
use proptest::prelude::*;

use crate::support::seeded;

#[test]
fn order_spacing_and_line_ends_do_not_matter() {
    let events = "# A comment.\r\n\r\n  event\t0x10  e  g \r\nfield a enum E\r\nfield s str 1";
    let summary = check(&[events, "group 3 g", "enum E u64\ngroup 3 g\n"]);
    assert_eq!(summary, Ok(Summary { id_limit: 17, max_payload_bytes: 16 }));
}

#[test]
fn each_fault_is_named_with_its_line() {
    for (text, line, cause) in [
        ("grup 1 h", 1, "a line must start with"),
        ("\ngroup 64 h", 2, "0 to 63"),
        ("group 1", 1, "ends too soon"),
        ("group 1 h i", 1, "too many words"),
        ("group 0 h", 1, "another group has this bit"),
        ("group 1 g", 1, "another group has this name"),
        ("event 0 e g", 1, "1 to 4095"),
        ("event 4096 e g", 1, "1 to 4095"),
        ("event 1 again g", 1, "another event has this id"),
        ("event 2 e h", 1, "group is not declared"),
        ("field a u8", 1, "must follow its event"),
        ("value 1 one", 1, "must follow its enum"),
        ("enum E i8", 1, "u8, u16"),
        ("enum E u8\nvalue 256 v", 2, "does not fit"),
        ("enum E u8\nenum E u16", 1, "another enum"),
        ("enum E u8\nvalue 1 a\nenum E u8\nvalue 2 b", 1, "another enum"),
        ("event 2 e g\nfield a u24", 2, "unknown type"),
        ("event 2 e g\nfield a enum E", 2, "enum is not declared"),
        ("event 2 e g\nfield a str 4294967296", 2, "bound"),
        ("event 2 e g\nfield a str 100000\nfield b bytes 100000", 3, "do not fit"),
        ("event 2 e g\nmeans nothing", 2, "expected name("),
    ] {
        let error = check(&["group 0 g\nevent 1 first g", text]).unwrap_err();
        assert!((error.part, error.line) == (2, line) && error.cause.contains(cause), "{error}");
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn any_text_is_accepted_or_refused(
        text in "((group|enum|value|event|field|means|é)( (g|1|0x|-1|u8|hex64|é8|str|enum|9{25}|a\\(\\))){0,4}\n){0,4}"
    ) {
        prop_assert!(check(&[&text]).is_err() || lines(&text).all(|line| line.is_ok()));
    }
}
