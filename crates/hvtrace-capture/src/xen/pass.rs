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

/// Empties the rings into `space`, on up to `threads` threads. `space` only grows, so that a
/// steady load touches no new memory.
pub fn drain<'a>(rings: &mut [Ring], space: &'a mut Vec<u8>, threads: usize) -> Result<&'a [u8]> {
    let lengths = rings.iter().map(Ring::pending).collect::<Result<Vec<_>>>()?;
    let total =
        lengths.iter().filter(|&&length| length > 0).map(|length| WINDOW_HEADER + length).sum();
    space.resize(space.len().max(total), 0);

    let mut shares: Vec<Vec<_>> =
        (0..(total / BYTES_PER_THREAD).clamp(1, threads)).map(|_| Vec::new()).collect();
    let mut rest = &mut space[..total];
    for (ring, length) in rings.iter_mut().zip(lengths).filter(|&(_, length)| length > 0) {
        let share = (total - rest.len()) * shares.len() / total;
        let window;
        (window, rest) = rest.split_at_mut(WINDOW_HEADER + length);
        let (header, body) = window.split_at_mut(WINDOW_HEADER);
        header.copy_from_slice(&window_header(ring.cpu(), length));
        shares[share].push((ring, body));
    }
    let copy = |share: Vec<(&mut Ring, &mut [u8])>| {
        share.into_iter().for_each(|(ring, body)| ring.take(body))
    };
    thread::scope(|scope| {
        let mut shares = shares.into_iter().filter(|share| !share.is_empty());
        let own = shares.next().unwrap_or_default();
        for share in shares {
            scope.spawn(move || copy(share));
        }
        copy(own);
    });
    Ok(&space[..total])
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

    pub fn push(&mut self, pass: &[u8]) {
        self.passes.push_back(pass.into());
        self.bytes += pass.len();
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
            let mut space = Vec::new();
            assert!(drain(&mut rings, &mut space, threads).unwrap() == pass_of(&busy));
            assert!(drain(&mut rings, &mut space, threads).unwrap().is_empty());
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
                newest.push(&pass_of(&[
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
