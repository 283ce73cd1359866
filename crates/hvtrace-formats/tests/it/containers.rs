//! Traces in archives and pages, and files that are sent in place of a trace.

use std::io::{Cursor, Write};

use hvtrace_formats::testing::mutate;
use hvtrace_formats::{Error, Foreign, Input, OpenOptions, Refusal, open, open_input};
use hvtrace_model::Trace;

use crate::input::{gzip, xz};
use crate::pasted::{case, event_count};

const TEXT: &[u8] = b"# tracer: nop\n a-1 [000] 1.0: e: x\n a-1 [000] 2.0: e: x\n";
const NOTES: &[u8] = b"The VM was slow on Tuesday.\n";

type Files<'a> = &'a [(&'a str, &'a [u8])];

fn zip(files: Files<'_>) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default();
    archive.add_directory("folder", options).unwrap();
    for (name, content) in files {
        archive.start_file(*name, options).unwrap();
        archive.write_all(content).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn tar(files: Files<'_>) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, name, *content).unwrap();
    }
    archive.into_inner().unwrap()
}

fn tar_xz(files: Files<'_>) -> Vec<u8> {
    xz(&tar(files))
}

fn read(bytes: &[u8]) -> Result<Trace, Error> {
    open_input(&Input::from_reader("sent", bytes)?, &OpenOptions::default())
}

#[track_caller]
fn refusal(opened: Result<Trace, Error>) -> Refusal {
    match opened {
        Err(Error::Invalid { cause, .. }) => cause,
        other => panic!("{:?}", other.map(|trace| trace.format)),
    }
}

#[test]
fn the_one_trace_in_an_archive_is_read() {
    let long_name = "folder/".repeat(30) + "trace.txt.gz";
    let broken = &gzip(NOTES)[..20];
    for pack in [zip, tar, tar_xz] {
        let files = [("notes", NOTES), (&long_name, &gzip(TEXT)), ("._a", TEXT), ("b.gz", broken)];
        let trace = read(&pack(&files)).unwrap();
        assert_eq!((event_count(&trace), trace.diagnostics.all()), (2, vec![]));
    }
}

#[test]
fn an_archive_with_several_traces_or_none_names_what_it_has() {
    for pack in [zip, tar] {
        let several = pack(&[("a.txt", TEXT), ("notes", NOTES), ("b.txt", TEXT)]);
        let traces = vec!["a.txt".into(), "b.txt".into()];
        assert_eq!(refusal(read(&several)), Refusal::SeveralTraces { traces });
        let members = vec!["a".into(), "b".into()];
        let none = pack(&[("a", NOTES), ("b", NOTES)]);
        assert_eq!(refusal(read(&none)), Refusal::NoTraceInside { members });
    }
}

#[test]
fn a_cut_archive_gives_what_it_has_or_says_that_it_is_cut() {
    let first_event_end = 512 + TEXT.len() - " a-1 [000] 2.0: e: x\n".len();
    let trace = read(&tar(&[("a", TEXT)])[..first_event_end]).unwrap();
    assert_eq!((event_count(&trace), trace.diagnostics.is_truncated()), (1, true));
    let cause = refusal(read(&zip(&[("a", TEXT)])[..100]));
    assert!(cause.to_string().contains("cut or damaged"), "{cause}");
}

#[test]
fn no_changed_archive_makes_it_panic() {
    for pack in [zip, tar, tar_xz] {
        let archive = pack(&[("notes", NOTES), ("a", TEXT)]);
        let opened = (0..300).filter(|&seed| read(&mutate(&archive, seed)).is_ok()).count();
        assert!(opened < 300, "no mutant was refused");
    }
}

#[test]
fn the_trace_in_a_page_of_systrace_is_read() {
    let trace = open(case("systrace.html.zst"), &OpenOptions::default()).unwrap();
    assert_eq!((event_count(&trace), trace.diagnostics.all()), (5, vec![]));
}

#[test]
fn a_printout_names_its_tool() {
    for (name, tool) in [
        ("traceprinter.txt", Foreign::Traceprinter),
        ("xentrace-format.txt", Foreign::XentraceFormat),
        ("../../xen/noisy-neighbour.xenalyze.txt", Foreign::Xenalyze),
    ] {
        assert_eq!(refusal(open(case(name), &OpenOptions::default())), Refusal::Foreign(tool));
    }
}

#[test]
fn very_regular_files_are_within_the_budget() {
    assert_eq!(Input::open(case("polling.log.zst")).unwrap().len(), 36_000_000);
    // Without the C library, an unoptimised build takes minutes over 4 GiB.
    #[cfg(feature = "zstd")]
    {
        let dump = open(case("mostly-zero-ram.zst"), &OpenOptions::default()).unwrap();
        assert!(event_count(&dump) > 0);
    }
}
