use std::process::Command;

use hvtrace_engine::InTimeOrder;
use hvtrace_model::{Activity, TaskKind};

use super::builder::{ENTRY, EXIT, PAGE, PRINT, Shape};
use super::{activities, events, exits, open, survive, try_open};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const LATE: u64 = 5 << 32;

/// CPU 0 has every kind of record; CPU 1 has a loss of known size, then one of unknown size.
fn pages(shape: Shape) -> [Vec<u8>; 2] {
    let exit = |reason| [reason, 0x1000, 1];
    let first = (shape.out().event(0, ENTRY, 70, &[3], "").event(10, EXIT, 70, &exit(12), ""))
        .discarded(5)
        .time(30, 1 << 30)
        .event(1, PRINT, 70, &[], &"x".repeat(200))
        .time(31, LATE)
        .event(2, EXIT, 70, &exit(0x8000_0021), "");
    let one =
        |time, reason, lost| shape.out().event(0, EXIT, 80, &exit(reason), "").page(time, lost);
    [
        first.page(1000, None),
        [one(900, 90, None), one(2000, 91, Some(Some(7))), one(3000, 12, Some(None))].concat(),
    ]
}

fn expected_events() -> Vec<(u32, u64, String)> {
    let times = [
        (1, 900),
        (0, 1000),
        (0, 1010),
        (1, 2000),
        (1, 3000),
        (0, 1016 + (1 << 30)),
        (0, LATE + 2),
    ];
    let names = ["kvm_exit", "kvm_entry", "kvm_exit", "kvm_exit", "kvm_exit", "print", "kvm_exit"];
    times.into_iter().zip(names).map(|((cpu, time), name)| (cpu, time, name.into())).collect()
}

#[test]
fn every_byte_order_word_size_and_version_reads_alike() {
    for shape in Shape::all() {
        let trace = open(shape.file(&pages(shape), &[]));
        assert_eq!(events(&trace), expected_events(), "{shape:?}");
        let halt = (Some("HLT"), Some(12));
        let reasons = [
            (Some("FROM_THE_FUTURE"), Some(90)),
            halt,
            (None, Some(91)),
            halt,
            (Some("INVALID_STATE"), Some(33)),
        ];
        assert_eq!(exits(&trace), reasons, "{shape:?}");
        assert!(activities(&trace).contains(&Activity::Marker(Box::new("x".repeat(200)))));
        let totals = trace.activities(|_, _, _| {});
        let losses = (totals.lost(), totals.sum(|t| t.gaps), totals.sum(|t| t.unsized_losses));
        assert_eq!(losses, (7, 2, 1), "{shape:?}");
        assert_eq!(trace.diagnostics.all(), [], "{shape:?}");
        let vcpu = &trace.sources()[0].tasks[0];
        assert_eq!(
            (vcpu.name.as_deref(), vcpu.kind, vcpu.vcpu),
            (Some("fc_vcpu 3"), Some(TaskKind::Vcpu), Some(3))
        );
    }
}

/// Without this, the shapes that no capture has would be checked by our own writer alone.
#[test]
#[ignore = "needs trace-cmd; `scripts/test kvm` runs it"]
fn trace_cmd_agrees_on_the_built_files() {
    // Debian's trace-cmd has no zlib.
    for shape in Shape::all().into_iter().filter(|shape| !shape.zlib) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, shape.file(&pages(shape), &[])).unwrap();
        let mut report = Command::new(format!("{ROOT}/labs/kvm-lab"));
        let report =
            report.args(["trace-cmd", "report", "-t", "-N"]).arg(file.path()).output().unwrap();
        assert!(report.status.success(), "{shape:?}: {report:?}");
        let theirs = open(report.stdout);
        assert_eq!(events(&theirs), expected_events(), "{shape:?}");
        assert_eq!(theirs.activities(|_, _, _| {}).lost(), 7, "{shape:?}");
    }
}

