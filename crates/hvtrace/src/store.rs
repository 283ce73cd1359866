//! Unchecked copies into and out of a ring.
//!
//! A reader may race with these under `overwrite`, so each acts as a run of relaxed atomic
//! accesses. Compilers neither merge nor vectorise atomics; assembly does it where that pays.

use core::sync::atomic::Ordering::Relaxed;

use crate::region::Word;

/// What the copy loops move in one turn.
const BLOCK_BYTES: usize = 32;

/// # Safety
/// Two words at `to` are writable.
#[inline(always)]
pub(crate) unsafe fn store_pair<const AT: usize>(to: *const Word, first: u32, second: u32) {
    #[cfg(all(target_arch = "aarch64", not(any(loom, miri))))]
    // SAFETY: the caller vouches for the words. `stp` stores each of them atomically.
    unsafe {
        core::arch::asm!(
            "stp {0:w}, {1:w}, [{2}, #{3}]",
            in(reg) first.to_le(), in(reg) second.to_le(), in(reg) to, const AT * 4,
            options(nostack, preserves_flags),
        );
    }
    #[cfg(all(target_arch = "x86_64", not(any(loom, miri))))]
    // SAFETY: the caller vouches for the words. The store splits, if at all, at a cache line and
    // so between them. It is one store because their number is what limits an event's speed.
    unsafe {
        core::arch::asm!(
            "mov [{1} + {2}], {0}",
            in(reg) crate::region::join(first, second), in(reg) to, const AT * 4,
            options(nostack, preserves_flags),
        );
    }
    #[cfg(any(loom, miri, not(any(target_arch = "aarch64", target_arch = "x86_64"))))]
    // SAFETY: the caller vouches for the words.
    unsafe {
        (*to.add(AT)).store(first.to_le(), Relaxed);
        (*to.add(AT + 1)).store(second.to_le(), Relaxed);
    }
}

/// Stores a record's two header words and its fixed fields.
///
/// # Safety
/// `2 + fixed.len()` words at `to` are writable.
#[inline(always)]
pub(crate) unsafe fn store_record(to: *const Word, header: [u32; 2], fixed: &[u32]) {
    // SAFETY: the caller vouches for the words; each pair is matched against `fixed` first.
    unsafe {
        store_pair::<0>(to, header[0], header[1]);
        let mut done = 0;
        // Unrolled by hand, because the offset of `stp` has to be a constant.
        macro_rules! pairs {
            ($($at:literal)*) => {$(
                if let Some(&[first, second]) = fixed.get($at - 2..$at) {
                    store_pair::<$at>(to, first, second);
                    done = $at;
                }
            )*};
        }
        pairs!(2 4 6 8);
        for (i, word) in fixed.iter().enumerate().skip(done) {
            (*to.add(2 + i)).store(word.to_le(), Relaxed);
        }
    }
}

/// Stores `bytes`, padded with zeros to a whole word.
///
/// # Safety
/// `bytes.len().div_ceil(4)` words at `to` are writable.
#[inline]
pub(crate) unsafe fn store_bytes(to: *const Word, bytes: &[u8]) {
    let (words, rest) = bytes.as_chunks::<4>();
    // SAFETY: the caller vouches for the words, and no index reaches past them.
    unsafe {
        let done = bulk_copy(to.cast_mut().cast(), bytes.as_ptr(), words.len() * 4) / 4;
        for (i, word) in words.iter().enumerate().skip(done) {
            (*to.add(i)).store(u32::from_ne_bytes(*word), Relaxed);
        }
        if !rest.is_empty() {
            let last = rest.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
            (*to.add(words.len())).store(last.to_le(), Relaxed);
        }
    }
}

/// Fills the whole words of `out`.
///
/// # Safety
/// `out.len() / 4` words at `from` are readable.
pub(crate) unsafe fn load_bytes(from: *const Word, out: &mut [u8]) {
    let (words, _) = out.as_chunks_mut::<4>();
    // SAFETY: the caller vouches for the words, and no index reaches past them.
    unsafe {
        // On Arm a reader may map the pool as device memory, where only aligned loads work.
        let done = match cfg!(target_arch = "x86_64") {
            true => bulk_copy(words.as_mut_ptr().cast(), from.cast(), words.len() * 4) / 4,
            false => 0,
        };
        for (i, word) in words.iter_mut().enumerate().skip(done) {
            *word = (*from.add(i)).load(Relaxed).to_ne_bytes();
        }
    }
}

/// Copies as many leading bytes as this processor can do quickly, and returns their number.
///
/// # Safety
/// `bytes`, a multiple of four, are readable at `from` and writable at `to`.
#[inline]
#[allow(unused_variables, unreachable_code)]
unsafe fn bulk_copy(to: *mut u8, from: *const u8, bytes: usize) -> usize {
    if bytes < BLOCK_BYTES || cfg!(any(loom, miri)) {
        return 0;
    }
    // A string instruction is slow to start. Kernels are built without these registers.
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    if bytes < 1024 {
        // SAFETY: the caller vouches for both ranges; the count is a non-zero multiple of 32.
        unsafe {
            core::arch::asm!(
                "2: movups {a}, [{from} + {left} - 16]",
                "movups {b}, [{from} + {left} - 32]",
                "movups [{to} + {left} - 16], {a}",
                "movups [{to} + {left} - 32], {b}",
                "sub {left}, 32",
                "jne 2b",
                to = in(reg) to, from = in(reg) from, left = inout(reg) bytes & !31 => _,
                a = out(xmm_reg) _, b = out(xmm_reg) _,
                options(nostack),
            );
        }
        return bytes & !31;
    }
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the caller vouches for both ranges. The accesses of one string instruction are
    // unordered among themselves, but keep their order with those before and after it.
    unsafe {
        core::arch::asm!(
            "rep movsb",
            inout("rdi") to => _, inout("rsi") from => _, inout("rcx") bytes => _,
            options(nostack, preserves_flags),
        );
        return bytes;
    }
    // Not on bare metal, where unaligned accesses may fault.
    #[cfg(all(target_arch = "aarch64", not(target_os = "none")))]
    // SAFETY: the caller vouches for both ranges; the count is a non-zero multiple of 32.
    unsafe {
        core::arch::asm!(
            "2: ldp {a}, {b}, [{from}], #16",
            "ldp {c}, {d}, [{from}], #16",
            "stp {a}, {b}, [{to}], #16",
            "stp {c}, {d}, [{to}], #16",
            "subs {left}, {left}, #32",
            "b.ne 2b",
            to = inout(reg) to => _, from = inout(reg) from => _,
            left = inout(reg) bytes & !31 => _,
            a = out(reg) _, b = out(reg) _, c = out(reg) _, d = out(reg) _,
            options(nostack),
        );
        return bytes & !31;
    }
    0
}
