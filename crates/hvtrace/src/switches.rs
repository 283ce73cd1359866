//! Which events are logged: a mask of 64 groups, and a switch for each event.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::journal::Journal;
use crate::region::{Region, join, split};
use crate::{MAX_EVENT_ID, Tasks};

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
#[non_exhaustive]
pub struct Settings {
    /// A bit for each group.
    pub mask: u64,
    /// Bit `id % 32` of word `id / 32` is set if that event is switched off.
    #[doc(hidden)]
    pub off: [u32; BITMAP_WORDS],
    /// Nothing is logged, whatever the rest says. Only a [kernel's pool](crate::Config::kernel)
    /// has this and `tasks`.
    pub stopped: bool,
    /// Whose events are logged.
    pub tasks: Tasks,
}

impl Settings {
    /// The groups in `mask`, with every event's switch on.
    pub const fn new(mask: u64) -> Self {
        Self { mask, off: [0; BITMAP_WORDS], stopped: false, tasks: Tasks::ALL }
    }

    /// Sets one event's own switch.
    pub fn switch(&mut self, id: u16, on: bool) {
        if let Some(word) = self.off.get_mut(usize::from(id / 32)) {
            *word = *word & !(1 << (id % 32)) | u32::from(!on) << (id % 32);
        }
    }

    pub(crate) fn needs_kernel(&self) -> bool {
        self.stopped || self.tasks != Tasks::ALL
    }

    /// Whether event `id`, of the group with this bit, is logged.
    pub fn allows(&self, id: u16, group: u8) -> bool {
        let is_on = |word: &u32| word >> (id % 32) & 1 == 0;
        !self.stopped
            && self.mask.unbounded_shr(group.into()) & 1 != 0
            && self.off.get(usize::from(id / 32)).is_some_and(is_on)
    }
}

/// A journal of settings, and whether its entries have a kernel's part.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Changes<'a> {
    pub journal: Journal<'a>,
    pub is_kernel: bool,
}

impl Changes<'_> {
    /// The words of an entry before the events' switches: time, mask, and a kernel's part.
    pub const fn fixed_words(is_kernel: bool) -> usize {
        if is_kernel { 5 + Tasks::WORDS } else { 4 }
    }

    pub fn count(&self) -> u32 {
        self.journal.count()
    }

    pub fn publish(&self, number: u32, time: u64, settings: &Settings) {
        self.journal.publish(number, |slot| {
            slot.store_all(0, &split(time));
            slot.store_all(2, &split(settings.mask));
            if self.is_kernel {
                slot.store(4, settings.stopped.into());
                slot.store_all(5, &settings.tasks.0);
            }
            // The slot ends with the schema's last id, and stores past its end do nothing.
            slot.store_all(Self::fixed_words(self.is_kernel), &settings.off);
        });
    }

    pub fn read(&self, number: u32) -> Option<Change> {
        self.journal.read(number, |slot| {
            let [time_low, time_high, mask_low, mask_high] = slot.load_all(0);
            let settings = Settings {
                mask: join(mask_low, mask_high),
                off: slot.load_all(Self::fixed_words(self.is_kernel)),
                stopped: self.is_kernel && slot.load(4) != 0,
                tasks: if self.is_kernel { Tasks(slot.load_all(5)) } else { Tasks::ALL },
            };
            Change { number, time: join(time_low, time_high), settings }
        })
    }
}

/// An entry in a pool's history of settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// Counts from 0, the settings that the pool was made with.
    pub number: u32,
    /// When the settings took effect, by the pool's clock.
    pub time: u64,
    /// The settings from then on.
    pub settings: Settings,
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
    /// The C header reads the first word, which is 0 if every task is selected.
    tasks: [AtomicU32; Tasks::WORDS],
    /// While stopped: 1, and the mask that a start brings back.
    held: [AtomicU32; 3],
}

impl Switches {
    /// Everything off, until a pool is made with these switches.
    pub const fn new() -> Self {
        const fn zeros<const N: usize>() -> [AtomicU32; N] {
            [const { AtomicU32::new(0) }; N]
        }
        Self {
            enabled: zeros(),
            mask: zeros(),
            off: zeros(),
            groups: zeros(),
            tasks: zeros(),
            held: zeros(),
        }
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

    /// Whether some tasks are left out.
    #[inline(always)]
    #[doc(hidden)]
    pub fn filters_tasks(&self) -> bool {
        load(&self.tasks[0]) != 0
    }

    /// Whether the events of this pid and tid are to be logged.
    #[cold]
    #[inline(never)]
    #[doc(hidden)]
    pub fn selects(&self, (pid, tid): (u32, u32)) -> bool {
        Tasks(self.tasks.each_ref().map(load)).selects(pid, tid)
    }

    /// The groups that are logged now: none, while stopped.
    pub fn mask(&self) -> u64 {
        join(load(&self.mask[0]), load(&self.mask[1]))
    }

    /// The settings in force.
    pub fn settings(&self) -> Settings {
        let [stopped, low, high] = self.held.each_ref().map(load);
        Settings {
            mask: if stopped != 0 { join(low, high) } else { self.mask() },
            off: self.off.each_ref().map(load),
            stopped: stopped != 0,
            tasks: Tasks(self.tasks.each_ref().map(load)),
        }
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
        let (mask, [low, high]) =
            (if settings.stopped { 0 } else { settings.mask }, split(settings.mask));
        store_all(&self.held, &[settings.stopped.into(), low, high]);
        store_all(&self.tasks, &settings.tasks.0);
        let (groups, _) = self.groups.as_chunks::<8>();
        for (i, groups) in groups.iter().enumerate() {
            let mut in_mask = 0;
            for (j, four) in groups.iter().map(load).enumerate().filter(|&(_, four)| four != 0) {
                for (k, group) in four.to_le_bytes().into_iter().enumerate() {
                    let bit = mask.unbounded_shr(u32::from(group).wrapping_sub(1)) & 1;
                    in_mask |= (bit as u32) << (j * 4 + k);
                }
            }
            store(&self.enabled[i], in_mask & !settings.off[i]);
            store(&self.off[i], settings.off[i]);
        }
        store_all(&self.mask, &split(mask));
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

fn store_all(words: &[AtomicU32], values: &[u32]) {
    words.iter().zip(values).for_each(|(word, &value)| store(word, value));
}
