//! A machine's guests as one [`LiveSource`].

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use hvtrace_model::SystemId;

use super::connection::Contact;
use super::error::GuestError;
use super::inspection::Share;
use super::intake::Intake;
use crate::{Capture, Drain, Filter, Guest, LiveSource, Plan, Provider, Result};

/// With this many, each still has 1,024 tracks, and their metadata half of what a reader parses.
const MOST_GUESTS: usize = 32;

/// The guests of a recording. The host's switches and limits on time do not reach them.
pub struct Guests {
    contacts: Vec<Contact>,
    /// Asks them to stop. Relaxed: it guards no data.
    is_stopped: Arc<AtomicBool>,
}

impl Guests {
    /// Checks their addresses and reads their keys. It connects to none yet.
    pub fn new(guests: &[Guest]) -> Result<Self> {
        if guests.len() > MOST_GUESTS {
            return Err(GuestError::TooMany(MOST_GUESTS).into());
        }
        let mut contacts: Vec<Contact> = Vec::new();
        for guest in guests {
            if contacts.iter().any(|earlier| earlier.vm == guest.vm) {
                return Err(GuestError::NamedTwice(guest.vm.clone()).into());
            }
            contacts.push(Contact::new(guest)?);
        }
        Ok(Self { contacts, is_stopped: Arc::default() })
    }
}

impl LiveSource for Guests {
    fn list(&mut self) -> Result<Vec<Provider>> {
        Ok(Vec::new())
    }

    fn set_filter(&mut self, _: &Filter) -> Result<()> {
        Ok(())
    }

    fn start(&mut self, plan: &Plan, capture: &Capture) -> Result<Vec<Box<dyn Drain>>> {
        if capture.host_sources().is_empty() {
            return Err(GuestError::NoHost.into());
        }
        let start = Instant::now();
        let mut intakes = Vec::new();
        for (contact, number) in self.contacts.iter().zip(1..) {
            let share = Share::of(plan, self.contacts.len());
            let connection = contact.connect(share, Arc::clone(&self.is_stopped))?;
            let is_stopped = Arc::clone(&self.is_stopped);
            intakes.push(Intake::new(contact, SystemId(number), connection, is_stopped));
        }
        for intake in &mut intakes {
            intake.await_start(start, capture)?;
        }
        Ok(intakes.into_iter().map(|intake| Box::new(intake) as _).collect())
    }

    fn stop(&mut self) -> Result<()> {
        self.is_stopped.store(true, Ordering::Relaxed);
        Ok(())
    }
}
