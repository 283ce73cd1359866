//! Small files that ask for much. Each run has 1 GB of memory and 10 s of CPU time.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use hvtrace_formats::testing::reseal_hvt;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};

use crate::support::Outcome;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// Runs `hvtrace ARGUMENTS`, in which `FILE` has this content. A signal fails the test.
fn capped_with(variable: Option<&str>, content: &[u8], arguments: &str) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("FILE"), content).unwrap();
    std::os::unix::fs::symlink(Path::new(ROOT).join("samples"), folder.path().join("samples"))
        .unwrap();
    let mut command = Command::new("prlimit");
    command.args(["--as=1000000000", "--cpu=10", env!("CARGO_BIN_EXE_hvtrace")]);
    command.args(arguments.split(' ')).envs(variable.map(|name| (name, "1")));
    Outcome::of(command.current_dir(&folder).stdin(Stdio::null()))
}

fn capped(content: &[u8], arguments: &str) -> Outcome {
    capped_with(None, content, arguments)
}

/// A zstd frame that holds `start`, and then `byte` for `mib` MiB.
fn zstd_run(start: &[u8], byte: u8, mib: usize) -> Vec<u8> {
    let block = |kind: usize, size: usize| (size << 3 | kind).to_le_bytes()[..3].to_vec();
    let run = [block(2, 128 << 10), vec![byte]].concat().repeat(8 * mib);
    [b"\x28\xb5\x2f\xfd\x00\x58", &block(0, start.len())[..], start, &run, &block(1, 0)].concat()
}

fn xen_window(cpu: u32, records: &[(u64, u32, &[u32])]) -> Vec<u8> {
    let record = |&(time, id, words): &(u64, u32, &[u32])| {
        let header = [1 << 31 | (words.len() as u32) << 28 | id, time as u32, (time >> 32) as u32];
        [&header, words].concat()
    };
    let words: Vec<_> = records.iter().flat_map(record).collect();
    let header = [2 << 28 | 0x1f003, cpu, 4 * words.len() as u32];
    header.into_iter().chain(words).flat_map(u32::to_le_bytes).collect()
}

const WAKES: u32 = 0x21211;
const RUNS: u32 = 0x21101;
const BLOCKS: u32 = 0x21021;

#[test]
fn a_decompression_bomb_is_refused() {
    let bomb = zstd_run(b"[1] Event e: pcpuid=0\n", b'\n', 8 << 10);
    assert!(capped(&bomb, "summary FILE").error().contains("HVTRACE_UNLIMITED"));
}

#[test]
fn a_file_that_is_read_whole_may_unpack_to_less() {
    let bomb = zstd_run(b"", b'\n', 40);
    for arguments in [
        "devices samples/qemu/seabios.log.zst --svd FILE",
        "profile samples/eventlib/two-cpus.txt -s FILE",
    ] {
        assert!(capped(&bomb, arguments).error().contains("HVTRACE_UNLIMITED"), "{arguments}");
    }
}

#[test]
fn the_limit_on_unpacking_spares_a_memory_dump() {
    let log = fs::read(format!("{ROOT}/samples/boot/two-cpus.bin")).unwrap();
    for dump in [zstd_run(&log, 0, 1 << 10), zstd_run(&log, 0xaa, 48)] {
        assert!(capped(&dump, "boot FILE").text().starts_with("13 checkpoints"));
    }
}

#[test]
fn frames_that_claim_to_be_large_are_refused_before_they_are_unpacked() {
    const METADATA: u8 = 1;
    const CHUNK: u8 = 3;
    // Much in all, much on many tracks at once, and much to parse.
    for (kind, tracks, frames, plain) in
        [(CHUNK, 1, 1000, 1u32 << 20), (CHUNK, 2000, 1, 128 << 10), (METADATA, 1, 1, 64 << 20)]
    {
        let mut file =
            fs::read(format!("{ROOT}/samples/hvt/version-1.hvt")).unwrap()[..16].to_vec();
        for (track, ordinal) in (0..tracks).flat_map(|track| (0..frames).map(move |n| (track, n))) {
            let numbers = [0, plain, track, ordinal, track].map(u32::to_le_bytes);
            let header = [b"\xf7HVF", &[kind, 2, 0, 0][..], numbers.as_flattened(), b"\0packed"];
            file.extend(header.concat().into_iter().chain([0; 29]));
        }
        reseal_hvt(&mut file);
        assert!(capped(&file, "summary FILE").error().contains("unpacks to far more"), "{plain}");
    }
}

