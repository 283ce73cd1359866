//! A map from codes to their sums, for those that are searched at nearly every event.

use foldhash::HashMap;

use super::merge::Merge;
use hvtrace_engine::CodeId;
use hvtrace_engine::warming::{warm, warm_all};

/// A hash map behind a table of guesses, which costs a quarter as much when it guesses right.
#[derive(Clone, Debug)]
pub(super) struct CodeMap<V> {
    entries: Vec<(CodeId, V)>,
    positions: HashMap<CodeId, usize>,
    /// Where a code with each [`CodeId::digest`] was last found. Any value is safe.
    guesses: [u8; GUESSES],
}

const GUESSES: usize = 128;

impl<V> Default for CodeMap<V> {
    fn default() -> Self {
        Self { entries: Vec::new(), positions: HashMap::default(), guesses: [0; GUESSES] }
    }
}

impl<V: Default> CodeMap<V> {
    /// The value of `code`, added if it is new.
    #[inline(always)]
    pub fn slot(&mut self, code: CodeId) -> &mut V {
        let guess = usize::from(self.guesses[code.digest() % GUESSES]);
        if self.entries.get(guess).is_some_and(|entry| entry.0 == code) {
            return &mut self.entries[guess].1;
        }
        self.search(code)
    }

    #[cold]
    fn search(&mut self, code: CodeId) -> &mut V {
        let position = *self.positions.entry(code).or_insert_with(|| {
            self.entries.push((code, V::default()));
            self.entries.len() - 1
        });
        self.guesses[code.digest() % GUESSES] = position as u8;
        &mut self.entries[position].1
    }

    /// Asks for the memory that a search will read, once the map itself has arrived.
    #[inline]
    pub fn warm_entries(&self) {
        warm_all(&self.entries);
    }

    /// As [`CodeMap::warm_entries`], for a search for `code`.
    #[inline]
    pub fn warm_entry(&self, code: CodeId) {
        let guess = usize::from(self.guesses[code.digest() % GUESSES]);
        self.entries.get(guess).into_iter().for_each(warm);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&CodeId, &V)> {
        self.entries.iter().map(|(code, value)| (code, value))
    }
}

impl<V: Merge + Default> Merge for CodeMap<V> {
    fn merge(&mut self, other: &Self) {
        other.iter().for_each(|(&code, theirs)| self.slot(code).merge(theirs));
    }
}
