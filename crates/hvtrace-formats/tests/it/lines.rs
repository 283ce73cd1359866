//! Text, however it was saved.

use hvtrace_formats::{Input, Lines};

fn numbered(input: &Input) -> Vec<(u64, String)> {
    let (mut lines, mut all) = (Lines::new(input), Vec::new());
    while let Some(line) = lines.next() {
        all.push((line.number, String::from_utf8_lossy(line.text).into_owned()));
    }
    all
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn every_ending_and_encoding_gives_the_same_lines() {
    // Pairs of surrogates at both parities, so that one straddles the end of a read.
    let wide = "\u{1d11e}".repeat(20_000);
    let lines = ["the first line, in plain ASCII for a while", "", &wide, &wide, "läst"];
    let expected: Vec<_> = (1..).zip(lines.map(String::from)).collect();
    for ending in ["\n", "\r\n", "\r\r\n", "\r"] {
        let plain = lines.join(ending);
        let marked = format!("\u{feff}{plain}{ending}");
        let encodings = [
            utf16(&marked, u16::to_le_bytes),
            utf16(&marked, u16::to_be_bytes),
            marked.into(),
            plain.into(),
        ];
        for (index, bytes) in encodings.into_iter().enumerate() {
            assert!(numbered(&Input::from_bytes("t", bytes)) == expected, "{ending:?} {index}");
        }
    }
}

#[test]
fn escape_sequences_go_and_tabs_stay() {
    let input = Input::from_bytes("t", "\t\x1b[01;31ma\x1b[0m\u{a0}b");
    assert_eq!(numbered(&input), [(1, "\ta b".into())]);
}

#[test]
fn a_very_long_line_is_skipped_and_named() {
    let long = "x".repeat(3 << 20);
    let input = Input::from_bytes("t", format!("a\n{long}\nb\n{long}"));
    assert_eq!(numbered(&input), [(1, "a".into()), (3, "b".into())]);
    let told = &input.diagnostics().all()[0];
    assert_eq!((told.count, &told.message[..14]), (2, "line 2 is over"));
}

#[test]
fn stray_bytes_spoil_only_themselves() {
    assert_eq!(numbered(&Input::from_bytes("t", "")), []);
    assert_eq!(numbered(&Input::from_bytes("t", *b"\xe9\0\nb"))[1], (2, "b".into()));
    let half_a_pair = *b"\xff\xfe\x00\xd8\n\0b\0c";
    assert_eq!(
        numbered(&Input::from_bytes("t", half_a_pair)),
        [(1, "\u{fffd}".into()), (2, "b\u{fffd}".into())]
    );
}