#[test]
fn thousands_of_cpus_cannot_each_hold_thousands_of_tiny_records() {
    const ENTERS_GUEST: u32 = 0x81001;
    // After its first, each CPU has a thousand records of four bytes, which have no time.
    let untimed = ENTERS_GUEST.to_le_bytes().repeat(1000);
    let window = |cpu| {
        let mut window =
            [xen_window(cpu, &[(1, RUNS, &[1 << 16 | cpu])]), untimed.clone()].concat();
        let size = window.len() as u32 - 12;
        window[8..12].copy_from_slice(&size.to_le_bytes());
        window
    };
    let file: Vec<_> = (0..4000).flat_map(window).collect();
    let file = compress_to_vec(&file[..], CompressionLevel::Fastest);
    for command in ["info", "summary", "print --where idle==true"] {
        let outcome = capped(&file, &format!("{command} --json FILE"));
        assert!(outcome.stderr.contains("a CPU is not read to its end"), "{}", outcome.stderr);
    }
    let events = |variable| {
        capped_with(variable, &file, "summary --json FILE").json()["events"].as_u64().unwrap()
    };
    assert_eq!(events(Some("HVTRACE_UNLIMITED")), 4_004_000);
    let (room, read) = (512 * ((1 << 20) + file.len() as u64) / 5 / (4 + 32), events(None));
    assert!((room * 99 / 100..=room).contains(&read), "{read} events, with room for {room}");
}

#[test]
fn cpus_of_a_trace_dat_cannot_all_claim_the_same_pages() {
    let mut file = b"\x17\x08\x44tracing6\0\0\x08\0\x10\0\0".to_vec();
    for part in [&b"header_page\0"[..], &[0; 8], b"header_event\0", &[0; 32], &[0, 16, 0, 0]] {
        file.extend(part);
    }
    file.extend(b"flyrecord\0");
    file.extend([4096u64, 1 << 30].map(u64::to_le_bytes).as_flattened().repeat(4096));
    assert!(capped(&file, "summary FILE").error().contains("their pages overlap"));
}

#[test]
fn damaged_records_cannot_claim_the_same_bytes_for_ever() {
    let mut file = [&b"GOLECART\xde\xc0\xad\xde\x01"[..], &[0; 11], &[8, 8], &[0; 38]].concat();
    let sizes = [1, 0, 64 << 10, 64 << 10, 1, 0].map(u32::to_le_bytes);
    file.extend([b"\0CSEDTVE", sizes.as_flattened()].concat().repeat(32 << 10));
    assert!(capped(&file, "info FILE").stderr.contains("lacks an item"));
}

#[test]
fn deep_nesting_and_long_files_are_refused() {
    let deep = |open: &str, close: &str| open.repeat(30_000) + "1" + &close.repeat(30_000);
    let svd =
        capped(deep("<a>", "</a>").as_bytes(), "devices samples/qemu/seabios.log.zst --svd FILE");
    assert!(svd.error().contains("nest over 64 deep"));
    let check = |rules: String| capped(rules.as_bytes(), "check samples/faults/kvm-quiet.hvt FILE");
    assert!(check(format!("a = {}", deep("[", "]"))).error().contains("recurs"));
    assert!(check("#".repeat(2 << 20)).error().contains("over 1 MiB"));
    let condition = format!("print samples/eventlib/two-cpus.txt --where {}", deep("(", ")"));
    assert!(capped(b"", &condition).error().contains("64"));
}