#[test]
fn options_shift_times_and_count_refused_events() {
    let shape = Shape::all()[0];
    let options: [(u64, &[u8]); 2] =
        [(7, b"-400\0"), (2, b"CPU: 0\noverrun: 0\ndropped events: 20\n\0")];
    let totals = open(shape.file(&pages(shape), &options)).activities(|_, _, _| {});
    assert_eq!((totals.first(), totals.tracks[0].lost), (Some(500), 20));
}

#[test]
fn a_bad_page_costs_only_itself() {
    let shape = Shape::all()[0];
    let mut pages = pages(shape);
    pages[1][PAGE + 8..][..4].fill(0x3f);
    let trace = open(shape.file(&pages, &[]));
    let mut expected = expected_events();
    expected.retain(|event| event.1 != 2000);
    assert_eq!(events(&trace), expected);
    assert_eq!(trace.diagnostics.all()[0].kind, "bad_page");
}

#[test]
fn a_cut_file_gives_the_pages_before_the_cut() {
    for shape in Shape::all() {
        let mut file = shape.file(&pages(shape), &[]);
        let options_start = file.windows(7).position(|bytes| bytes == b"unknown").unwrap() - 22;
        let end = if shape.version == 7 { options_start } else { file.len() };
        file.truncate(end - if shape.zlib { 5 } else { PAGE - 20 });
        let trace = open(file);
        let mut expected = expected_events();
        expected.retain(|event| event.1 != 3000);
        assert_eq!(events(&trace), expected, "{shape:?}");
        assert!(trace.diagnostics.is_truncated(), "{shape:?}");
    }
}

#[test]
fn a_real_compressed_file_is_read_without_its_list_of_cpus() {
    let whole = std::fs::read(format!("{ROOT}/samples/kvm/known.v7.dat")).unwrap();
    let (all, cut) = (events(&open(whole.clone())), events(&open(&whole[..0x18000 + 3000])));
    let of_cpu_0 = |event: &&(u32, u64, String)| event.0 == 0 && event.2.starts_with("kvm");
    assert!(all.iter().filter(of_cpu_0).eq(cut.iter().filter(of_cpu_0)) && cut.len() > 1000);
}

#[test]
fn an_unknown_version_says_what_to_do() {
    let error = try_open(*b"\x17\x08\x44tracing8\0\0\x08\0\x10\0\0").err().unwrap().to_string();
    assert!(error.contains("version is \"8\"") && error.contains("trace-cmd convert"), "{error}");
}

#[test]
fn no_changed_byte_makes_it_panic() {
    for shape in [0, 7, 8].map(|index| Shape::all()[index]) {
        let file = shape.file(&pages(shape), &[]);
        let used = |at: &usize| file[at.saturating_sub(8)..=*at].iter().any(|&byte| byte != 0);
        for (at, value) in
            (0..file.len()).filter(used).step_by(3).zip([0xff, 0, 0x7f, b'('].into_iter().cycle())
        {
            let mut changed = file.clone();
            changed[at] = value;
            survive(changed);
        }
    }
}

#[test]
fn a_cpu_cannot_unpack_more_than_the_file_allows() {
    let shape = Shape { version: 7, big_endian: false, long: 8, zlib: true };
    let mut file = shape.file(&[vec![0; 40 * PAGE]], &[]);
    // Each chunk's size, and the first byte of its zlib stream.
    let claim = [&(PAGE as u32).to_le_bytes()[..], b"\x78"].concat();
    for at in Vec::from_iter(memchr::memmem::find_iter(&file, &claim)) {
        file[at..at + 4].copy_from_slice(&(16u32 << 20).to_le_bytes());
    }
    let trace = open(file);
    assert_eq!(events(&trace), []);
    let told: Vec<_> = trace.diagnostics.all().iter().map(|it| (it.kind, it.count)).collect();
    assert_eq!(told, [("bad_chunk", 32), ("over_limit", 1)]);
}
