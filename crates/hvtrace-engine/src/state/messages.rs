//! Follows each client's message until its reply.

use foldhash::HashMap;
use hvtrace_model::TaskKey;
use serde::{Deserialize, Serialize};

use crate::ids::TaskId;
use crate::time::Moment;

/// A message that has no reply yet.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Sent {
    pub time: Moment,
    pub token: u32,
    pub lane: usize,
    pub addressee: Option<TaskKey>,
    pub receiver: Option<TaskId>,
    /// The client has woken since, as after a timeout or a signal, so it may no longer wait.
    pub has_woken: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Messages {
    /// By client.
    sent: HashMap<TaskId, Sent>,
    /// By token, the latest of those clients whose message nobody has taken.
    untaken: HashMap<u32, TaskId>,
}

impl Messages {
    pub fn send(&mut self, client: TaskId, message: Sent) {
        self.remove(client);
        self.untaken.insert(message.token, client);
        self.sent.insert(client, message);
    }

    pub fn receive(&mut self, server: TaskId, token: u32) {
        let client = self.untaken.remove(&token);
        if let Some(sent) = client.and_then(|client| self.sent.get_mut(&client)) {
            sent.receiver = Some(server);
        }
    }

    /// The client that has waited longest for a reply with this token.
    pub fn oldest_client(&self, token: u32) -> Option<TaskId> {
        let alike = self.sent.iter().filter(|(_, sent)| sent.token == token);
        let (_, client) = alike.map(|(&client, sent)| (sent.time, client)).min()?;
        Some(client)
    }

    pub fn remove(&mut self, client: TaskId) -> Option<Sent> {
        let sent = self.sent.remove(&client)?;
        if self.untaken.get(&sent.token) == Some(&client) {
            self.untaken.remove(&sent.token);
        }
        Some(sent)
    }

    /// A sleep of `task` that began at `asleep_since` has ended.
    #[inline]
    pub fn note_woken(&mut self, task: TaskId, asleep_since: Moment) {
        if !self.sent.is_empty()
            && let Some(sent) = self.sent.get_mut(&task)
        {
            sent.has_woken |= asleep_since >= sent.time;
        }
    }

    /// Takes them all, in the order of their clients' ids.
    pub fn take_all(&mut self) -> Vec<(TaskId, Sent)> {
        self.untaken.clear();
        let mut all = Vec::from_iter(self.sent.drain());
        all.sort_by_key(|&(client, _)| client);
        all
    }

    /// Drops the references to tasks whose ids are about to be reused.
    pub fn retire(&mut self, is_gone: impl Fn(TaskId) -> bool) {
        self.untaken.retain(|_, client| !is_gone(*client));
        self.sent.retain(|&client, sent| {
            sent.receiver.take_if(|receiver| is_gone(*receiver));
            !is_gone(client)
        });
    }
}
