//! Files that are cut, overwritten or padded.

use hvtrace_formats::{Input, OpenOptions, open_input};
use hvtrace_model::{Mark, Trace};

use super::builder::{Kev, READY, words};
use super::{marks, open, times};

/// Events at 1000, 2000, … 100,000 in one buffer, and the offset of the first.
fn hundred(release: u32) -> (Vec<u8>, usize) {
    let mut kev = Kev::new(release, 1);
    (1..=100).for_each(|n| _ = kev.event(0, 1000 * n, READY, &words([77, 1])));
    (kev.finish(), kev.header().len() + 32)
}

fn kinds(trace: &Trace) -> Vec<&'static str> {
    trace.diagnostics.all().iter().map(|found| found.kind).collect()
}

#[test]
fn a_cut_file_gives_its_whole_slots() {
    let (bytes, first) = hundred(6);
    for (end, events) in [(first + 16 * 99 + 5, 99), (first + 16 * 50, 50)] {
        let trace = open(&bytes[..end]);
        assert_eq!((times(&trace, 0).len(), kinds(&trace)), (events, vec!["truncated"]));
    }
    let trace = open(&bytes[..first - 40]);
    assert!(trace.tracks().is_empty() && trace.diagnostics.is_truncated());

    let error = open_input(&Input::from_bytes("cut", &bytes[..90]), &OpenOptions::default());
    assert!(error.err().unwrap().to_string().starts_with("cut: no TRACE_HEADER_END"));
}

#[test]
fn reading_resumes_after_overwritten_or_dropped_bytes() {
    for release in [6, 8] {
        for filler in [&[0xee; 48][..], &[0; 48], &[0xee; 7], &[0xee; 9001]] {
            let (mut bytes, first) = hundred(release);
            let at = first + 16 * 10;
            bytes.splice(at..at + 48, filler.iter().copied());
            let trace = open(&bytes);
            let expected: Vec<_> = (1..=10).chain(14..=100).map(|n| 1000 * n).collect();
            assert_eq!(times(&trace, 0), expected);
            assert_eq!(marks(&trace, 0), [(10_000, Mark::Losing), (14_000, Mark::Lost(None))]);
            assert_eq!(kinds(&trace), ["bad_record"]);
            assert!(trace.diagnostics.all()[0].message.contains(&format!("offset {at}")));
        }
    }
}

#[test]
fn zeros_at_the_end_are_padding() {
    let (mut bytes, _) = hundred(8);
    bytes.resize(40_000, 0);
    let trace = open(&bytes);
    assert_eq!((times(&trace, 0).len(), kinds(&trace)), (100, vec![]));
}

#[test]
fn a_wrong_length_of_the_system_page_loses_nothing() {
    let (mut bytes, _) = hundred(6);
    let at = bytes.windows(7).position(|text| text == b"LEN::37").unwrap();
    bytes[at + 5] = b'x';
    let trace = open(&bytes);
    assert_eq!((times(&trace, 0).len(), kinds(&trace)), (100, vec!["bad_record"]));
}
