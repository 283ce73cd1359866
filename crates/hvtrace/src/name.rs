//! Short text of a fixed size.

use core::fmt;

/// UTF-8 text in `N` bytes, padded with zeros. From a pool it may hold control characters.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Name<const N: usize>(pub(crate) [u8; N]);

impl<const N: usize> Name<N> {
    /// Takes as many whole characters as fit.
    pub fn new(text: &str) -> Self {
        Self::from_bytes(text.as_bytes())
    }

    /// Takes the bytes before the first zero or invalid character, as far as they fit.
    pub(crate) fn from_bytes(bytes: &[u8]) -> Self {
        let mut name = [0; N];
        name.iter_mut().zip(valid_prefix(bytes, N).bytes()).for_each(|(to, from)| *to = from);
        Self(name)
    }

    /// The text, without its padding.
    pub fn as_str(&self) -> &str {
        valid_prefix(&self.0, N)
    }
}

fn valid_prefix(bytes: &[u8], limit: usize) -> &str {
    let bytes = bytes.get(..limit).unwrap_or(bytes);
    let text = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
    text.utf8_chunks().next().map_or("", |chunk| chunk.valid())
}

impl<const N: usize> fmt::Debug for Name<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl<const N: usize> fmt::Display for Name<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
