//! What a recording that starts now must keep of the events before it.
//!
//! A guest that has a CPU to itself may not exit for hours. Its last entry is then all that says
//! where the time goes. So each CPU's ring starts with its last state, and with the names it logged.

use std::collections::BTreeMap;

use hvtrace::{Change, Item, Owner, Piece, Position};
use hvtrace_model::Ticks;

use super::Catalog;
use super::records::{OwnedPiece, PieceBuilder};

/// The most events with names that a ring keeps. Later ones are left out.
const MOST_NAMES: usize = 4096;

/// What an event leaves behind. If it has several meanings, the first of these counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    /// A task takes the CPU.
    Switch,
    Entry,
    Exit,
    ExitDetail,
    /// It describes a VM, a task or a device, or says that one is gone.
    Name,
}

impl Role {
    fn of(meaning: &str) -> Option<Self> {
        Some(match meaning.split('(').next()?.trim() {
            "switch" | "running" => Self::Switch,
            "guest_entry" => Self::Entry,
            "guest_exit" => Self::Exit,
            "exit_reason" | "exit_detail" => Self::ExitDetail,
            "vm" | "process" | "task" | "vm_end" | "process_end" | "task_end" | "device"
            | "device_end" | "device_region" | "device_map" | "device_unmap" => Self::Name,
            _ => return None,
        })
    }
}

#[derive(Clone, Debug)]
struct Kept {
    role: Role,
    id: u16,
    payload: Vec<u8>,
}

#[derive(Clone, Debug)]
struct KeptOfRing {
    owner: Owner,
    names: Vec<Kept>,
    /// The last event of each other role, in their order.
    state: Vec<Kept>,
}

/// Follows the events that a recording skips.
#[derive(Clone, Debug)]
pub struct Backlog {
    roles: BTreeMap<u16, Role>,
    /// Since when every event that changes a CPU's state has been on. `None` if one is off now.
    trusted_since: Option<Ticks>,
    rings: BTreeMap<u32, KeptOfRing>,
    newest: Ticks,
}

impl Backlog {
    /// For a pool whose settings have gone through `changes`.
    pub fn new(catalog: &Catalog, changes: &[Change]) -> Self {
        let mut roles = BTreeMap::new();
        let mut switches = Vec::new();
        for event in catalog.source.schema.iter() {
            let Some(role) = event.meanings.iter().filter_map(|text| Role::of(text)).min() else {
                continue;
            };
            roles.insert(event.id as u16, role);
            if role != Role::Name {
                switches.extend(catalog.group_bit(&event.group).map(|bit| (event.id as u16, bit)));
            }
        }
        let logs_all =
            |change: &&Change| switches.iter().all(|&(id, bit)| change.settings.allows(id, bit));
        let since = changes.iter().rev().take_while(logs_all).last();
        let trusted_since = since.map(|change| if change.number == 0 { 0 } else { change.time });
        Self { roles, trusted_since, rings: BTreeMap::new(), newest: 0 }
    }

    /// Takes a ring's next piece.
    pub fn skip(&mut self, piece: &Piece<'_>) {
        self.newest = self.newest.max(piece.last_time);
        if !matches!(piece.owner, Owner::Cpu { .. }) {
            return;
        }
        let empty = KeptOfRing { owner: piece.owner, names: Vec::new(), state: Vec::new() };
        let ring = self.rings.entry(piece.ring).or_insert(empty);
        for item in piece.items() {
            let Item::Event(event) = item else {
                ring.state.clear();
                continue;
            };
            let Some(&role) = self.roles.get(&event.id) else { continue };
            let kept = Kept { role, id: event.id, payload: event.payload.to_vec() };
            if role == Role::Name {
                ring.names.extend((ring.names.len() < MOST_NAMES).then_some(kept));
            } else if self.trusted_since.is_some_and(|since| event.time >= since) {
                // An event outdates those of its own role, and those that it comes before in a run.
                ring.state.retain(|earlier| earlier.role < role);
                ring.state.push(kept);
            }
        }
    }

    /// The latest time that it has seen.
    pub fn newest(&self) -> Ticks {
        self.newest
    }

    /// The events that `ring` starts with, all at `time`. They are numbered to end at `end`, where
    /// the ring's reader is.
    pub fn restate(&self, ring: u32, time: Ticks, end: Position) -> Option<OwnedPiece> {
        let kept = self.rings.get(&ring)?;
        let count = kept.names.len() + kept.state.len();
        let mut builder = PieceBuilder::new();
        for event in kept.names.iter().chain(&kept.state) {
            builder.event(event.id, time, &event.payload);
        }
        let mut start = Position { time, stored: end.stored.checked_sub(count as u64)?, ..end };
        (count > 0).then(|| builder.finish(ring, kept.owner, &mut start))
    }
}
