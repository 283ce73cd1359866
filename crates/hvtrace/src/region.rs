//! Bounded access to memory that another party may change at any time.
//!
//! The rules: no plain reference ever points into a live pool; every access is a 32-bit atomic or
//! an assembly copy that acts like a run of them; a word is copied out before it is checked; and
//! loads are relaxed and ordered by fences, because the pool may be mapped read-only.

use core::marker::PhantomData;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

#[cfg(not(loom))]
pub(crate) use core::sync::atomic::{AtomicU32 as Word, fence};
#[cfg(loom)]
pub(crate) use loom::sync::atomic::{AtomicU32 as Word, fence};

use crate::store;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Access {
    ReadWrite,
    ReadOnly,
    /// Bytes that nobody changes, at any alignment.
    Frozen,
}

/// The memory of a pool. Its length is ours; its contents prove nothing.
///
/// Past its end, loads give zero and stores do nothing.
#[derive(Clone, Copy, Debug)]
pub struct Region<'a> {
    base: *const Word,
    words: usize,
    access: Access,
    memory: PhantomData<&'a [Word]>,
}

// SAFETY: a region is a shared slice of atomics or of unchanging bytes.
unsafe impl Send for Region<'_> {}
// SAFETY: as above.
unsafe impl Sync for Region<'_> {}

impl<'a> Region<'a> {
    /// A region in this program's own memory, such as a `static`.
    pub const fn new(words: &'a [Word]) -> Self {
        Self::with(words.as_ptr(), words.len(), Access::ReadWrite)
    }

    /// A copy of a pool, such as part of a memory dump. It can only be read.
    pub const fn from_bytes(bytes: &'a [u8]) -> Self {
        Self::with(bytes.as_ptr().cast(), bytes.len() / 4, Access::Frozen)
    }

    /// A mapping that can be read and written.
    ///
    /// # Safety
    /// `base` is aligned to four bytes. `bytes` bytes stay mapped for `'a`, and this program
    /// touches them only through regions or 32-bit atomics.
    pub const unsafe fn from_raw(base: *mut u8, bytes: usize) -> Self {
        Self::with(base.cast_const().cast(), bytes / 4, Access::ReadWrite)
    }

    /// A mapping that is never written through this region.
    ///
    /// # Safety
    /// As for [`Region::from_raw`].
    pub const unsafe fn from_raw_read_only(base: *const u8, bytes: usize) -> Self {
        Self::with(base.cast(), bytes / 4, Access::ReadOnly)
    }

    const fn with(base: *const Word, words: usize, access: Access) -> Self {
        Self { base, words, access, memory: PhantomData }
    }

    /// The size in bytes.
    pub const fn bytes(&self) -> usize {
        self.words * 4
    }

    pub(crate) fn is_writable(&self) -> bool {
        self.access == Access::ReadWrite
    }

    /// The part of `words` words from word `at` that lies inside this region.
    pub(crate) fn slice(&self, at: usize, words: usize) -> Self {
        let at = at.min(self.words);
        Self::with(self.base.wrapping_add(at), words.min(self.words - at), self.access)
    }

    /// The words themselves; none unless the region is writable.
    pub(crate) fn atomics(&self) -> &'a [Word] {
        if !self.is_writable() || self.words == 0 {
            return &[];
        }
        // SAFETY: the constructors of writable regions vouch for alignment, length and lifetime.
        unsafe { core::slice::from_raw_parts(self.base, self.words) }
    }

    pub(crate) fn load(&self, at: usize) -> u32 {
        if at >= self.words {
            return 0;
        }
        // SAFETY: `at` is in bounds. Frozen bytes do not change; live words are aligned atomics.
        u32::from_le(unsafe {
            match self.access {
                Access::Frozen => self.base.cast::<u32>().add(at).read_unaligned(),
                _ => (*self.base.add(at)).load(Relaxed),
            }
        })
    }

    /// The partner of [`Region::store_release`] on the same word.
    pub(crate) fn load_acquire(&self, at: usize) -> u32 {
        let value = self.load(at);
        fence(Acquire);
        value
    }

    pub(crate) fn load_all<const N: usize>(&self, at: usize) -> [u32; N] {
        core::array::from_fn(|i| self.load(at + i))
    }

    pub(crate) fn store(&self, at: usize, value: u32) {
        if let Some(word) = self.atomics().get(at) {
            word.store(value.to_le(), Relaxed);
        }
    }

    /// The partner of [`Region::load_acquire`] on the same word.
    pub(crate) fn store_release(&self, at: usize, value: u32) {
        if let Some(word) = self.atomics().get(at) {
            word.store(value.to_le(), Release);
        }
    }

    pub(crate) fn store_all(&self, at: usize, values: &[u32]) {
        for (i, &value) in values.iter().enumerate() {
            self.store(at + i, value);
        }
    }

    /// Fills `out` with the bytes from word `at` on.
    pub(crate) fn copy_out(&self, at: usize, out: &mut [u8]) {
        let source = self.slice(at, out.len() / 4);
        let (whole, rest) = out.split_at_mut(source.bytes());
        // SAFETY: `slice` kept `source` in bounds, and `whole` has exactly its size.
        unsafe {
            match self.access {
                Access::Frozen => whole.as_mut_ptr().copy_from(source.base.cast(), whole.len()),
                _ => store::load_bytes(source.base, whole),
            }
        }
        for (i, bytes) in rest.chunks_mut(4).enumerate() {
            let word = self.load(at.saturating_add(source.words + i)).to_le_bytes();
            bytes.iter_mut().zip(word).for_each(|(to, from)| *to = from);
        }
    }
}

/// The low and high word of `value`.
#[inline(always)]
pub(crate) const fn split(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

#[inline(always)]
pub(crate) const fn join(low: u32, high: u32) -> u64 {
    (high as u64) << 32 | low as u64
}

/// The little-endian words of `bytes`, padded with zeros.
pub(crate) fn words_of<const N: usize>(bytes: &[u8]) -> [u32; N] {
    let (words, _) = bytes.as_chunks();
    core::array::from_fn(|i| words.get(i).map_or(0, |word| u32::from_le_bytes(*word)))
}

/// The inverse of [`words_of`].
pub(crate) fn put_words(out: &mut [u8], words: &[u32]) {
    for (to, word) in out.as_chunks_mut().0.iter_mut().zip(words) {
        *to = word.to_le_bytes();
    }
}