#[test]
fn every_command_takes_the_greatest_times_and_ids() {
    let (vcpu, end) = (&[0x7fef_ffff][..], u64::MAX);
    let exit =
        [(1 << 63, 0x81001, &[][..]), (end - 9, 0x81102, &[!0, !0, !0]), (end, 0x81001, &[])];
    let xen =
        [xen_window(16_382, &[(0, WAKES, vcpu), (1 << 62, RUNS, vcpu)]), xen_window(16_382, &exit)];
    let text = format!(
        "[0] Event vcpu_enter: pcpuid=65535 seqid=0 vcpuid={end} from=65534 to={end}\n\
         [1] Event pirq_begin: pcpuid=1 seqid=0 irqid={end}\n\
         [{end}] Event pirq_end: pcpuid=1 seqid=1 irqid={end}\n\
         [{end}] Event vcpu_exit: pcpuid=65535 seqid={end} vcpuid={end} from={end} to=65534\n\
         [{end}] Event vm_profile: pcpuid=0 seqid=0 vm_profile_seqid={end} vmid=1 num_bt={end} pc=1\n"
    );
    let mut commands = vec![
        "info",
        "print",
        "summary",
        "threads",
        "exits",
        "devices",
        "intervals",
        "concurrency",
        "profile",
        "why",
        "diff FILE",
        "eventlib_format",
        "convert -o out --to hvt",
    ];
    #[cfg(feature = "view")]
    commands.push("view --export out");
    commands.extend([
        "convert -o out --to perfetto",
        "convert -o out --to chrome",
        "convert -o out --to ctf",
    ]);
    for file in [xen.concat(), text.into()] {
        for command in &commands {
            let outcome = capped(&file, &format!("{command} --hz 1GHz FILE"));
            assert_eq!(outcome.status, 0, "{command}: {}", outcome.stderr);
        }
        assert!(
            capped(&file, "intervals --hz 1GHz --every 1s FILE").error().contains("longer ones")
        );
    }
}

#[test]
fn a_vm_of_thousands_of_vcpus_takes_no_quadratic_time() {
    let vcpus: Vec<_> = (0..12_000).map(|vcpu| [1 << 16 | vcpu]).collect();
    let steps =
        [WAKES, RUNS, BLOCKS].into_iter().flat_map(|id| vcpus.iter().map(move |it| (id, it)));
    let records: Vec<_> =
        (1..).zip(steps).map(|(time, (id, vcpu))| (time, id, &vcpu[..])).collect();
    let report = capped(&xen_window(0, &records), "concurrency --json FILE").json();
    assert_eq!(report["vms"][0]["vcpus"], 12_000);
}

#[test]
fn time_before_the_first_event_is_not_counted() {
    let records =
        [(1000, 0x400, &[][..]), (2000, 0x400, &[]), (10, RUNS, &[1 << 16]), (20, 0x81001, &[])];
    let report = capped(&xen_window(0, &records), "summary --json FILE").json();
    assert_eq!([&report["duration"], &report["cpus"][0]["guest"]], [1000, 1000]);
}

/// `fuzz/found/FORMAT.NAME` are inputs on which the fuzzer has found a fault.
#[test]
fn what_the_fuzzer_found_stays_fixed() {
    for entry in fs::read_dir(format!("{ROOT}/fuzz/found")).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        let (format, file) = (name.rsplit_once('.').unwrap().0, fs::read(entry.path()).unwrap());
        for command in ["print", "summary", "why", "threads", "devices"] {
            let outcome = capped(&file, &format!("{command} --input-format {format} FILE"));
            assert!(matches!(outcome.status, 0 | 2), "{name}, {command}: {}", outcome.stderr);
        }
    }
}

#[test]
fn only_a_dump_may_have_so_many_zeros() {
    let window = [2 << 28 | 0x1f003, 0, 600 << 20].map(u32::to_le_bytes);
    let bomb = zstd_run(window.as_flattened(), 0, 600);
    assert!(capped(&bomb, "print FILE").error().contains("unpacks to far more"));
}

#[test]
fn thousands_of_fields_cannot_each_have_a_long_table_of_names() {
    let line =
        |reason: String, key| format!("a-1 [0] 1.0: kvm_exit: reason {reason} rip 0x1 k{key}=1\n");
    let names = (0..1000).map(|name| line(format!("n{name:050}"), 0));
    let text: String = names.chain((0..1000).map(|key| line("n".into(), key))).collect();
    let outcome = capped(text.as_bytes(), "convert FILE --to hvt -o out");
    assert!(outcome.error().contains("unpacks to far more"));
}

#[test]
fn an_array_of_registers_cannot_multiply_a_long_name() {
    let svd = format!(
        "<device><peripherals><peripheral><name>P</name><baseAddress>0</baseAddress><registers><register>\
         <dim>2000000</dim><dimIncrement>4</dimIncrement><name>{}%s</name>\
         <addressOffset>0</addressOffset></register></registers></peripheral></peripherals></device>",
        "R".repeat(230)
    );
    let outcome = capped(svd.as_bytes(), "devices samples/qemu/seabios.log.zst --svd FILE");
    assert!(outcome.error().contains("the limit is"));
}
