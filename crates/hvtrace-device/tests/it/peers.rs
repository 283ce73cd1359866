//! A second process with a pool of its own. It is this binary again, running [`peer`].

use std::os::unix::fs::FileExt;
use std::process::{Command, Stdio};

use hvtrace_device::{Dma, Options, RECORD_DATA_BYTES, Report, Session};
use hvtrace_model::Trace;

use crate::support::{Bench, Moved, each_transfer, noise};

const BYTES: usize = 300_000;
const DEATH: usize = 20 * RECORD_DATA_BYTES;

#[test]
#[ignore = "the other tests run it as their peer"]
fn peer() {
    let [Some(directory), Some(role)] =
        ["PEER_DIRECTORY", "PEER_ROLE"].map(|it| std::env::var(it).ok())
    else {
        return;
    };
    let (mut options, data) = (Options::new("backend"), noise(4 << 20));
    (options.threads, options.ring_bytes) = (if role == "greedy" { 1024 } else { 2 }, 512 << 10);
    let session = Session::to_peer(&directory, &options).unwrap();
    let net = session.tracer().device("net").unwrap();
    let pool = hvtrace::process::list(&directory).unwrap().remove(0);
    let pool = std::fs::File::options().write(true).open(pool).unwrap();
    let length = pool.metadata().unwrap().len();
    net.memory_write(0, &data[..BYTES]);
    match role.as_str() {
        "dies" => net.memory_fetched(Dma::Write, 0, BYTES, |offset, buffer| {
            if offset == DEATH {
                // SAFETY: no preconditions.
                unsafe { libc::raise(libc::SIGKILL) };
            }
            buffer.copy_from_slice(&data[offset..][..buffer.len()]);
            true
        }),
        "overwrites" => pool.write_all_at(&data[..length as usize], 0).unwrap(),
        "scribbles" => {
            for (round, words) in data.as_chunks::<8>().0.chunks(500).take(40).enumerate() {
                net.memory_write(0, &data[..round * 1000]);
                for word in words {
                    // Often in the first pages, which hold the rings' heads.
                    let range = if word[7] < 16 { 16 << 10 } else { length };
                    pool.write_all_at(&word[4..], (u64::from_le_bytes(*word) % range) & !3)
                        .unwrap();
                }
            }
        }
        "truncates" => pool.set_len(0).unwrap(),
        "forges" => std::fs::write(
            hvtrace::process::list(&directory).unwrap()[0].with_file_name("hvtrace-junk.1.pool"),
            &data[..9000],
        )
        .unwrap(),
        "moves" => {
            std::fs::remove_dir_all(&directory).unwrap();
            std::fs::write(&directory, "no folder").unwrap();
        }
        _ => {}
    }
    // Its own pool may now fault.
    std::process::exit(0);
}

/// Runs a peer for each role, while the VMM logs too. The VMM's transfers must all be whole.
/// Returns the peers' transfers.
fn run(roles: &[&str]) -> (Vec<Moved>, Report, Trace) {
    let (mut bench, data) = (Bench::new(), noise(BYTES + 100));
    bench.options.peers = if roles.contains(&"greedy") { 17 } else { roles.len() };
    let session = bench.start();
    let (disk, mut logged) = (session.tracer().device("disk").unwrap(), 0);
    let mut log = || {
        disk.memory_read(logged, &data[logged as usize..][..BYTES]);
        logged += 1;
    };
    log();
    for (index, role) in roles.iter().enumerate() {
        let mut peer = Command::new(std::env::current_exe().unwrap());
        peer.args(["--ignored", "--exact", "peers::peer"]).stdout(Stdio::null());
        peer.env("PEER_DIRECTORY", session.peer_directory(index).unwrap()).env("PEER_ROLE", role);
        let mut peer = peer.spawn().unwrap();
        (0..5).for_each(|_| log());
        assert_eq!(peer.wait().unwrap().success(), *role != "dies");
    }
    log();
    let (report, trace) = (session.finish().unwrap(), bench.open());

    let (mut own, mut theirs) = (0, Vec::new());
    each_transfer(&trace, |moved| match moved.context.as_str() {
        "vmm" => {
            assert_eq!((moved.device.as_str(), moved.address), ("disk", own));
            assert!(moved.transfer.data == data[own as usize..][..BYTES]);
            own += 1;
        }
        _ => theirs.push(moved),
    });
    assert_eq!(own, logged);
    (theirs, report, trace)
}

fn is_whole(moved: &Moved) -> bool {
    (moved.context.as_str(), moved.device.as_str()) == ("backend", "net")
        && moved.transfer.data == noise(BYTES)
}

#[test]
fn a_peer_has_its_own_context_and_its_place_in_time() {
    let (theirs, report, trace) = run(&["honest"]);
    assert!(theirs.len() == 1 && is_whole(&theirs[0]));
    assert_eq!((report.lost, report.warnings), (0, vec![]));
    let mut contexts = Vec::new();
    each_transfer(&trace, |moved| contexts.push(moved.context));
    assert!(contexts[0] == "vmm" && contexts[contexts.len() - 1] == "vmm", "{contexts:?}");
}

#[test]
fn a_peer_that_dies_in_a_transfer_costs_only_the_rest_of_it() {
    let (theirs, ..) = run(&["dies"]);
    let [before, cut] = &theirs[..] else { panic!("{} transfers", theirs.len()) };
    assert!(is_whole(before) && cut.transfer.is_cut_short());
    assert!(cut.transfer.data == noise(DEATH));
}

#[test]
fn a_peer_that_corrupts_its_pool_costs_only_its_own_events() {
    for role in ["overwrites", "scribbles", "truncates", "moves"] {
        let (theirs, _, trace) = run(&[role, "honest"]);
        assert!(theirs.iter().any(is_whole), "beside one that {role}");
        assert_eq!(trace.sources().len(), 3);
    }
}

#[test]
fn a_peer_cannot_use_up_the_files_tracks() {
    let (theirs, report, _) = run(&["greedy"]);
    assert!(theirs.is_empty());
    assert!(report.warnings[0].contains("more than the 963 rings"), "{:?}", report.warnings);
}

#[test]
fn a_pool_that_cannot_be_read_is_warned_of() {
    let (theirs, report, _) = run(&["forges"]);
    assert!(theirs.iter().any(is_whole));
    assert!(report.warnings.iter().any(|it| it.contains("junk")), "{:?}", report.warnings);
}
