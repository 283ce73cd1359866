//! Joins the steps of messages, and adds them up by sender and receiver.
//!
//! ```text
//! client   Send ─────────────────────────────▶ round trip
//! server        ◀── queued ──▶ Receive ── Reply
//! ```

use std::collections::BTreeMap;

use foldhash::HashMap;
use hvtrace_model::{MessageStep, Origin, TaskKey};

use crate::{Histogram, Machine};
use hvtrace_engine::{Duration, GroupId, Moment, TaskId};

/// The most messages that are followed at once. Beyond it, they count without their times.
const OPEN_LIMIT: usize = 1 << 16;

/// A message activity, and the task that logged it.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub step: MessageStep,
    pub token: u32,
    pub peer: Option<TaskKey>,
    pub task: TaskId,
    pub origin: Origin,
    /// Whether the filters take it. A message counts if they take its sending.
    pub wanted: bool,
}

/// As much as is known of a receiver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Receiver {
    Task(TaskId),
    Process(GroupId),
    Unknown,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Traffic {
    pub messages: u64,
    pub notifications: u64,
    pub queued: Histogram,
    pub round_trip: Histogram,
}

impl Traffic {
    pub fn add(&mut self, other: &Self) {
        self.messages += other.messages;
        self.notifications += other.notifications;
        self.queued.merge(&other.queued);
        self.round_trip.merge(&other.round_trip);
    }
}

/// Source, token and a serial number, so that messages with one token are taken oldest first.
type Key = (usize, u32, u64);

struct Open {
    sender: TaskId,
    receiver: Receiver,
    sent: Moment,
    queued: Option<Duration>,
    wants_reply: bool,
    wanted: bool,
}

#[derive(Default)]
pub(super) struct Messages {
    open: BTreeMap<Key, Open>,
    /// The message whose reply each client waits for.
    awaited: HashMap<TaskId, Key>,
    serial: u64,
    pub traffic: HashMap<(TaskId, Receiver), Traffic>,
}

impl Messages {
    pub fn take(&mut self, machine: &Machine, it: Step) {
        let now = machine.now();
        let peer = it.peer.and_then(|key| machine.find_on(it.origin.lane, key));
        if matches!(it.step, MessageStep::Send | MessageStep::Notify) {
            let process = it
                .peer
                .and_then(TaskKey::group)
                .and_then(|id| machine.find_group_id_on(it.origin.lane, id));
            let receiver = peer.map(Receiver::Task).or(process.map(Receiver::Process));
            return self.send(it, receiver.unwrap_or(Receiver::Unknown), now);
        }
        let Some(key) = self.find(it, peer) else { return };
        let Some(open) = self.open.get_mut(&key) else { return };
        if it.step == MessageStep::Receive {
            open.receiver = Receiver::Task(it.task);
            open.queued = Some(now - open.sent);
            if !open.wants_reply {
                self.close(key, None);
            }
        } else {
            // Another of the server's threads may reply; the message stays with its receiver.
            if open.queued.is_none() {
                open.receiver = Receiver::Task(it.task);
            }
            self.close(key, Some(now));
        }
    }

    fn send(&mut self, it: Step, receiver: Receiver, sent: Moment) {
        let (key, wants_reply) =
            ((it.origin.source, it.token, self.serial), it.step == MessageStep::Send);
        self.serial += 1;
        // A client that sends again has given up on its last message, as after a timeout.
        if let Some(&last) = self.awaited.get(&it.task).filter(|_| wants_reply) {
            self.close(last, None);
        }
        if self.open.len() == OPEN_LIMIT {
            self.give_up();
        }
        let open =
            Open { sender: it.task, receiver, sent, queued: None, wants_reply, wanted: it.wanted };
        self.open.insert(key, open);
        if wants_reply {
            self.awaited.insert(it.task, key);
        }
    }

    /// The message that a receive or a reply is about: its client's, or else its token's.
    fn find(&self, it: Step, client: Option<TaskId>) -> Option<Key> {
        let is_reply = it.step == MessageStep::Reply;
        let fits = |open: &Open| if is_reply { open.wants_reply } else { open.queued.is_none() };
        let awaited = client.and_then(|client| self.awaited.get(&client));
        let awaited = awaited.filter(|&key| self.open.get(key).is_some_and(fits));
        if is_reply && it.peer.is_some() {
            return awaited.copied();
        }
        let alike = self
            .open
            .range((it.origin.source, it.token, 0)..=(it.origin.source, it.token, u64::MAX));
        let mut alike = alike.take(256).filter(|(_, open)| fits(open));
        let by_token = alike.find(|(_, open)| client.is_none_or(|client| open.sender == client));
        by_token.map(|(key, _)| key).or(awaited).copied()
    }

    fn close(&mut self, key: Key, replied: Option<Moment>) {
        let Some(open) = self.open.remove(&key) else { return };
        if open.wants_reply {
            self.awaited.remove(&open.sender);
        }
        if open.wanted {
            let traffic = self.traffic.entry((open.sender, open.receiver)).or_default();
            traffic.messages += u64::from(open.wants_reply);
            traffic.notifications += u64::from(!open.wants_reply);
            if let Some(queued) = open.queued {
                traffic.queued.record(queued.ticks());
            }
            if let Some(replied) = replied {
                traffic.round_trip.record((replied - open.sent).ticks());
            }
        }
    }

    /// Counts all that are open, without their ends: a gap or the end of the trace hides those.
    pub fn give_up(&mut self) {
        while let Some((&key, _)) = self.open.first_key_value() {
            self.close(key, None);
        }
    }
}
