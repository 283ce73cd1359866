//! Cut and damaged files.

use hvtrace_engine::InTimeOrder;
use hvtrace_formats::{Input, OpenOptions, open_input};

use super::builder::*;

/// Three windows of 212 bytes: a header of 12, then ten records of 20.
fn file() -> Vec<u8> {
    records().window(0, wakes(T0, 10)).window(1, wakes(T0, 10)).window(0, wakes(T0 + 100, 10)).0
}

/// The events and gaps that are left of [`file`] after `damage`, and what is said about it.
fn after(damage: impl FnOnce(&mut Vec<u8>)) -> (u64, u64, Vec<&'static str>) {
    let mut bytes = file();
    damage(&mut bytes);
    let trace = read(bytes);
    let totals = trace.activities(|_, _, _| {});
    assert!(totals.first() >= Some(T0) && totals.last() < Some(T0 + 200), "{totals:?}");
    (totals.events(), totals.sum(|tally| tally.gaps), diagnostics(&trace))
}

#[test]
fn a_file_cut_at_any_byte_gives_every_whole_record() {
    let whole = file();
    for length in (12..whole.len()).filter(|length| length % 212 < 40 || length % 212 > 200) {
        let trace = read(&whole[..length]);
        let expected = length / 212 * 10 + (length % 212).saturating_sub(12) / 20;
        assert_eq!(events(&trace).len(), expected, "cut at {length}");
        let told: &[&str] = if length % 212 == 0 { &[] } else { &["truncated"] };
        assert_eq!(diagnostics(&trace), told, "cut at {length}");
    }
}

#[test]
fn overwritten_records_become_a_gap_and_the_window_goes_on() {
    for junk in [0x00, 0xff, 0x5a] {
        assert_eq!(
            after(|bytes| bytes[72..112].fill(junk)),
            (28, 1, vec!["bad_record"]),
            "{junk:#x}"
        );
    }
}

#[test]
fn a_flipped_bit_in_a_time_does_not_stretch_the_trace() {
    for bit in 29..64 {
        assert_eq!(
            after(|bytes| bytes[76 + bit / 8] ^= 1 << (bit % 8)),
            (29, 1, vec!["bad_record"]),
            "{bit}"
        );
    }
}

#[test]
fn a_bad_header_costs_one_window() {
    assert_eq!(after(|bytes| bytes[212] = 0x77), (20, 0, vec!["bad_window"]));
    assert_eq!(after(|bytes| bytes[219] = 0x77), (20, 0, vec!["bad_window"]));
    assert_eq!(after(|bytes| bytes[0] = 0x77), (20, 0, vec!["bad_window"]));
    assert_eq!(after(|bytes| _ = bytes.drain(..101)), (20, 0, vec!["bad_window"]));
}

#[test]
fn a_window_that_claims_too_much_costs_nothing() {
    assert_eq!(after(|bytes| bytes[223] = 0xff), (30, 0, vec!["bad_window_size"]));
}

#[test]
fn missing_bytes_cost_only_their_records() {
    assert_eq!(
        after(|bytes| _ = bytes.drain(72..79)),
        (29, 1, vec!["bad_record", "bad_window_size"])
    );
}

#[test]
fn no_changed_byte_goes_wrong_in_another_window() {
    let options = OpenOptions { format: Some("xentrace".into()), ..OpenOptions::default() };
    for at in (212..300).chain(404..424) {
        let mut bytes = file();
        bytes[at] = !bytes[at];
        let trace = open_input(&Input::from_bytes("test", bytes), &options).unwrap();
        assert_eq!(events(&trace).iter().filter(|event| event.0 == 0).count(), 20, "byte {at}");
    }
}
