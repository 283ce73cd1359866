//! Writing xentrace's formats. The step `xen-formats` gives the results to real xenalyze.

use hvtrace_formats::xen;
use hvtrace_model::Trace;

use super::builder::*;
use super::sample;

fn written(trace: &Trace) -> Vec<u8> {
    let mut bytes = Vec::new();
    xen::write(trace, &mut bytes, |_, _| true).unwrap();
    bytes
}

fn written_fixed(trace: &Trace) -> Vec<u8> {
    let mut bytes = Vec::new();
    xen::write_fixed(trace, &mut bytes, |_, _| true).unwrap();
    bytes
}

#[test]
fn the_sample_keeps_every_event() {
    let trace = sample::trace();
    let mut expected = events(&trace);
    assert!(events(&read(written(&trace))) == expected);
    expected.iter_mut().for_each(|event| event.3.resize(20, 0));
    assert!(events(&read(written_fixed(&trace))) == expected);
    assert!(diagnostics(&trace).contains(&"words_dropped"));
}

#[test]
fn bytes_are_as_xentrace_and_its_man_page_have_them() {
    let own = records().timed(T0, WAKE, &[3, 1]).untimed(0x82013, &[1]).timed(
        T0 + 9,
        0x1f001,
        &[4, 3, 0, 0],
    );
    let file = records().window(5, own).0;
    let trace = read(file.clone());
    assert_eq!(written(&trace), file);
    let fixed = written_fixed(&trace);
    assert_eq!(
        fixed[..36],
        records().words(&[5, T0 as u32, (T0 >> 32) as u32, WAKE, 3, 1, 0, 0, 0]).0
    );
    assert_eq!(written(&read(fixed)), file);
    assert_eq!(diagnostics(&trace), [""; 0]);
}

#[test]
fn what_cannot_be_written_is_told() {
    let damaged = records().window(0, wakes(T0, 2).words(&[0])).window(0, wakes(T0 + 50, 2));
    let trace = read(damaged.0);
    assert_eq!(events(&read(written(&trace))).len(), 4);
    assert!(diagnostics(&trace).contains(&"gaps_dropped"));
    assert!(xen::write(&Trace::new("other"), &mut Vec::new(), |_, _| true).is_err());
}
