//! Shares an agent's connections out, so that strangers cannot keep its clients waiting.
//!
//! A connection is a stranger until its first request, which with a key proves that it has the
//! key. Strangers have places of their own. When those are all taken, one stranger is turned out
//! for the newcomer, so holding a place blocks nobody.

use std::cmp::Reverse;
use std::net::{IpAddr, Shutdown};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use socket2::Socket;

use super::error::Fault;

const MOST_CLIENTS: usize = 64;
const MOST_STRANGERS: usize = 64;
/// No stranger is turned out sooner, so that a client has time to greet however fast others come.
const GRACE: Duration = Duration::from_millis(200);

/// Where a connection comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Machine {
    Ip(IpAddr),
    Cid(u32),
}

#[derive(Default)]
pub(super) struct Places(Mutex<State>);

#[derive(Default)]
struct State {
    clients: usize,
    strangers: Vec<Stranger>,
}

struct Stranger {
    stream: Arc<Socket>,
    machine: Machine,
    arrived: Instant,
    has_greeted: bool,
}

/// One connection's place. Dropping it frees the place.
pub(super) struct Place<'a> {
    places: &'a Places,
    stream: Arc<Socket>,
    is_client: bool,
}

impl Places {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives a new connection a stranger's place. It may have to wait for [`GRACE`].
    pub fn enter(&self, stream: &Arc<Socket>, machine: Machine) -> Place<'_> {
        while !self.state().make_room() {
            std::thread::sleep(GRACE / 20);
        }
        let arrived = Instant::now();
        let stranger =
            Stranger { stream: Arc::clone(stream), machine, arrived, has_greeted: false };
        self.state().strangers.push(stranger);
        Place { places: self, stream: Arc::clone(stream), is_client: false }
    }
}

impl State {
    /// Frees a stranger's place if none is free, and returns whether one now is. The first to go
    /// is from the machine with the most strangers, has not greeted, and is the oldest such.
    fn make_room(&mut self) -> bool {
        if self.strangers.len() < MOST_STRANGERS {
            return true;
        }
        let candidates = self.strangers.iter().enumerate();
        let candidates = candidates.filter(|(_, stranger)| stranger.arrived.elapsed() >= GRACE);
        let Some((index, _)) = candidates.max_by_key(|(_, stranger)| {
            (
                self.strangers_from(stranger.machine),
                !stranger.has_greeted,
                Reverse(stranger.arrived),
            )
        }) else {
            return false;
        };
        // Its thread then finds the connection closed, and ends.
        let _ = self.strangers.remove(index).stream.shutdown(Shutdown::Both);
        true
    }

    fn strangers_from(&self, machine: Machine) -> usize {
        self.strangers.iter().filter(|stranger| stranger.machine == machine).count()
    }

    fn position_of(&self, stream: &Arc<Socket>) -> Option<usize> {
        self.strangers.iter().position(|stranger| Arc::ptr_eq(&stranger.stream, stream))
    }
}

impl Place<'_> {
    /// Says that the stranger's greeting was in order.
    pub fn note_greeting(&self) {
        let mut state = self.places.state();
        if let Some(index) = state.position_of(&self.stream) {
            state.strangers[index].has_greeted = true;
        }
    }

    /// Trades it for a client's place, from which nobody is turned out.
    pub fn become_client(&mut self) -> Result<(), Fault> {
        let mut state = self.places.state();
        let index = state.position_of(&self.stream).ok_or(Fault::Closed)?;
        if state.clients >= MOST_CLIENTS {
            return Err(Fault::TooManyClients(MOST_CLIENTS));
        }
        state.strangers.remove(index);
        state.clients += 1;
        self.is_client = true;
        Ok(())
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut state = self.places.state();
        if self.is_client {
            state.clients -= 1;
        } else if let Some(index) = state.position_of(&self.stream) {
            state.strangers.remove(index);
        }
    }
}
