//! The arithmetic of the writer's fast path.
//!
//! A commit word is the number of words used in a chunk, shifted left by 16, plus the number of
//! events in it. One addition moves both, and one comparison checks for room.

use crate::layout::record;

/// An epoch that sends the next event down the slow path, to write a mark first.
pub const NO_EPOCH: usize = usize::MAX;
/// Longer records are clamped to this, which fits no chunk and overflows no commit word.
pub const TOO_MANY_WORDS: usize = 0x7fff;

/// The length of a record, header included.
#[inline(always)]
pub fn record_words(fixed_words: usize, tails: &[&[u8]]) -> usize {
    let add = |words: usize, bytes: &&[u8]| words.saturating_add(1 + bytes.len().div_ceil(4));
    tails.iter().fold(record::HEADER_WORDS + fixed_words, add).min(TOO_MANY_WORDS)
}

/// The commit word after one more event of `words` words.
#[inline(always)]
pub fn step(commit: usize, words: usize) -> usize {
    commit + (words << 16) + 1
}

/// [`step`] for an event of `N` fixed words.
#[inline(always)]
pub fn fixed_step<const N: usize>(commit: usize) -> usize {
    #[cfg(all(target_arch = "aarch64", target_pointer_width = "64", not(miri)))]
    if N + record::HEADER_WORDS < 256 {
        let sum: usize;
        // SAFETY: arithmetic on registers. The compiler would merge the two additions, and then
        // spend two more instructions on building their constant.
        unsafe {
            core::arch::asm!(
                "add {}, {}, #{}, lsl #12",
                lateout(reg) sum, in(reg) commit, const (N + record::HEADER_WORDS) % 256 * 16,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        return sum + 1;
    }
    step(commit, record_words(N, &[]))
}

/// Whether `next` is within `gate`, and the last mark gave the high half of `time`.
#[inline(always)]
pub fn can_append(next: usize, gate: usize, time: u64, epoch: usize) -> bool {
    #[cfg(all(target_arch = "aarch64", target_pointer_width = "64", not(miri)))]
    {
        // SAFETY: comparisons of registers. The compiler would use a branch for each.
        unsafe {
            core::arch::asm!(
                "cmp {epoch}, {time}, lsr #32",
                // If the epochs differ, set the flags to "higher".
                "ccmp {next}, {gate}, #2, eq",
                "b.hi {slow}",
                epoch = in(reg) epoch, time = in(reg) time, next = in(reg) next, gate = in(reg) gate,
                slow = label { return false },
                options(nostack),
            );
        }
        true
    }
    #[cfg(not(all(target_arch = "aarch64", target_pointer_width = "64", not(miri))))]
    {
        // With 64 bits, no time has `NO_EPOCH` as its high half.
        time >> 32 == epoch as u64 && (usize::BITS > 32 || epoch != NO_EPOCH) && next <= gate
    }
}
