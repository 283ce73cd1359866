use hvtrace_model::{EventType, Field, Kind, Location};

use super::buffer::Buffer;
use super::plan::Plan;
use super::values::Syntax;

fn line(event: &EventType, payload: &[u8], syntax: Syntax) -> String {
    let mut out = Buffer::default();
    Plan::new(event, payload, &Default::default(), (syntax, false)).write(&mut out, payload);
    String::from_utf8(out.as_bytes().to_vec()).unwrap()
}

fn json(event: &EventType, payload: &[u8]) -> serde_json::Value {
    serde_json::from_str(&format!("{{\"name\":{}", line(event, payload, Syntax::Json))).unwrap()
}

#[test]
fn precompiled_loads_agree_with_the_model_at_every_place() {
    let bytes: Vec<u8> = (0..13u8).map(|n| n.wrapping_mul(0x9d) ^ 0xa5).collect();
    for (offset, size) in (0..13).flat_map(|offset| (0..10).map(move |size| (offset, size))) {
        let bits = |(shift, width)| Location::Bits { offset, size, shift, width };
        let places = [(0, 1), (3, 7), (9, 60), (0, 64), (0, 0), (200, 200)].map(bits);
        for location in places.into_iter().chain([Location::Fixed { offset, size: size.into() }]) {
            let of = |kind| EventType::new(1, "e", "g", vec![Field::new("n", location, kind)]);
            let (event, signed) = (of(Kind::Hex), of(Kind::Signed));
            for payload in [&bytes[..2], &bytes[..6], &bytes] {
                let expected = event.fields[0].integer(payload, false);
                assert_eq!(json(&event, payload)["fields"]["n"].as_u64(), expected, "{location:?}");
                let expected = signed.fields[0].integer(payload, false).map(|n| n as i64);
                assert_eq!(json(&signed, payload)["fields"]["n"].as_i64(), expected);
            }
        }
    }
}

#[test]
fn nothing_in_a_payload_is_hidden() {
    let state = Field::at("state", 0, 4, Kind::labelled([(1, "on hold")]));
    let event = EventType::new(1, "e", "g", vec![state, Field::at("pc", 4, 8, Kind::Hex)]);
    let words = |words: &[u32]| words.iter().flat_map(|w| w.to_le_bytes()).collect::<Vec<_>>();
    let text = |event, payload: &[u32]| line(event, &words(payload), Syntax::Text)[21..].to_owned();
    assert_eq!(text(&event, &[1, 2, 0, 3]), "state=\"on hold\" pc=0x2 extra=[0x3]\n");
    assert_eq!(text(&event, &[7, 2]), "state=7 extra=[0x2]\n");
    assert_eq!(json(&event, &words(&[7, 2]))["extra"], serde_json::json!([2]));
    assert_eq!(text(&EventType::unknown(9), &[10, 11]), "words=[0xa,0xb]\n");
}

#[test]
fn hostile_text_stays_on_its_line() {
    let text = Field::new("a\"\x1b", Location::Counted { start: 0, index: 0 }, Kind::Text);
    let event = EventType::new(1, "e\n", "g", vec![text]);
    let payload = b"\x08\0\0\0\x1b\n\"\\\xff\xe2\x80\xae";
    let shown = line(&event, payload, Syntax::Text);
    assert_eq!(&shown[21..], concat!(r#""a\"\u{1b}"="\u{1b}\n\"\\\xff\u{202e}""#, "\n"));
    assert_eq!(json(&event, payload)["fields"]["a\"\x1b"], "\x1b\n\"\\\u{fffd}\u{202e}");
    assert!(json(&event, b"\xff\0\0\0")["fields"]["a\"\x1b"].is_null());
}
