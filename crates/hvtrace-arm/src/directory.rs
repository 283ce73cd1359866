//! The page that lists the pools, in little-endian 64-bit words.
//!
//! | Word | Content |
//! |---|---|
//! | 0 | `HVTRDIR1` |
//! | 1 | number of descriptors |
//! | 8 + 8 × *n* | pool id, kind, address, size, then 32 bytes of name padded with zeros |

use crate::Page;
use core::sync::atomic::Ordering::{Relaxed, Release};
use core::sync::atomic::{Ordering, fence};

/// The most pools that a directory lists.
pub const MAX_POOLS: usize = 32;
/// The node under a guest's device-tree root whose `reg` gives the directory and then the control
/// page, each as a big-endian 64-bit address and size. A unit address follows the name.
pub const DEVICE_TREE_NODE: &str = "hvtrace";
/// That node's `compatible` string.
pub const DEVICE_TREE_COMPATIBLE: &str = "hvtrace,eventlib-v1";

const MAGIC: u64 = u64::from_le_bytes(*b"HVTRDIR1");
const ENTRY_WORDS: usize = 8;
const NAME_BYTES: usize = 32;

/// Who writes a pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PoolKind {
    /// The hypervisor's kernel, for itself and for sidekicks.
    Kernel = 0,
    /// A native process.
    Process = 1,
    /// The secure producer.
    Secure = 2,
}

/// Where a pool is. Its contents describe the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descriptor {
    /// The "mempool id" that tools and mask calls take.
    pub id: u32,
    /// Who writes it.
    pub kind: PoolKind,
    /// Guest-physical in a VM's directory, physical in the host's.
    pub address: u64,
    /// Its size in bytes.
    pub size: u64,
    name: [u8; NAME_BYTES],
}

impl Descriptor {
    /// Describes a pool, keeping up to 32 bytes of `name`.
    pub fn new(id: u32, kind: PoolKind, name: &str, address: u64, size: u64) -> Self {
        let name = core::array::from_fn(|i| name.as_bytes().get(i).copied().unwrap_or(0));
        Self { id, kind, address, size, name }
    }

    /// The provider's name, up to the first byte that is not printable ASCII.
    pub fn name(&self) -> &str {
        let length = self.name.iter().take_while(|byte| byte.is_ascii_graphic()).count();
        core::str::from_utf8(&self.name[..length]).unwrap_or_default()
    }
}

/// A directory page. It is written once, before any guest runs.
#[derive(Clone, Copy)]
pub struct Directory<'a>(&'a Page);

impl<'a> Directory<'a> {
    /// Lists the first [`MAX_POOLS`] of `pools` in `page`.
    pub fn publish(page: &'a Page, pools: impl IntoIterator<Item = Descriptor>) -> Self {
        let mut count = 0;
        for (entry, pool) in page.chunks_exact(ENTRY_WORDS).skip(1).take(MAX_POOLS).zip(pools) {
            let name = pool.name.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes));
            let values = [pool.id.into(), pool.kind as u64, pool.address, pool.size];
            for (word, value) in entry.iter().zip(values.into_iter().chain(name)) {
                word.store(value, Relaxed);
            }
            count += 1;
        }
        page[1].store(count, Relaxed);
        // Pairs with the fence in `open`.
        page[0].store(MAGIC, Release);
        Self(page)
    }

    /// The directory in `page`, if it holds one. The page may be mapped read-only.
    pub fn open(page: &'a Page) -> Option<Self> {
        let magic = page[0].load(Relaxed);
        // Pairs with the store in `publish`.
        fence(Ordering::Acquire);
        (magic == MAGIC).then_some(Self(page))
    }

    /// The pools, leaving out any of an unknown kind. Their addresses and sizes are unchecked.
    pub fn pools(&self) -> impl Iterator<Item = Descriptor> + use<'a> {
        let count = self.0[1].load(Relaxed).min(MAX_POOLS as u64) as usize;
        self.0.chunks_exact(ENTRY_WORDS).skip(1).take(count).filter_map(|entry| {
            let word = |index: usize| entry[index].load(Relaxed);
            let kinds = [PoolKind::Kernel, PoolKind::Process, PoolKind::Secure];
            Some(Descriptor {
                id: word(0).try_into().ok()?,
                kind: kinds.into_iter().find(|&kind| kind as u64 == word(1))?,
                address: word(2),
                size: word(3),
                name: core::array::from_fn(|i| word(4 + i / 8).to_le_bytes()[i % 8]),
            })
        })
    }
}
