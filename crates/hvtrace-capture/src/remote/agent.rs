//! An agent from its start to its orderly end.

use std::time::{Duration, Instant};

use super::channel::Channel;
use super::service::{AgentOptions, Service, TICK};
use crate::{Error, Result};

/// A job waits this many timeouts for its client to come back.
const TIMEOUTS_FOR_RETURN: u32 = 6;

/// Serves this machine's live sources.
pub struct Agent(Service);

impl Agent {
    /// An agent that serves nobody yet.
    pub fn new(options: AgentOptions) -> Self {
        Self(Service::new(options))
    }

    /// Serves `channel` until `stop` says so, or until a channel for one client has had it.
    /// Recordings are then ended and their sources restored.
    pub fn serve(&self, channel: Channel, stop: impl Fn() -> bool) -> Result<()> {
        let service = &self.0;
        std::thread::scope(|scope| {
            let listener = scope.spawn(|| channel.serve(service));
            while !stop() {
                if listener.is_finished() {
                    // No client can come back, but a job that writes a file runs to its end.
                    service.cancel_orphans(Duration::ZERO);
                    if service.is_idle() {
                        break;
                    }
                }
                service.cancel_orphans(service.options.timeout * TIMEOUTS_FOR_RETURN);
                std::thread::sleep(TICK);
            }
            self.let_clients_finish();
            service.close();
            let result = listener.join().unwrap_or(Err(Error::Panicked("the agent")));
            service.cancel_all();
            result
        })
    }

    /// Stops the recordings, and gives clients a moment to take the ends of their traces.
    fn let_clients_finish(&self) {
        let service = &self.0;
        service.stop_all();
        let start = Instant::now();
        loop {
            service.cancel_orphans(Duration::ZERO);
            if service.is_idle() || start.elapsed() >= service.options.timeout {
                return;
            }
            std::thread::sleep(TICK);
        }
    }
}
