//! The page through which the host, or a debugger, changes the mask. No guest can reach it.
//!
//! The host's [`Directory`](crate::Directory) is the next page. All words are little-endian.
//!
//! | Word | Writer | Content |
//! |---|---|---|
//! | 0 | hypervisor | `HVTRMBX1` |
//! | 1 | hypervisor | physical address of this page |
//! | 2, 3 | hypervisor | global mask and secure mask, for information |
//! | 4, 5 | hypervisor | number of the last request served, and its status |
//! | 8, 9 | host | pool id and new mask |
//! | 10 | host | number of the request: one more than before, written last |

use crate::{CallError, Masks, Page, Permissions, PoolKind, smccc};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::fence;

const ADDRESS: usize = 1;
const GLOBAL_MASK: usize = 2;
const SECURE_MASK: usize = 3;
const SERVED: usize = 4;
const STATUS: usize = 5;
const POOL: usize = 8;
const NEW_MASK: usize = 9;
const REQUESTED: usize = 10;

/// A mailbox page. It holds one request, so host programs must take turns.
#[derive(Clone, Copy)]
pub struct Mailbox<'a>(&'a Page);

/// Identifies a request until it is answered.
#[derive(Clone, Copy, Debug)]
pub struct Ticket(u64);

impl<'a> Mailbox<'a> {
    /// The first eight bytes of the page.
    pub const MAGIC: [u8; 8] = *b"HVTRMBX1";

    /// For the hypervisor: sets up the page, which is at physical `address`.
    pub fn publish(page: &'a Page, address: u64, masks: &Masks) -> Self {
        page.iter().for_each(|word| word.store(0, Relaxed));
        page[ADDRESS].store(address, Relaxed);
        Self(page).show(masks);
        // Pairs with the fence in `open`.
        page[0].store(u64::from_le_bytes(Self::MAGIC), Release);
        Self(page)
    }

    /// For the hypervisor, now and then, on one CPU: answers the request if there is one.
    pub fn serve(&self, masks: &Masks) {
        // Pairs with the store in `request`.
        let requested = self.0[REQUESTED].load(Acquire);
        if requested != self.0[SERVED].load(Relaxed) {
            let result = masks.set(
                Permissions::HOST,
                self.0[POOL].load(Relaxed),
                self.0[NEW_MASK].load(Relaxed),
            );
            self.0[STATUS].store(smccc::status(&result), Relaxed);
            self.show(masks);
            // Pairs with the load in `answer`.
            self.0[SERVED].store(requested, Release);
        }
    }

    /// For the hypervisor, after a guest has changed the mask: shows the host the new one.
    pub fn show(&self, masks: &Masks) {
        self.0[GLOBAL_MASK].store(masks.global(), Relaxed);
        self.0[SECURE_MASK].store(masks.secure(), Relaxed);
    }

    /// The mailbox in `page`, if it holds one.
    ///
    /// A guest can write the same bytes in its own memory. When searching a machine's memory, take
    /// the first match, and place the real mailbox below all guests.
    pub fn open(page: &'a Page) -> Option<Self> {
        let magic = page[0].load(Relaxed);
        // Pairs with the store in `publish`.
        fence(Acquire);
        (magic.to_le_bytes() == Self::MAGIC).then_some(Self(page))
    }

    /// The page's physical address, which relates the directory's addresses to offsets in a dump.
    pub fn address(&self) -> u64 {
        self.0[ADDRESS].load(Relaxed)
    }

    /// The mask of pools of this kind. It can be read even if the hypervisor has stopped.
    pub fn mask(&self, kind: PoolKind) -> u64 {
        self.0[if kind == PoolKind::Secure { SECURE_MASK } else { GLOBAL_MASK }].load(Relaxed)
    }

    /// Asks for a pool's mask to be changed.
    pub fn request(&self, pool: u32, mask: u64) -> Ticket {
        let number = self.0[REQUESTED].load(Relaxed).wrapping_add(1);
        self.0[POOL].store(pool.into(), Relaxed);
        self.0[NEW_MASK].store(mask, Relaxed);
        // Pairs with the load in `serve`.
        self.0[REQUESTED].store(number, Release);
        Ticket(number)
    }

    /// The answer, once there is one. A hung machine never answers: poll with a time limit.
    pub fn answer(&self, ticket: Ticket) -> Option<Result<(), CallError>> {
        // Pairs with the store in `serve`.
        let served = self.0[SERVED].load(Acquire) == ticket.0;
        served.then(|| smccc::result(self.0[STATUS].load(Relaxed)))
    }
}
