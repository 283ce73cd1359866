//! Files, pipes and compressed streams.

use std::io::{Read, Write};

use hvtrace_formats::{Input, OpenOptions, open};

/// A stream that gives one byte a read.
pub struct Trickle<'a>(pub &'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let most = buffer.len().min(1);
        self.0.read(&mut buffer[..most])
    }
}

fn content(input: &Input) -> Vec<u8> {
    let mut bytes = Vec::new();
    assert!(input.read_into(0, input.len() as usize, &mut bytes));
    bytes
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn xz(bytes: &[u8]) -> Vec<u8> {
    let options = lzma_rust2::XzOptions::with_preset(0);
    let mut encoder = lzma_rust2::XzWriter::new(Vec::new(), options).unwrap();
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn bzip2(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn compressed_streams_are_joined_however_the_reads_fall() {
    for compress in [gzip, xz, bzip2] {
        let both = [compress(b"one "), compress(b"two")].concat();
        let input = Input::from_reader("t", Trickle(&both)).unwrap();
        assert_eq!((content(&input), input.diagnostics().all()), (b"one two".to_vec(), vec![]));
    }
}

#[test]
fn a_cut_stream_gives_what_came_before() {
    let zstd = include_bytes!("../../../../samples/xen/noisy-neighbour.xentrace.zst");
    let text: Vec<u8> = (0..60_000u32).flat_map(|n| (n * n).to_le_bytes()).collect();
    for compressed in [&zstd[..60_000], &gzip(&text), &xz(&text), &bzip2(&text)] {
        let longer = Input::from_reader("t", compressed).unwrap();
        let cut = Input::from_reader("t", &compressed[..compressed.len() / 2]).unwrap();
        assert!(!cut.is_empty() && content(&longer).starts_with(&content(&cut)));
        assert!(cut.diagnostics().is_truncated());
    }
}

#[test]
fn a_wrong_checksum_is_damage() {
    let mut compressed = gzip(b"some trace");
    *compressed.iter_mut().nth_back(5).unwrap() ^= 1;
    let input = Input::from_reader("t", compressed.as_slice()).unwrap();
    assert_eq!(input.diagnostics().all()[0].kind, "bad_stream");
}

#[test]
fn a_large_stream_is_read_back_from_its_temporary_file() {
    let stream = b"start".chain(std::io::repeat(0).take(17 << 20)).chain(&b"end"[..]);
    let input = Input::from_reader("t", stream).unwrap();
    assert_eq!(input.array_at(0), Some(*b"start"));
    assert_eq!(input.array_at(input.len() - 3), Some(*b"end"));
    assert_eq!(input.array_at::<4>(input.len() - 3), None);
    assert_eq!(input.array_at::<4>(u64::MAX), None);
}

#[test]
fn a_boot_log_is_found_between_long_runs_of_zeros() {
    let log = &include_bytes!("../../../../samples/boot/two-cpus.bin")[..];
    let zeros = |length| std::io::repeat(0).take(length);
    let dump = zeros((20 << 20) - 8).chain(log).chain(zeros(2 << 20));
    let input = Input::from_reader("t", dump).unwrap();
    assert_eq!(input.array_at(input.len() - 4), Some([0; 4]));
    let trace = hvtrace_formats::open_input(&input, &OpenOptions::default()).unwrap();
    assert_eq!(trace.format, "boot-log");
}

#[test]
fn a_file_that_shrinks_is_reported() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(100_000).unwrap();
    let input = Input::open(file.path()).unwrap();
    file.as_file().set_len(90_000).unwrap();
    assert_eq!(input.read_at(89_990, &mut [0; 100]), 10);
    assert!(input.diagnostics().is_truncated());
}

#[test]
fn what_is_no_trace_is_refused_by_name() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let refusal = |path| open(path, &OpenOptions::default()).err().unwrap().to_string();
    assert!(refusal(file.path()).ends_with("the file is empty"));
    assert!(refusal(file.path().parent().unwrap()).contains("directory"));
}
