//! Two things that Xen does not tell, found by letting it log for a moment: whether tracing is on,
//! and whether its clock is the one that we can read.

use std::time::Duration;

use hvtrace::Clock;
use hvtrace::process::DefaultClock;
use hvtrace_model::Ticks;

use super::error::Result;
use super::masks::EventMask;
use super::records::{records, time};
use super::ring::Ring;
use super::session::Session;

/// This domain's view of the processor's counter.
pub fn counter() -> Ticks {
    DefaultClock.now()
}

/// How Xen's clock stands to [`counter`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum XenClock {
    Same,
    /// At least this far ahead, modulo 2^64: a PVH or Arm dom0's counter starts when it boots.
    Ahead(Ticks),
    Unknown,
}

impl XenClock {
    /// From the time of a record that was logged between two readings of ours.
    fn between(before: Ticks, logged: Option<Ticks>, after: Ticks) -> Self {
        match logged {
            Some(time) if (before..=after).contains(&time) => Self::Same,
            Some(time) => Self::Ahead(time.wrapping_sub(after)),
            None => Self::Unknown,
        }
    }

    /// A time that Xen's clock has reached.
    pub fn now(self) -> Option<Ticks> {
        match self {
            Self::Same => Some(counter()),
            Self::Ahead(offset) => Some(counter().wrapping_add(offset)),
            Self::Unknown => None,
        }
    }
}

/// Notes in `session` how to leave tracing. Ends with tracing off and the buffers empty.
pub fn probe(session: &mut Session, rings: &mut [Ring]) -> Result<XenClock> {
    // With every event on, a hypercall and a sleep of ours are sure to be logged.
    let make_noise = |session: &mut Session| {
        session.xen.set_events(EventMask::ALL)?;
        std::thread::sleep(Duration::from_millis(1));
        session.xen.set_tracing(false)
    };
    let discard = |rings: &mut [Ring]| rings.iter_mut().map(Ring::discard).sum::<Result<usize>>();
    session.xen.set_cpus(|_| true)?;
    if session.leave().tracing.is_none() {
        discard(rings)?;
        make_noise(session)?;
        session.leave().tracing = Some(discard(rings)? > 0);
    }

    let before = counter();
    session.xen.set_tracing(true)?;
    make_noise(session)?;
    let mut newest = None;
    for ring in rings {
        let (mut bytes, pending) = (Vec::new(), ring.pending()?);
        ring.append_to(&mut bytes, pending);
        newest = newest.max(records(&bytes).filter_map(time).max());
    }
    Ok(XenClock::between(before, newest, counter()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_is_never_overestimated() {
        assert_eq!(XenClock::between(100, Some(150), 200), XenClock::Same);
        assert_eq!(XenClock::between(100, Some(9150), 200), XenClock::Ahead(8950));
        assert_eq!(XenClock::between(100, Some(50), 200), XenClock::Ahead(150u64.wrapping_neg()));
    }
}
