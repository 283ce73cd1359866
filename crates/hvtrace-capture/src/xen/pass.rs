//! One pass over the buffers, in xentrace's format: a window for each CPU that has records.
//!
//! xenalyze finds CPUs by following windows in rising order, so passes are written, and dropped, whole.

use std::collections::VecDeque;
use std::thread;

use super::error::Result;
use super::records::{WINDOW_HEADER, records, time, window_header, windows};
use super::ring::Ring;

/// Below this, starting a thread costs more than it saves.
const BYTES_PER_THREAD: usize = 1 << 20;

/// Where passes are gathered: a piece for each thread. They keep their room, so that a steady load
/// touches no new memory.
#[derive(Default)]
pub struct Space {
    pieces: Vec<Vec<u8>>,
    /// Found when a pass is first large enough for two, since that takes several files.
    threads: Option<usize>,
}

impl Space {
    /// Empties the rings, and gives the pass in pieces that each end with a window.
    pub fn drain(&mut self, rings: &mut [Ring]) -> Result<&[Vec<u8>]> {
        let lengths = rings.iter().map(Ring::pending).collect::<Result<Vec<_>>>()?;
        let total: usize = lengths.iter().sum();
        let mut waiting: Vec<_> = rings.iter_mut().zip(lengths).filter(|it| it.1 > 0).collect();
        let available = || thread::available_parallelism().map_or(1, usize::from);
        let threads = match total / BYTES_PER_THREAD {
            0 | 1 => 1,
            useful => useful.min(*self.threads.get_or_insert_with(available)),
        };
        let shares = waiting.len().div_ceil(threads).max(1);
        let shares = waiting.chunks_mut(shares);
        let count = shares.len();
        self.pieces.resize_with(self.pieces.len().max(count), Vec::new);
        let mut jobs =
            shares.zip(&mut self.pieces).map(|(share, piece)| move || copy(share, piece));
        let own = jobs.next();
        thread::scope(|scope| {
            jobs.for_each(|job| drop(scope.spawn(job)));
            own.into_iter().for_each(|mut job| job());
        });
        Ok(&self.pieces[..count])
    }
}

fn copy(rings: &mut [(&mut Ring, usize)], piece: &mut Vec<u8>) {
    piece.clear();
    // Room that is never touched costs nothing, and growing would copy.
    piece.reserve(rings.iter().map(|(ring, _)| WINDOW_HEADER + ring.capacity()).sum());
    for (ring, length) in rings {
        piece.extend(window_header(ring.cpu(), *length));
        ring.append_to(piece, *length);
    }
}

pub fn count_records(pass: &[u8]) -> u64 {
    windows(pass).map(|(_, window)| records(window).count() as u64).sum()
}

/// The newest passes, within a limit in bytes.
pub struct Newest {
    passes: VecDeque<Vec<u8>>,
    bytes: usize,
    limit: usize,
}

impl Newest {
    pub fn new(limit: usize) -> Self {
        Self { passes: VecDeque::new(), bytes: 0, limit }
    }

    pub fn push(&mut self, pass: Vec<u8>) {
        self.bytes += pass.len();
        self.passes.push_back(pass);
        while let Some(oldest) =
            self.passes.pop_front_if(|oldest| self.bytes - oldest.len() >= self.limit)
        {
            self.bytes -= oldest.len();
        }
    }

    /// What fits the limit, oldest first.
    pub fn finish(mut self) -> VecDeque<Vec<u8>> {
        if let Some(oldest) = self.passes.front_mut().filter(|_| self.bytes > self.limit) {
            *oldest = newest_part(oldest, self.limit - (self.bytes - oldest.len()));
        }
        self.passes
    }
}

/// Each record with its time. One that has none takes that of the record before it.
fn dated(window: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    records(window).scan(0, |now, record| {
        *now = time(record).unwrap_or(*now);
        Some((*now, record))
    })
}

/// The newest records, in `room` bytes at most. Every CPU is cut at the same time, because xenalyze
/// gives up on a vCPU whose changes of state on one CPU are missing.
fn newest_part(pass: &[u8], room: usize) -> Vec<u8> {
    let all = windows(pass).flat_map(|(_, window)| dated(window));
    let mut sizes: Vec<_> = all.map(|(time, record)| (time, record.len())).collect();
    sizes.sort_unstable();
    let mut used = windows(pass).count() * WINDOW_HEADER;
    let too_old = sizes.iter().rev().find_map(|&(time, size)| {
        used += size;
        (used > room).then_some(time)
    });
    let mut part = Vec::new();
    for (cpu, window) in windows(pass) {
        let dropped = dated(window).take_while(|&(time, _)| Some(time) <= too_old);
        let kept = &window[dropped.map(|(_, record)| record.len()).sum::<usize>()..];
        if !kept.is_empty() {
            part.extend(window_header(cpu, kept.len()));
            part.extend(kept);
        }
    }
    part
}

#[cfg(test)]
mod tests {
    use super::super::ring::tests::ring_with;
    use super::*;

    /// Records of 12 bytes with these times.
    fn timed(times: std::ops::Range<u32>) -> Vec<u8> {
        times.flat_map(|time| [0x8008_1001, time, 0]).flat_map(u32::to_ne_bytes).collect()
    }

    fn pass_of(windows: &[(u32, Vec<u8>)]) -> Vec<u8> {
        windows
            .iter()
            .flat_map(|(cpu, window)| [&window_header(*cpu, window.len())[..], window].concat())
            .collect()
    }

    #[test]
    fn threads_give_the_same_pass_in_cpu_order() {
        let busy =
            [(0, timed(0..70_000)), (1, timed(5..6)), (4, timed(1..80_000)), (7, timed(9..60_000))];
        for threads in [1, 8] {
            let mut rings: Vec<_> = busy
                .iter()
                .map(|(cpu, window)| ring_with(*cpu, 1 << 20, 1 << 19, window).unwrap())
                .collect();
            rings.insert(2, ring_with(2, 4088, 8, &[]).unwrap());
            let mut space = Space { threads: Some(threads), ..Space::default() };
            let pieces = space.drain(&mut rings).unwrap();
            assert!(pieces.concat() == pass_of(&busy) && pieces.len() == threads.min(2));
            assert!(space.drain(&mut rings).unwrap().is_empty());
        }
    }

    #[test]
    fn a_busy_and_a_quiet_cpu_are_cut_at_one_time() {
        let pass = pass_of(&[(0, timed(0..100)), (1, timed(90..100)), (2, timed(0..10))]);
        let expected = pass_of(&[(0, timed(70..100)), (1, timed(90..100))]);
        assert_eq!(newest_part(&pass, expected.len() + WINDOW_HEADER), expected);
    }

    #[test]
    fn the_memory_ring_keeps_the_newest_whole_records() {
        for limit in [200, 1000, 5000, 20_000] {
            let mut newest = Newest::new(limit);
            for start in (0..1000).step_by(100) {
                newest.push(pass_of(&[
                    (0, timed(start..start + 100)),
                    (1, timed(start..start + 100)),
                ]));
            }
            let file = Vec::from(newest.finish()).concat();
            assert!((limit / 2..=limit).contains(&file.len()), "{} of {limit}", file.len());
            for cpu in 0..2 {
                let own = windows(&file)
                    .filter(|window| window.0 == cpu)
                    .flat_map(|(_, window)| records(window));
                let times: Vec<_> = own.filter_map(time).collect();
                assert_eq!(times, Vec::from_iter(1000 - count_records(&file) / 2..1000));
            }
        }
    }
}
