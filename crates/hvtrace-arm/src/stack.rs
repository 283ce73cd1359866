//! Walking a guest's chain of frame records. Nothing in that chain is to be trusted.

use crate::{MAX_STACK_FRAMES, PAGE_BYTES};
use core::ops::Range;

const PAGE_OFFSET: u64 = PAGE_BYTES as u64 - 1;

/// The memory of the guest that was interrupted.
pub trait GuestMemory {
    /// The physical addresses of its own RAM, in whole pages.
    fn ram(&self) -> Range<u64>;

    /// Translates a page through both stages, as a read by the interrupted code would. It must
    /// not fault, nor read translation tables from a device.
    fn translate(&self, page: u64) -> Option<u64>;

    /// Reads one word. The address is always aligned, and within [`GuestMemory::ram`].
    fn read(&self, physical: u64) -> u64;
}

/// Fills `callers` with return addresses, innermost first, and says how many there are.
///
/// The walk ends at a record that is null, misaligned, unmapped, outside the guest's RAM or already
/// seen, and after [`MAX_STACK_FRAMES`]. It may go down as well as up: a kernel has several stacks.
pub fn walk_stack(memory: &impl GuestMemory, frame_pointer: u64, callers: &mut [u64]) -> usize {
    let mut reader = Reader { memory, page: 1, physical: 0 };
    let (mut seen, mut highest, mut record) = ([0; MAX_STACK_FRAMES], 0, frame_pointer);
    let limit = callers.len().min(MAX_STACK_FRAMES);
    for depth in 0..limit {
        // A record above all the others cannot be one of them.
        let is_new = record > highest || record != 0 && !seen[..depth].contains(&record);
        let Some((next, caller @ 1..)) = is_new.then(|| reader.record(record)).flatten() else {
            return depth;
        };
        (callers[depth], seen[depth], highest) = (caller, record, highest.max(record));
        record = next;
    }
    limit
}

/// Remembers one translation, since most records share a page with the one before.
struct Reader<'a, M> {
    memory: &'a M,
    /// Not aligned until there is one.
    page: u64,
    physical: u64,
}

impl<M: GuestMemory> Reader<'_, M> {
    #[inline(always)]
    fn record(&mut self, address: u64) -> Option<(u64, u64)> {
        if !address.is_multiple_of(8) {
            return None;
        }
        Some((self.word(address)?, self.word(address.checked_add(8)?)?))
    }

    #[inline(always)]
    fn word(&mut self, address: u64) -> Option<u64> {
        let page = address & !PAGE_OFFSET;
        if page != self.page {
            let physical = self.memory.translate(page)? & !PAGE_OFFSET;
            if !self.memory.ram().contains(&physical) {
                return None;
            }
            (self.page, self.physical) = (page, physical);
        }
        Some(self.memory.read(self.physical | address & PAGE_OFFSET))
    }
}
