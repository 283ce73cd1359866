//! Follows each client's message until its reply.

use foldhash::HashMap;
use hvtrace_model::{MessageStep, RunState, TaskKey, Ticks};

use super::{Delay, DelayKind};
use crate::Machine;
use hvtrace_engine::{StateSpan, TaskId};

#[derive(Clone, Debug, Default)]
pub(super) struct Messages {
    /// Each client's message that has no reply yet.
    sent: HashMap<TaskId, Sent>,
    /// By token, the latest of those clients whose message nobody has taken.
    untaken: HashMap<u32, TaskId>,
}

#[derive(Clone, Copy, Debug)]
struct Sent {
    time: Ticks,
    token: u32,
    lane: usize,
    addressee: Option<TaskKey>,
    receiver: Option<TaskId>,
    /// The client has woken since, as after a timeout or a signal, so it may no longer wait.
    woke: bool,
}

impl Messages {
    /// Takes a step that is logged on `lane`, and gives the round trip that it ends.
    pub fn step(
        &mut self,
        machine: &Machine,
        lane: usize,
        step: MessageStep,
        token: u32,
        peer: Option<TaskKey>,
    ) -> Option<Delay> {
        let (actor, time) = (machine.current(lane)?, machine.now());
        match step {
            MessageStep::Send => {
                self.remove(actor);
                let sent = Sent { time, token, lane, addressee: peer, receiver: None, woke: false };
                self.sent.insert(actor, sent);
                self.untaken.insert(token, actor);
            }
            MessageStep::Receive => {
                self.sent.get_mut(&self.untaken.remove(&token)?)?.receiver = Some(actor);
            }
            MessageStep::Reply => {
                let client =
                    peer.map_or_else(|| self.oldest_with(token), |key| machine.find(key))?;
                let start = self.remove(client)?.time;
                let delay =
                    Delay::new(DelayKind::MessageRoundTrip, client, start, time, Some(lane));
                return Some(Delay { peer: Some(actor), ..delay });
            }
            MessageStep::Notify => {}
        }
        None
    }

    #[inline]
    pub fn state(&mut self, span: &StateSpan) {
        if span.state == RunState::Blocked
            && matches!(span.after, RunState::Runnable | RunState::Running)
            && let Some(sent) = self.sent.get_mut(&span.task)
        {
            sent.woke |= span.start >= sent.time;
        }
    }

    pub fn forget(&mut self) {
        self.sent.clear();
        self.untaken.clear();
    }

    /// Takes those whose clients still wait, once `machine` has finished.
    pub fn unanswered(&mut self, machine: &Machine) -> impl Iterator<Item = Delay> {
        let mut sent = Vec::from_iter(self.sent.drain());
        sent.retain(|(client, sent)| !sent.woke && !machine.task(machine.resolve(*client)).ended);
        sent.sort_by_key(|&(client, _)| client);
        sent.into_iter().map(|(client, Sent { time, lane, addressee, receiver, .. })| Delay {
            peer: receiver.or_else(|| machine.find(addressee?)),
            finished: false,
            ..Delay::new(DelayKind::MessageRoundTrip, client, time, machine.now(), Some(lane))
        })
    }

    fn oldest_with(&self, token: u32) -> Option<TaskId> {
        let alike = self.sent.iter().filter(|(_, sent)| sent.token == token);
        Some(alike.map(|(&client, sent)| (sent.time, client)).min()?.1)
    }

    fn remove(&mut self, client: TaskId) -> Option<Sent> {
        let sent = self.sent.remove(&client)?;
        if self.untaken.get(&sent.token) == Some(&client) {
            self.untaken.remove(&sent.token);
        }
        Some(sent)
    }
}
