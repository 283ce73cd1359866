//! What device tracing costs, beside the plain tracer and `memcpy`, for `cargo xtask bench device`.
//!
//! Each subject and its peer take turns, and the best turn counts. It prints one JSON object.

use std::hint::black_box;
use std::io;
use std::time::{Duration, Instant};

use hvtrace::process::{self, Provider};
use hvtrace::{Geometry, trace};
use hvtrace_device::{Device, Options, Session};

hvtrace::events! {
    mod plain {
        groups { bench = 0 }
        events { bench: pair(a: u32, b: u32); }
    }
}

static PLAIN: Provider = Provider::new();

const MIB: usize = 1 << 20;
/// Events in a turn. They fit the ring, so no turn waits for the flush thread.
const EVENTS: u32 = 20_000;
/// Long enough for the flush thread to empty the ring.
const REST: Duration = Duration::from_millis(5);

type Subject<'a> = (&'static str, &'a mut dyn FnMut());

/// The least seconds that each subject takes.
fn race(turns: usize, subjects: &mut [Subject<'_>]) -> Vec<(&'static str, f64)> {
    let mut best: Vec<_> = subjects.iter().map(|(name, _)| (*name, f64::MAX)).collect();
    for _ in 0..turns {
        for ((_, subject), (_, least)) in subjects.iter_mut().zip(&mut best) {
            std::thread::sleep(REST);
            let start = Instant::now();
            subject();
            *least = least.min(start.elapsed().as_secs_f64());
        }
    }
    best
}

#[inline(never)]
fn repeat(log: impl Fn(u32)) {
    (0..EVENTS).for_each(log);
}

/// Nanoseconds for an event.
fn events(disk: &Device, off: &Device) -> impl Iterator<Item = (&'static str, f64)> {
    // As on a bus, the width is known only at run time.
    let data: &[u8] = black_box(&[1, 2, 3, 4]);
    let mut subjects: [Subject<'_>; _] = [
        ("plain", &mut || repeat(|i| trace!(PLAIN, plain::pair(i, !i)))),
        ("untimed", &mut || repeat(|i| disk.untimed().mmio_write(i.into(), data))),
        ("timed", &mut || repeat(|i| disk.begin().mmio_write(i.into(), data))),
        ("off", &mut || repeat(|i| off.begin().mmio_write(i.into(), data))),
    ];
    let best = race(100, &mut subjects).into_iter();
    best.map(|(name, seconds)| (name, seconds * 1e9 / f64::from(EVENTS)))
}

/// GB/s of `count` transfers of `bytes` each, and of as many copies. Like the ring, the copies'
/// destination is 8 MiB or more, and is used in turn.
fn bulk(
    disk: &Device,
    names: [&'static str; 2],
    bytes: usize,
    count: usize,
) -> Vec<(&'static str, f64)> {
    let (data, mut copies, mut next) = (vec![0xa5u8; bytes], vec![1; bytes.max(8 * MIB)], 0);
    let mut copy = || {
        black_box(&mut copies[next..][..bytes]).copy_from_slice(black_box(&data));
        next = (next + bytes) % copies.len();
    };
    let mut subjects: [Subject<'_>; _] = [
        (names[0], &mut || (0..count).for_each(|_| disk.memory_write(0, &data))),
        (names[1], &mut || (0..count).for_each(|_| copy())),
    ];
    let rate = |(name, seconds)| (name, (bytes * count) as f64 / 1e9 / seconds);
    race(20, &mut subjects).into_iter().map(rate).collect()
}

fn main() -> io::Result<()> {
    let mut options = process::Options::new("plain", &[plain::SCHEMA]);
    options.geometry = Geometry { rings: 1, chunks: 128, chunk_bytes: 64 << 10 };
    let _plain = PLAIN.start(options)?;
    let session = Session::to_writer(io::sink(), &Options::new("cost"))?;
    let (disk, off) = (session.tracer().device("disk")?, session.tracer().device("off")?);
    off.set_enabled(false);

    let mut figures: Vec<_> = events(&disk, &off).collect();
    figures.extend(bulk(&disk, ["burst", "burst_memcpy"], MIB, 4));
    figures.extend(bulk(&disk, ["sustained", "sustained_memcpy"], 16 * MIB, 16));
    figures.push(("lost", session.finish()?.lost as f64));
    let members: Vec<_> = figures.iter().map(|(name, it)| format!("\"{name}\": {it}")).collect();
    println!("{{{}}}", members.join(", "));
    Ok(())
}
