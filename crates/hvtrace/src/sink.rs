//! Where logging functions find their switches, clock and ring.

use crate::{Clock, ENABLED, Group, Switches, Writer};

/// What [`trace!`](crate::trace) logs to.
///
/// [`Tracer`] is the plain one. A kernel usually implements this on a unit struct, with static
/// switches and a writer from its per-CPU data, which is then looked up only for events that are
/// on. Mark the methods `#[inline(always)]`.
pub trait Sink {
    /// The switches that the pool was made with.
    fn switches(&self) -> &Switches;

    /// Reads the pool's clock.
    fn now(&self) -> u64;

    /// Calls `log` with the writer of the current CPU or thread, if it has one.
    fn with_writer(&self, log: impl FnOnce(&Writer<'_>));

    /// Whether event `id` is to be logged. Override it to filter on more, such as the task.
    #[inline(always)]
    fn is_on(&self, id: u16) -> bool {
        ENABLED && self.switches().is_on(id)
    }

    /// Whether `group` is in the mask: for work that only its events need.
    #[inline(always)]
    fn enabled(&self, group: Group) -> bool {
        ENABLED && self.switches().enabled(group)
    }
}

impl<S: Sink + ?Sized> Sink for &S {
    #[inline(always)]
    fn switches(&self) -> &Switches {
        S::switches(self)
    }

    #[inline(always)]
    fn now(&self) -> u64 {
        S::now(self)
    }

    #[inline(always)]
    fn with_writer(&self, log: impl FnOnce(&Writer<'_>)) {
        S::with_writer(self, log);
    }

    #[inline(always)]
    fn is_on(&self, id: u16) -> bool {
        S::is_on(self, id)
    }

    #[inline(always)]
    fn enabled(&self, group: Group) -> bool {
        S::enabled(self, group)
    }
}

/// One ring with its switches and clock: all that one CPU or thread needs to log.
#[derive(Debug)]
#[repr(C)]
pub struct Tracer<'a, C> {
    writer: Writer<'a>,
    switches: &'a Switches,
    clock: C,
}

impl<'a, C: Clock> Tracer<'a, C> {
    /// Joins a pool's writer and switches to its clock.
    pub fn new(writer: Writer<'a>, switches: &'a Switches, clock: C) -> Self {
        Self { writer, switches, clock }
    }
}

impl<C: Clock> Sink for Tracer<'_, C> {
    #[inline(always)]
    fn switches(&self) -> &Switches {
        self.switches
    }

    #[inline(always)]
    fn now(&self) -> u64 {
        self.clock.now()
    }

    #[inline(always)]
    fn with_writer(&self, log: impl FnOnce(&Writer<'_>)) {
        log(&self.writer);
    }
}
