//! `perf.data` that is cut, unfinished or damaged, and the samples of `perf script`.

use hvtrace_engine::InTimeOrder;
use hvtrace_formats::testing::{assert_survives_hvt, assert_survives_mutation};
use hvtrace_formats::{Error, Input, OpenOptions, Refusal, open_input};
use hvtrace_model::{Activity, Trace};

use crate::pasted::event_count;

const FILES: [&str; 4] = ["pipe.data.zst", "compressed.data", "guests.data.zst", "sched.data.zst"];

fn sample(name: &str) -> Vec<u8> {
    let path = format!("{}/../../samples/perf/{name}", env!("CARGO_MANIFEST_DIR"));
    Input::open(path).unwrap().bytes(16).unwrap()
}

fn read(bytes: &[u8]) -> Result<Trace, Error> {
    open_input(&Input::from_bytes("perf.data", bytes), &OpenOptions::default())
}

/// Each sample's functions, from the innermost, as the trace itself names them.
fn functions(trace: &Trace) -> Vec<Vec<String>> {
    let code = trace.sources()[0].code.as_ref().unwrap();
    let mut samples = Vec::new();
    trace.activities(|_, _, activity| {
        let Activity::Sample(sample) = activity else { return };
        let space = &code.spaces[sample.space.unwrap() as usize];
        let frames = sample.frames.iter().map(|&address| code.locate(space, address).unwrap());
        samples.push(frames.map(|(file, offset)| file.names[&offset].clone()).collect());
    });
    samples
}

#[test]
fn a_converted_file_keeps_everything() {
    for name in FILES {
        assert_survives_hvt(&read(&sample(name)).unwrap());
    }
}

#[test]
fn a_cut_file_gives_what_came_before() {
    for (name, kept) in [("pipe.data.zst", 100_001), ("guests.data.zst", 40_001)] {
        let whole = sample(name);
        let cut = read(&whole[..kept]).unwrap();
        assert!(cut.diagnostics.is_truncated(), "{name}");
        assert!((100..event_count(&read(&whole).unwrap())).contains(&event_count(&cut)), "{name}");
    }
}

#[test]
fn a_file_whose_recorder_was_killed_is_read_to_its_end() {
    const RECORDS_OFFSET: usize = 40;
    const RECORDS_SIZE: usize = 48;
    let mut file = sample("guests.data.zst");
    let word = |at: usize| u64::from_le_bytes(*file[at..].first_chunk().unwrap()) as usize;
    file.truncate(word(RECORDS_OFFSET) + word(RECORDS_SIZE));
    file[RECORDS_SIZE..][..8].fill(0);
    let trace = read(&file).unwrap();
    assert_eq!((event_count(&trace), trace.diagnostics.is_truncated()), (329, true));
}

#[test]
fn a_file_with_no_event_is_refused() {
    let error = read(&sample("pipe.data.zst")[..16]).err().unwrap();
    assert!(matches!(error, Error::Invalid { cause: Refusal::NoSamples { .. }, .. }), "{error}");
}

#[test]
fn no_changed_file_makes_it_panic() {
    for name in FILES {
        assert_survives_mutation("perf.data", &sample(name), 25);
    }
}

#[test]
fn every_form_of_sample_in_a_text_is_read() {
    let text = "\
 CPU 0/KVM  7/9 [001] 1.000001:     250000 cycles:P:  ffffffff81000010 schedule+0x10 ([kernel.kallsyms])
       vmm     7 1.000002:     250000 cpu_core/cycles/P:
\t            1234 inner+0x4 (inlined)
\t            1234 run(int (*)(void), char)+0x4 (/usr/bin/vmm (deleted))
                1234 start_thread+0x24 (/lib/libc.so.6)

       vmm     7 [001] 1.000003: cycles:      55d0c0de1234 main (/usr/bin/vmm)
       vmm     7 [001] 1.000004: sched:sched_waking: comm=a pid=1 prio=120 target_cpu=000
\tffffffff81000020 try_to_wake_up+0x20 ([kernel.kallsyms])
";
    let trace = read(text.as_bytes()).unwrap();
    let expected = [&["schedule"][..], &["run(int (*)(void), char)", "start_thread"], &["main"]];
    assert_eq!(functions(&trace), expected);
    assert_eq!((event_count(&trace), trace.diagnostics.all()), (4, vec![]));
}
