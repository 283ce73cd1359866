//! The thread that talks to one guest's agent.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use super::error::GuestError;
use super::inspection::{Inspection, Message, Share};
use crate::remote::{Address, Client, DEFAULT_TIMEOUT, Key, Trust};
use crate::{Cannot, Control, Guest, Plan, Report, Result, Sources};

/// Items that may wait for the drain. Each is at most one frame.
const QUEUE_ITEMS: usize = 16;

/// All that is needed to reach a guest. Whatever is wrong on the host's side has been refused.
#[derive(Clone)]
pub(super) struct Contact {
    pub vm: String,
    pub timeout: Duration,
    address: Address,
    key: Option<Key>,
    /// All that the guest is told. It has nothing of the host's plan.
    plan: Plan,
}

/// The drain's end of a guest's thread, which nobody joins. It ends soon after this is dropped.
pub(super) struct Connection {
    pub messages: Receiver<Message>,
    /// Relaxed: it guards no data.
    is_abandoned: Arc<AtomicBool>,
}

impl Contact {
    pub fn new(guest: &Guest) -> Result<Self> {
        let vm = guest.vm.clone();
        let address =
            guest.address.parse().map_err(|why| GuestError::BadAddress { vm: vm.clone(), why })?;
        let linux = Sources { linux: Some(Default::default()), ..Sources::default() };
        let sources = guest.sources.clone().unwrap_or(linux);
        Ok(Self {
            vm,
            timeout: guest.timeout.map_or(DEFAULT_TIMEOUT, |timeout| timeout.0),
            address,
            key: guest.key.as_deref().map(Key::load).transpose()?,
            // What its pools hold already is older than anything of the host's.
            plan: Plan { sources, from_now: true, ..Plan::default() },
        })
    }

    /// Starts recording. The guest is asked to stop once `is_stopped` is set.
    pub fn connect(&self, share: Share, is_stopped: Arc<AtomicBool>) -> Result<Connection> {
        let (sender, messages) = mpsc::sync_channel(QUEUE_ITEMS);
        let is_abandoned = Arc::new(AtomicBool::new(false));
        let connection = Connection { messages, is_abandoned: Arc::clone(&is_abandoned) };
        let contact = self.clone();
        let thread = std::thread::Builder::new().name("hvtrace-guest".into()).spawn(move || {
            let outcome = contact.record(sender.clone(), share, &mut |_| {
                if is_abandoned.load(Ordering::Relaxed) {
                    Control::Abort
                } else if is_stopped.load(Ordering::Relaxed) {
                    Control::Stop
                } else {
                    Control::Continue
                }
            });
            let _ = sender.send(Message::End(outcome));
        });
        thread.cannot("start a thread")?;
        Ok(connection)
    }

    fn record(
        self,
        out: SyncSender<Message>,
        share: Share,
        tick: &mut dyn FnMut(&Report) -> Control,
    ) -> Result<Report> {
        let Self { address, key, plan, timeout, .. } = self;
        let mut client = Client::connect(&address, key, Trust::Untrusted, &plan.sources, timeout)?;
        client.record_into(&plan, Box::new(Inspection::new(out, share)), tick)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.is_abandoned.store(true, Ordering::Relaxed);
    }
}
