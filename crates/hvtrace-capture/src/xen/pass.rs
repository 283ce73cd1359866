//! One pass over the buffers, in xentrace's format: a window for each CPU that has records.
//!
//! xenalyze finds CPUs by following windows in rising order, so passes are written, and dropped, whole.

use std::collections::VecDeque;
use std::thread;

use super::error::Result;
use super::records::{WINDOW_HEADER, records, window_header, windows};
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
        while self.bytes > self.limit
            && let Some(oldest) = self.passes.pop_front()
        {
            self.bytes -= oldest.len();
            // Dropping a pass that is large for the limit would leave little or nothing.
            if self.bytes < self.limit / 2 {
                let tail = newest_part(&oldest, self.limit - self.bytes);
                self.bytes += tail.len();
                self.passes.push_front(tail);
            }
        }
    }

    pub fn passes(&self) -> impl Iterator<Item = &[u8]> {
        self.passes.iter().map(Vec::as_slice)
    }
}

/// The same share of each window's newest records, in `room` bytes at most.
fn newest_part(pass: &[u8], room: usize) -> Vec<u8> {
    let mut part = Vec::new();
    for (cpu, mut window) in windows(pass) {
        let share =
            ((WINDOW_HEADER + window.len()) as u128 * room as u128 / pass.len() as u128) as usize;
        while WINDOW_HEADER + window.len() > share && !window.is_empty() {
            window = &window[records(window).next().map_or(window.len(), <[u8]>::len)..];
        }
        if !window.is_empty() {
            part.extend(window_header(cpu, window.len()));
            part.extend(window);
        }
    }
    part
}

#[cfg(test)]
mod tests {
    use super::super::records::time;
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
    fn the_memory_ring_keeps_the_newest_whole_records() {
        for limit in [200, 1000, 5000, 20_000] {
            let mut newest = Newest::new(limit);
            for start in (0..1000).step_by(100) {
                newest.push(&pass_of(&[
                    (0, timed(start..start + 100)),
                    (1, timed(start..start + 100)),
                ]));
            }
            let file = newest.passes().collect::<Vec<_>>().concat();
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
