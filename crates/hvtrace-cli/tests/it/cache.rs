//! A large file that is slow to open is copied into the cache, and no answer shows it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use hvtrace_formats::Input;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use tempfile::TempDir;

use crate::support::{Outcome, command};

const LARGE: usize = 4 << 20;

/// Its bytes, unpacked.
fn sample(name: &str) -> Vec<u8> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../samples").join(name);
    Input::open(path).unwrap().bytes(16).unwrap()
}

/// `bytes` in zstd, with a large frame of the kind that decoders skip.
fn made_large(bytes: &[u8]) -> Vec<u8> {
    let mut packed = compress_to_vec(bytes, CompressionLevel::Uncompressed);
    packed.extend([0x184d_2a50, LARGE as u32].map(u32::to_le_bytes).concat());
    packed.resize(packed.len() + LARGE, 0);
    packed
}

/// A trace, and a cache of its own.
struct Folder(TempDir);

impl Folder {
    fn with(trace: &[u8]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write(trace);
        folder
    }

    fn write(&self, trace: &[u8]) {
        fs::write(self.0.path().join("trace"), trace).unwrap();
    }

    fn run(&self, arguments: &str) -> (i32, String, String) {
        let mut command = command();
        command.current_dir(&self.0).env("XDG_CACHE_HOME", self.0.path());
        let Outcome { status, stdout, stderr } = Outcome::of(command.args(arguments.split(' ')));
        (status, stdout, stderr)
    }

    fn copies(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(self.0.path().join("hvtrace/checkpoints")).into_iter().flatten();
        let paths = files.map(|file| file.unwrap().path());
        paths.filter(|path| path.extension().is_some_and(|it| it == "copy")).collect()
    }
}

#[test]
fn a_copy_gives_the_answers_and_the_notes_of_its_original() {
    let names = [
        "kvm/known.trace.txt.zst",
        "kvm/known.v6.dat.zst",
        "perf/guests.data.zst",
        "qnx/control-loop.kev",
        "eventlib/two-cpus.txt",
        "qemu/seabios.log.zst",
    ];
    for name in names {
        let folder = Folder::with(&made_large(&sample(name)));
        folder.run("why trace");
        assert_eq!(folder.copies().len(), 1, "{name}");
        for verb in ["info", "print", "summary --json", "why --json --from +1000", "profile"] {
            let original = folder.run(&format!("{verb} ./trace --no-cache"));
            assert_eq!(folder.run(&format!("{verb} ./trace")), original, "{verb} {name}");
        }
    }
}

#[test]
fn a_copy_is_private_is_read_in_place_of_its_original_and_is_never_stale() {
    let mut text = sample("kvm/known.trace.txt.zst");
    text.extend(format!("#{:999}\n", "").repeat(LARGE / 1000).bytes());
    let folder = Folder::with(&text);
    let original = folder.run("summary trace");
    folder.run("why trace --no-cache");
    assert!(folder.copies().is_empty(), "a lone question leaves none");

    folder.run("summary trace --from 1ms");
    let [copy] = &folder.copies()[..] else { panic!("a window leaves one") };
    assert_eq!(fs::metadata(copy).unwrap().permissions().mode() & 0o077, 0);
    assert_eq!(folder.run("summary trace"), original);

    // Another trace takes the copy's place, so the answer shows which file was read.
    fs::write(copy, sample("faults/kvm-quiet.hvt")).unwrap();
    assert_ne!(folder.run("summary trace").1, original.1);
    folder.write(&text);
    assert_eq!(folder.run("summary trace"), original);
}

#[test]
fn a_copy_that_was_cut_short_is_not_used() {
    let folder = Folder::with(&made_large(&sample("kvm/known.v6.dat.zst")));
    let original = folder.run("why trace");
    let copy = &folder.copies()[0];
    let bytes = fs::read(copy).unwrap();
    fs::write(copy, &bytes[..bytes.len() / 2]).unwrap();
    assert_eq!(folder.run("why trace"), original);
    assert_eq!(fs::read(copy).unwrap(), bytes, "it is made anew");
}

#[test]
fn a_damaged_file_is_not_copied() {
    let mut log = sample("qnx/control-loop.kev");
    log.truncate(log.len() - 5);
    let folder = Folder::with(&made_large(&log));
    let (_, _, messages) = folder.run("why trace");
    assert!(messages.contains("the file ends at offset"), "{messages}");
    assert!(folder.copies().is_empty());
}

#[test]
fn a_copy_whose_damage_shows_only_in_reading_is_removed() {
    let folder = Folder::with(&made_large(&sample("kvm/known.v6.dat.zst")));
    let original = folder.run("why trace --strict");
    let copy = &folder.copies()[0];
    let mut bytes = fs::read(copy).unwrap();
    let chunk = bytes.windows(5).position(|start| start == b"\xf7HVF\x03").unwrap();
    bytes[chunk + 70] ^= 1;
    fs::write(copy, bytes).unwrap();

    let (_, _, messages) = folder.run("summary trace");
    assert!(messages.contains(".copy: "), "the original is not blamed: {messages}");
    assert_eq!(folder.run("why trace --strict"), original);
}

#[test]
fn nothing_is_kept_of_a_pool_which_a_program_may_still_be_writing() {
    let mut pool = sample("pool/kernel-1.pool.zst");
    pool.resize(pool.len().max(LARGE), 0);
    let folder = Folder::with(&pool);
    assert_eq!(folder.run("summary trace --from +1").0, 0);
    assert!(!folder.0.path().join("hvtrace").exists());
}
