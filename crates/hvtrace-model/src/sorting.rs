//! Sorting where size matters more than speed.
//!
//! Each use of the standard sorts, and of `collect` into a `BTreeMap`, compiles to 5 KB of its own.
//! The static binaries cannot afford that for every table.

use std::cmp::Ordering;
use std::collections::BTreeMap;

/// For the rows of reports.
pub trait SortRows<T> {
    /// As `sort_by_key`.
    fn sort_rows<K: Ord>(&mut self, key: impl Fn(&T) -> K);
}

impl<T> SortRows<T> for [T] {
    fn sort_rows<K: Ord>(&mut self, key: impl Fn(&T) -> K) {
        for (a, b) in swaps(self.len(), &|a, b| key(&self[a]).cmp(&key(&self[b]))) {
            self.swap(a, b);
        }
    }
}

fn swaps(length: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<(usize, usize)> {
    let (mut sources, mut swaps) = (Vec::from_iter(0..length), Vec::new());
    sources.sort_by(|&a, &b| compare(a, b));
    for start in 0..length {
        // Round one cycle of the permutation, marking each place as settled.
        let mut place = start;
        while let source = std::mem::replace(&mut sources[place], place)
            && source != start
        {
            swaps.push((place, source));
            place = source;
        }
    }
    swaps
}

/// As `collect`.
pub fn map_of<K: Ord, V>(entries: impl IntoIterator<Item = (K, V)>) -> BTreeMap<K, V> {
    let mut map = BTreeMap::new();
    map.extend(entries);
    map
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_end_as_the_stable_sort_leaves_them() {
        for length in 0..60u32 {
            let mut rows = Vec::from_iter((0..length).map(|n| ((n * n * 7 + length) % 11, n)));
            let mut expected = rows.clone();
            expected.sort_by_key(|row| row.0);
            rows.sort_rows(|row| row.0);
            assert_eq!(rows, expected);
        }
    }
}
