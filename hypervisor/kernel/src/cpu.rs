//! What one physical CPU keeps for itself, apart from its vCPUs.

use crate::{arch, sampler::Sampler, tracing};

/// The users of the EL2 timer. [`crate::irq`] says what happens when each is due.
#[derive(Clone, Copy)]
pub enum Timer {
    /// The running vCPU's time slice ends.
    Slice,
    /// A blocked vCPU's own deadline has come.
    Wake,
    /// The platform's `run_for_ms` is over.
    PowerOff,
    /// Look in the host's mailbox.
    Mailbox,
    /// The VM profiler takes a sample.
    Sample,
}

impl Timer {
    pub const ALL: &[Self] =
        &[Self::Slice, Self::Wake, Self::PowerOff, Self::Mailbox, Self::Sample];
}

/// A deadline that does not come.
pub const NEVER: u64 = u64::MAX;

pub struct Cpu {
    pub id: usize,
    /// Visit the scheduler before the next entry.
    pub reschedule: bool,
    pub tracer: tracing::Tracer,
    pub sampler: Sampler,
    deadlines: [u64; Timer::ALL.len()],
}

impl Cpu {
    pub fn new(id: usize) -> Self {
        let mut cpu = Self {
            id,
            reschedule: false,
            tracer: tracing::Tracer::new(id),
            sampler: Sampler::new(),
            deadlines: [NEVER; _],
        };
        let limit = crate::platform().run_for_ms;
        if id == 0 && limit != 0 {
            cpu.set_timer(Timer::PowerOff, arch::now() + arch::ticks_from_micros(limit * 1000));
        }
        tracing::start_cpu(&mut cpu);
        cpu
    }

    pub fn deadline(&self, timer: Timer) -> u64 {
        self.deadlines[timer as usize]
    }

    /// Sets a one-shot timer, in ticks of the system counter.
    pub fn set_timer(&mut self, timer: Timer, deadline: u64) {
        if core::mem::replace(&mut self.deadlines[timer as usize], deadline) != deadline {
            arch::set_timer(self.deadlines.into_iter().fold(NEVER, u64::min));
        }
    }

    /// Makes CPU `target`, which may be this one, look at its vCPUs again.
    pub fn notify(&mut self, target: usize) {
        if target == self.id {
            self.reschedule = true;
        } else {
            arch::gic::kick(target);
        }
    }
}
