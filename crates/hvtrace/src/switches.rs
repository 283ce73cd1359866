//! Which events are logged: a mask of 64 groups, and a switch for each event.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::MAX_EVENT_ID;
use crate::journal::Journal;
use crate::region::{Region, join, split};

const IDS: usize = MAX_EVENT_ID as usize + 1;
const BITMAP_WORDS: usize = IDS / 32;

/// One of a provider's 64 groups of events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Group(u8);

impl Group {
    /// The group with this bit in the mask.
    ///
    /// # Panics
    /// If `bit` is 64 or more.
    pub const fn new(bit: u8) -> Self {
        assert!(bit < 64, "a group's bit must be below 64");
        Self(bit)
    }

    /// Its bit's number.
    pub const fn bit(self) -> u8 {
        self.0
    }

    /// A mask of this group alone.
    pub const fn mask(self) -> u64 {
        1 << self.0
    }
}

/// A choice of events: those whose group is in the mask and whose own switch is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    /// A bit for each group.
    pub mask: u64,
    /// Bit `id % 32` of word `id / 32` is set if that event is switched off.
    pub off: [u32; BITMAP_WORDS],
}

impl Settings {
    /// The groups in `mask`, with every event's switch on.
    pub const fn new(mask: u64) -> Self {
        Self { mask, off: [0; BITMAP_WORDS] }
    }

    /// Sets one event's own switch.
    pub fn switch(&mut self, id: u16, on: bool) {
        if let Some(word) = self.off.get_mut(usize::from(id / 32)) {
            *word = *word & !(1 << (id % 32)) | u32::from(!on) << (id % 32);
        }
    }

    /// Whether event `id`, of the group with this bit, is logged.
    pub fn allows(&self, id: u16, group: u8) -> bool {
        let is_on = |word: &u32| word >> (id % 32) & 1 == 0;
        self.mask.unbounded_shr(group.into()) & 1 != 0
            && self.off.get(usize::from(id / 32)).is_some_and(is_on)
    }
}

/// An entry in a pool's history of settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Change {
    /// Counts from 0, the settings that the pool was made with.
    pub number: u32,
    /// When the settings took effect, by the pool's clock.
    pub time: u64,
    /// The settings from then on.
    pub settings: Settings,
}

impl Change {
    pub(crate) fn publish(journal: Journal<'_>, number: u32, time: u64, settings: &Settings) {
        journal.publish(number, |slot| {
            slot.store_all(0, &split(time));
            slot.store_all(2, &split(settings.mask));
            // The slot ends with the schema's last id, and stores past its end do nothing.
            slot.store_all(4, &settings.off);
        });
    }

    pub(crate) fn read(journal: Journal<'_>, number: u32) -> Option<Self> {
        journal.read(number, |slot| {
            let [time_low, time_high, mask_low, mask_high] = slot.load_all(0);
            let settings = Settings { mask: join(mask_low, mask_high), off: slot.load_all(4) };
            Self { number, time: join(time_low, time_high), settings }
        })
    }
}

/// The settings in force, worked out to one bit for each event so that logging tests only that.
///
/// A kernel keeps this in a `static`, out of reach of readers; a process has it in its pool.
/// Accesses are relaxed: a change orders nothing else, and reaches each CPU a moment later.
#[derive(Debug)]
#[repr(C)]
pub struct Switches {
    /// Bit `id % 32` of word `id / 32`. The C header reads this and `mask`.
    enabled: [AtomicU32; BITMAP_WORDS],
    mask: [AtomicU32; 2],
    off: [AtomicU32; BITMAP_WORDS],
    /// A byte for each id: its group's bit plus one, or 0 if there is no such event.
    groups: [AtomicU32; IDS / 4],
}

impl Switches {
    /// Everything off, until a pool is made with these switches.
    pub const fn new() -> Self {
        const fn zeros<const N: usize>() -> [AtomicU32; N] {
            [const { AtomicU32::new(0) }; N]
        }
        Self { enabled: zeros(), mask: zeros(), off: zeros(), groups: zeros() }
    }

    pub(crate) fn in_pool(region: Region<'_>) -> Option<&Self> {
        let words = region.atomics();
        // SAFETY: `Self` is nothing but `AtomicU32`s, and there are enough of them.
        (!cfg!(loom) && size_of_val(words) >= size_of::<Self>())
            .then(|| unsafe { &*words.as_ptr().cast() })
    }

    /// Whether event `id` is to be logged.
    #[inline(always)]
    pub fn is_on(&self, id: u16) -> bool {
        self.enabled.get(usize::from(id / 32)).is_some_and(|word| load(word) & 1 << (id % 32) != 0)
    }

    /// Whether `group` is in the mask.
    #[inline(always)]
    pub fn enabled(&self, group: Group) -> bool {
        load(&self.mask[usize::from(group.0 / 32 % 2)]) & 1 << (group.0 % 32) != 0
    }

    /// The mask of groups.
    pub fn mask(&self) -> u64 {
        join(load(&self.mask[0]), load(&self.mask[1]))
    }

    /// The mask and each event's own switch.
    pub fn settings(&self) -> Settings {
        Settings { mask: self.mask(), off: self.off.each_ref().map(load) }
    }

    /// Replaces the table of groups with these pairs of id and group bit.
    pub(crate) fn define(&self, events: impl Iterator<Item = (u16, u8)>) {
        self.groups.iter().for_each(|word| store(word, 0));
        for (id, group) in events {
            if let Some(word) = self.groups.get(usize::from(id / 4)) {
                store(word, load(word) | u32::from(group + 1) << (id % 4 * 8));
            }
        }
    }

    pub(crate) fn apply(&self, settings: &Settings) {
        let (groups, _) = self.groups.as_chunks::<8>();
        for (i, groups) in groups.iter().enumerate() {
            let mut in_mask = 0;
            for (j, four) in groups.iter().map(load).enumerate().filter(|&(_, four)| four != 0) {
                for (k, group) in four.to_le_bytes().into_iter().enumerate() {
                    let bit = settings.mask.unbounded_shr(u32::from(group).wrapping_sub(1)) & 1;
                    in_mask |= (bit as u32) << (j * 4 + k);
                }
            }
            store(&self.enabled[i], in_mask & !settings.off[i]);
            store(&self.off[i], settings.off[i]);
        }
        self.mask.iter().zip(split(settings.mask)).for_each(|(word, half)| store(word, half));
    }
}

impl Default for Switches {
    fn default() -> Self {
        Self::new()
    }
}

#[inline(always)]
fn load(word: &AtomicU32) -> u32 {
    u32::from_le(word.load(Relaxed))
}

fn store(word: &AtomicU32, value: u32) {
    word.store(value.to_le(), Relaxed);
}
