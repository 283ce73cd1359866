//! A pool's pages, and where each has been found in a dump.

use std::collections::BTreeSet;
use std::iter::successors;
use std::ops::Range;

use crate::Input;

/// Larger pages are runs of these.
pub(super) const PAGE_BYTES: usize = 4096;

/// The pages that a pool may have: those with certain numbers, modulo a power of two.
pub(super) struct Colours {
    period: u64,
    own: BTreeSet<u64>,
}

impl Colours {
    fn of(place: u64, period: u64) -> u64 {
        place / PAGE_BYTES as u64 % period
    }

    pub fn contains(&self, place: u64) -> bool {
        self.own.contains(&Self::of(place, self.period))
    }
}

/// A pool that is being put together from the pages of a file.
pub(super) struct Pages<'a> {
    pub input: &'a Input,
    /// The bytes of the first page that lie before the pool.
    lead: usize,
    /// The file offset of each page, once it is known.
    pub places: Vec<Option<u64>>,
    taken: BTreeSet<u64>,
    /// The pool's bytes, which are zero where its pages are not known.
    pub image: Vec<u8>,
}

impl<'a> Pages<'a> {
    /// For the first `bytes` bytes of the pool whose header is at `offset`.
    pub fn new(input: &'a Input, offset: u64, bytes: usize) -> Self {
        // In a core file, memory starts at any offset. The pool is taken to start a page.
        let is_raw = !input.head().starts_with(b"\x7fELF");
        let lead = if is_raw { (offset % PAGE_BYTES as u64) as usize } else { 0 };
        let places = vec![None; (lead + bytes).div_ceil(PAGE_BYTES)];
        let mut pages = Self { input, lead, places, taken: BTreeSet::new(), image: vec![0; bytes] };
        pages.set(0, offset - lead as u64);
        pages
    }

    /// The page that holds byte `at` of the pool.
    pub fn page_of(&self, at: usize) -> usize {
        (self.lead + at) / PAGE_BYTES
    }

    /// Where in its page that byte is.
    pub fn offset_in_page(&self, at: usize) -> usize {
        (self.lead + at) % PAGE_BYTES
    }

    /// The bytes of the pool that a page holds.
    pub fn bytes_of(&self, page: usize) -> Range<usize> {
        let start = (page * PAGE_BYTES).saturating_sub(self.lead);
        start..((page + 1) * PAGE_BYTES - self.lead).min(self.image.len())
    }

    pub fn is_taken(&self, place: u64) -> bool {
        self.taken.contains(&place)
    }

    /// Takes the file's page at `place` for page number `page`.
    pub fn set(&mut self, page: usize, place: u64) {
        self.clear(page);
        let bytes = self.bytes_of(page);
        let from = place + self.offset_in_page(bytes.start) as u64;
        self.input.read_at(from, &mut self.image[bytes]);
        self.places[page] = Some(place);
        self.taken.insert(place);
    }

    pub fn clear(&mut self, page: usize) {
        if let Some(place) = self.places[page].take() {
            self.taken.remove(&place);
            let bytes = self.bytes_of(page);
            self.image[bytes].fill(0);
        }
    }

    /// The offsets of the file's other pages: those after `place`, and then those before it. Long
    /// runs of zeros are passed over.
    pub fn after(&self, place: u64) -> impl Iterator<Item = u64> + use<'a> {
        let input = self.input;
        let page = PAGE_BYTES as u64;
        let first_from = move |at: u64| at + (input.skip_zeros(at) - at) / page * page;
        let within = move |range: Range<u64>| {
            let next = move |&at: &u64| Some(first_from(at + page));
            successors(Some(first_from(range.start)), next).take_while(move |&at| at < range.end)
        };
        within(place + page..input.len()).chain(within(place % page..place))
    }

    /// The narrowest colouring that the known pages bear out, each colour at least twice on average.
    pub fn colours(&self) -> Option<Colours> {
        const MOST_COLOURS: u64 = 1 << 10;
        let colouring = |period| Colours {
            period,
            own: self.taken.iter().map(|&place| Colours::of(place, period)).collect(),
        };
        let share = |colours: &Colours| colours.own.len() as u64 * (MOST_COLOURS / colours.period);
        let all = (1..=MOST_COLOURS.ilog2()).map(|bits| colouring(1 << bits));
        let borne_out = all.filter(|colours| self.taken.len() >= 2 * colours.own.len());
        borne_out.filter(|colours| share(colours) < MOST_COLOURS).min_by_key(share)
    }

    /// Whether any page lies elsewhere than it would in one run of memory.
    pub fn is_scattered(&self) -> bool {
        let in_a_run = (self.places[0].unwrap_or(0)..).step_by(PAGE_BYTES);
        self.places.iter().zip(in_a_run).any(|(place, run)| place.is_some_and(|place| place != run))
    }
}
