//! One CPU's trace buffer: two positions, then the records.
//!
//! Positions count modulo twice the size of the data, so that full and empty differ. Xen writes
//! only outside the stretch from `consumed` to `produced`, and always whole records.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU32, Ordering};

use memmap2::MmapRaw;

use super::error::{Result, XenError};

const HEADER: usize = 8;

/// The reading end of one CPU's trace buffer.
pub struct Ring {
    cpu: u32,
    mapping: MmapRaw,
    /// Ours alone, so no value in shared memory can take a copy out of bounds.
    consumed: usize,
}

impl Ring {
    /// `mapping` is writable and at least a page long.
    pub(super) fn new(cpu: u32, mapping: MmapRaw) -> Result<Self> {
        let mut ring = Self { cpu, mapping, consumed: 0 };
        ring.consumed = ring.positions()[0].load(Ordering::Relaxed) as usize;
        ring.pending().map(|_| ring)
    }

    pub fn cpu(&self) -> u32 {
        self.cpu
    }

    /// How many bytes of records it can hold.
    pub fn capacity(&self) -> usize {
        self.mapping.len() - HEADER
    }

    fn positions(&self) -> &[AtomicU32; 2] {
        // SAFETY: the mapping is page aligned, outlives the reference, and starts with two words
        // that this program touches only as atomics.
        unsafe { &*self.mapping.as_ptr().cast() }
    }

    /// How many bytes of whole records are waiting.
    pub fn pending(&self) -> Result<usize> {
        // Acquire pairs with Xen's write barrier between a record and the position after it.
        let produced = self.positions()[1].load(Ordering::Acquire);
        let (start, end, size) = (self.consumed, produced as usize, self.capacity());
        if start < 2 * size && end < 2 * size && (start | end).is_multiple_of(4) {
            let pending = (end + 2 * size - start) % (2 * size);
            if pending <= size {
                return Ok(pending);
            }
        }
        Err(XenError::BadBuffer { cpu: self.cpu, consumed: start as u32, produced, size })
    }

    /// Fills `out`, and hands the space back to Xen.
    fn take(&mut self, out: &mut [MaybeUninit<u8>]) {
        let size = self.capacity();
        assert!(out.len() <= size);
        let start = self.consumed % size;
        let (to_end, wrapped) = out.split_at_mut(out.len().min(size - start));
        // SAFETY: `start + to_end.len()` is at most `size` by the split, and `wrapped.len()` by
        // the assertion. Xen leaves pending bytes alone until `release`.
        unsafe {
            let data = self.mapping.as_ptr().add(HEADER);
            data.add(start).copy_to_nonoverlapping(to_end.as_mut_ptr().cast(), to_end.len());
            data.copy_to_nonoverlapping(wrapped.as_mut_ptr().cast(), wrapped.len());
        }
        self.release(out.len());
    }

    /// Moves `bytes`, which [`pending`](Self::pending) gave, onto the end of `out`.
    pub fn append_to(&mut self, out: &mut Vec<u8>, bytes: usize) {
        out.reserve(bytes);
        self.take(&mut out.spare_capacity_mut()[..bytes]);
        // SAFETY: `take` has filled that many.
        unsafe { out.set_len(out.len() + bytes) };
    }

    /// Drops the records that are waiting, and says how many bytes they were.
    pub fn discard(&mut self) -> Result<usize> {
        self.pending().inspect(|&bytes| self.release(bytes))
    }

    fn release(&mut self, bytes: usize) {
        self.consumed = (self.consumed + bytes) % (2 * self.capacity());
        // Release keeps our copy before Xen's reuse, which depends on its load of this position.
        self.positions()[0].store(self.consumed as u32, Ordering::Release);
    }
}

#[cfg(test)]
pub(super) mod tests {
    use memmap2::MmapMut;

    use super::*;

    const SIZE: usize = 4096 - HEADER;

    /// A ring in which Xen has written `records` from position `at`.
    pub fn ring_with(cpu: u32, size: usize, at: usize, records: &[u8]) -> Result<Ring> {
        let mut memory = MmapMut::map_anon(HEADER + size).unwrap();
        memory[..4].copy_from_slice(&(at as u32).to_ne_bytes());
        memory[4..8].copy_from_slice(&(((at + records.len()) % (2 * size)) as u32).to_ne_bytes());
        for (index, &byte) in records.iter().enumerate() {
            memory[HEADER + (at + index) % size] = byte;
        }
        Ring::new(cpu, memory.into())
    }

    #[test]
    fn records_come_out_whole_across_both_wraps() {
        for at in [0, 4, SIZE - 4, SIZE, SIZE + 4, 2 * SIZE - 4] {
            for length in [0, 4, 8, SIZE - 4, SIZE] {
                let records: Vec<_> = (0..length).map(|index| (index % 251) as u8).collect();
                let mut ring = ring_with(0, SIZE, at, &records).unwrap();
                let (mut out, pending) = (Vec::new(), ring.pending().unwrap());
                ring.append_to(&mut out, pending);
                assert_eq!(out, records, "from {at}");
                let [consumed, produced] = ring.positions();
                assert_eq!(consumed.load(Ordering::Relaxed), produced.load(Ordering::Relaxed));
            }
        }
    }

    #[test]
    fn impossible_positions_are_an_error() {
        for (at, length) in
            [(2 * SIZE, 0), (2, 4), (0, 6), (0, SIZE + 4), (u32::MAX as usize - 3, 0)]
        {
            let ring = ring_with(3, SIZE, at, &vec![0; length]);
            assert!(
                matches!(ring, Err(XenError::BadBuffer { cpu: 3, .. })),
                "{length} bytes from {at}"
            );
        }
    }
}
