//! The CRC-32 of frames as they are written, which is most of what a recorder computes.
//!
//! `crc32fast` uses the processor's instructions for it. The default CPU of QEMU has none, and its
//! tables take several times as many instructions as `fold`.

/// Sums up frames, and keeps the space for that.
#[derive(Default)]
pub struct Checksum {
    #[cfg(target_arch = "x86_64")]
    space: Vec<fold::Word>,
}

impl Checksum {
    /// The checksum of `pieces`, one after another.
    pub fn of(&mut self, pieces: &[&[u8]]) -> u32 {
        pieces.iter().fold(0, |so_far, piece| self.update(so_far, piece))
    }

    fn update(&mut self, so_far: u32, bytes: &[u8]) -> u32 {
        #[cfg(target_arch = "x86_64")]
        if !is_x86_feature_detected!("pclmulqdq") {
            return fold::update(so_far, bytes, &mut self.space);
        }
        by_library(so_far, bytes)
    }
}

fn by_library(so_far: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(so_far);
    hasher.update(bytes);
    hasher.finalize()
}

/// Sam Russell's method, Chorba. The CRC's polynomial divides x^300 + x^155 + x^117 + x^89 + 1, and
/// so its 128th power, in which each term moves by whole 16-byte words. Hence a word can be dropped
/// if it is XORed into the words 145, 183, 211 and 300 places on, until only the last 300 are left.
#[cfg(target_arch = "x86_64")]
mod fold {
    use std::arch::x86_64::{__m128i, _mm_xor_si128};

    use super::by_library;

    const REACH: usize = 300;
    /// Words in one turn of the loop.
    const STEP: usize = 10;
    /// What is folded at a time, so that the space stays small.
    const MOST_BYTES: usize = 128 << 10;

    #[derive(Clone, Copy)]
    #[repr(align(16))]
    pub struct Word(#[allow(dead_code)] u128);

    pub fn update(so_far: u32, bytes: &[u8], space: &mut Vec<Word>) -> u32 {
        bytes.chunks(MOST_BYTES).fold(so_far, |so_far, bytes| piece(so_far, bytes, space))
    }

    fn piece(so_far: u32, bytes: &[u8], space: &mut Vec<Word>) -> u32 {
        let dropped = (bytes.len() / 16).saturating_sub(REACH) / STEP * STEP;
        if dropped < REACH {
            return by_library(so_far, bytes);
        }
        // What comes before the start, the dropped words, zeros in place of the kept, and the kept.
        if space.len() < dropped + 3 * REACH {
            space.resize(dropped + 3 * REACH, Word(0));
        }
        // This one reaches only the first word, which is where a CRC's state goes in.
        space[0] = Word((!so_far).into());
        let (input, words) =
            (bytes.as_ptr().cast::<__m128i>(), space.as_mut_ptr().cast::<__m128i>());
        // SAFETY: `bytes` has `dropped + REACH` words and `space` has `dropped + 3 * REACH`, aligned.
        // Any bits are valid in both, and every x86-64 has SSE2.
        let kept = unsafe {
            xor_earlier(input, words, words.add(REACH), dropped);
            words.add(REACH + dropped).write_bytes(0, REACH);
            let kept = words.add(2 * REACH + dropped);
            xor_earlier(input.add(dropped), words.add(dropped), kept, REACH);
            std::slice::from_raw_parts(kept.cast::<u8>(), 16 * REACH)
        };
        by_library(by_library(!0, kept), &bytes[16 * (dropped + REACH)..])
    }

    /// Stores `count` words of `input` in `out`, each with those that reach it. `earlier` starts
    /// `REACH` words before the first, and may run into `out`.
    ///
    /// # Safety
    /// `count` is a multiple of `STEP`. `input` and `out` have that many words, and `earlier` has
    /// `REACH` more. Those two are aligned.
    #[inline(never)]
    unsafe fn xor_earlier(
        mut input: *const __m128i,
        mut earlier: *const __m128i,
        mut out: *mut __m128i,
        count: usize,
    ) {
        // Unrolled by hand, as the static binaries are compiled for size.
        macro_rules! words {
            ($($at:literal)*) => {$(
                let word = _mm_xor_si128(input.add($at).read_unaligned(), *earlier.add($at));
                let word = _mm_xor_si128(word, *earlier.add($at + REACH - 211));
                let word = _mm_xor_si128(word, *earlier.add($at + REACH - 183));
                *out.add($at) = _mm_xor_si128(word, *earlier.add($at + REACH - 145));
            )*};
        }
        for _ in 0..count / STEP {
            // SAFETY: no index passes the lengths that the caller vouches for.
            unsafe {
                words!(0 1 2 3 4 5 6 7 8 9);
                (input, earlier, out) = (input.add(STEP), earlier.add(STEP), out.add(STEP));
            }
        }
    }

    #[test]
    fn folding_gives_the_librarys_sum_at_any_length_and_alignment() {
        let mut state = 1u64;
        let random = |_| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 56) as u8
        };
        let (bytes, mut space) = (Vec::from_iter((0..300_000).map(random)), Vec::new());
        let lengths = [0, 1, 65_536, 299_000, 131_073, 49_152].into_iter().chain(9_590..9_770);
        for (length, so_far) in lengths.zip((0..).map(|n: u32| n.wrapping_mul(0x9e37_79b9))) {
            let bytes = &bytes[length % 17..][..length];
            assert_eq!(update(so_far, bytes, &mut space), by_library(so_far, bytes), "{length}");
        }
    }
}
