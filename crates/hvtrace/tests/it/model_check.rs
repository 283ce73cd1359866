//! The shipping writer and reader under loom: `cargo xtask test loom`.
//!
//! Loom tries every value that each relaxed load may see, so each model races only a few words.
//! It does not model a load that sees a later store, which Arm allows. The one place where that
//! would matter is the reader's copy against the reuse of a released chunk, and the cursor's
//! release store and acquire load rule it out.

use hvtrace::{Owner, Policy, Pool, PoolReader, Settings, Take, Writer};
use loom::thread;

use crate::support::{Loss, Seen, config, create, with};

const SCHEMA: &[&str] = &["group 0 g\nevent 1 e g"];

fn check(model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.max_branches = 10_000;
    builder.preemption_bound.get_or_insert(2);
    // Loom's own stack for the main thread is too small for an unoptimised `Pool::create`.
    let model = std::sync::Arc::new(model);
    builder.check(move || {
        let model = model.clone();
        thread::Builder::new().stack_size(1 << 16).spawn(move || model()).unwrap().join().unwrap();
    });
}

fn ring(policy: Policy) -> (Writer<'static>, PoolReader<'static>) {
    let (mut pool, reader) = create(&config(SCHEMA, policy, 2, 128));
    (pool.writer(Owner::cpu(0, 0)).unwrap(), reader)
}

/// Logs event number `seq`, which says so in its time and in each of its words.
fn log<const N: usize>(writer: &Writer<'_>, seq: u8) {
    writer.write(1, || 1000 + u64::from(seq), [u32::from_le_bytes([seq + 1; 4]); N], []);
}

fn log_in_new_chunk<const N: usize>(writer: &mut Writer<'_>, seq: u8) {
    writer.set_owner(Owner::cpu(0, 0));
    log::<N>(writer, seq);
}

fn assert_whole(seen: &Seen, written: u64) {
    for event in &seen.events {
        assert_eq!((event.time, event.owner), (1000 + event.seq, Owner::cpu(0, 0)));
        assert!(event.payload.iter().all(|&byte| u64::from(byte) == event.seq + 1), "{event:?}");
    }
    assert_eq!(seen.total, written);
}

#[test]
fn committed_events_are_whole() {
    check(|| {
        let (writer, reader) = ring(Policy::Overwrite);
        let (mut ring, mut seen) = (reader.oldest(0).unwrap(), Seen::default());
        let writing = thread::spawn(move || (0..2).for_each(|seq| log::<1>(&writer, seq)));
        seen.read(&mut ring, Take::All);
        writing.join().unwrap();
        seen.drain(&mut ring);
        assert_whole(&seen, 2);
        assert_eq!(seen.lost(), 0);
    });
}

/// ```text
/// slot 0: mark 0 | 1        the reader stands at |
/// slot 1: mark 2
/// slot 0: mark 3 3 3        written while it copies event 1
/// ```
#[test]
fn a_torn_copy_is_thrown_away() {
    check(|| {
        let (mut writer, reader) = ring(Policy::Overwrite);
        let (mut ring, mut seen) = (reader.oldest(0).unwrap(), Seen::default());
        log::<1>(&writer, 0);
        seen.drain(&mut ring);
        log::<1>(&writer, 1);
        log_in_new_chunk::<1>(&mut writer, 2);
        let writing = thread::spawn(move || log_in_new_chunk::<4>(&mut writer, 3));
        seen.read(&mut ring, Take::Whole);
        writing.join().unwrap();
        seen.drain(&mut ring);
        assert_whole(&seen, 4);
    });
}

/// The reader has finished the ring, and must not take slot 0's old contents for chunk 2's.
#[test]
fn a_reused_chunk_shows_nothing_old() {
    check(|| {
        let (mut writer, reader) = ring(Policy::Overwrite);
        let (mut ring, mut seen) = (reader.oldest(0).unwrap(), Seen::default());
        log::<2>(&writer, 0);
        log_in_new_chunk::<1>(&mut writer, 1);
        seen.drain(&mut ring);
        let writing = thread::spawn(move || {
            log::<1>(&writer, 2);
            log_in_new_chunk::<1>(&mut writer, 3);
        });
        seen.drain(&mut ring);
        writing.join().unwrap();
        seen.drain(&mut ring);
        assert_whole(&seen, 4);
        assert_eq!(seen.lost(), 0);
    });
}

#[test]
fn discard_reuses_only_released_chunks() {
    for policy in [Policy::Discard, Policy::Wait { limit_us: 1 }] {
        check(move || {
            let (mut writer, reader) = ring(policy);
            let (mut ring, mut seen) = (reader.resume(0).unwrap(), Seen::default());
            log::<1>(&writer, 0);
            log_in_new_chunk::<1>(&mut writer, 1);
            let writing = thread::spawn(move || log_in_new_chunk::<1>(&mut writer, 2));
            seen.read(&mut ring, Take::Whole);
            ring.release();
            writing.join().unwrap();
            seen.drain(&mut ring);
            assert_whole(&seen, 3);
            assert!(seen.losses.iter().all(|loss| loss.seq == 2));
        });
    }
}

/// A drop must not be reported ahead of the event before it, nor from a half-written count.
#[test]
fn a_trailing_loss_keeps_its_place() {
    check(|| {
        let (writer, reader) = ring(Policy::Discard);
        let (mut ring, mut seen) = (reader.resume(0).unwrap(), Seen::default());
        log::<1>(&writer, 0);
        seen.drain(&mut ring);
        let writing = thread::spawn(move || {
            log::<1>(&writer, 1);
            log::<32>(&writer, 2); // Too large for a chunk.
        });
        seen.read(&mut ring, Take::All);
        seen.read(&mut ring, Take::All);
        writing.join().unwrap();
        seen.drain(&mut ring);
        assert_whole(&seen, 3);
        assert_eq!(seen.losses, [Loss { count: 1, seq: 2, from: 1001, until: 1002 }]);
    });
}

#[test]
fn the_mailbox_never_mixes_two_requests() {
    fn poll(pool: &mut Pool<'_>) -> u64 {
        pool.poll_mailbox(0);
        pool.switches().mask()
    }
    check(|| {
        let config = with(config(SCHEMA, Policy::Overwrite, 2, 128), |it| it.mailbox = true);
        let (mut pool, reader) = create(&config);
        let request = move |n: u64| reader.request(&Settings::new(n << 32 | n), 0).unwrap();
        request(1);
        let asking = thread::Builder::new().stack_size(1 << 16);
        let asking = asking.spawn(move || (2..4).for_each(request)).unwrap();
        let mask = poll(&mut pool);
        assert_eq!(mask >> 32, mask & 0xffff_ffff);
        asking.join().unwrap();
        assert_eq!(poll(&mut pool), 3 << 32 | 3);
    });
}
