//! A drain that rests for a set time whenever it finds nothing. Each look costs a guest an exit or
//! two, which are events themselves.

use std::time::{Duration, Instant};

use crate::{Capture, Drain, Flow, Pass, Result};

pub(super) struct Paced {
    inner: Box<dyn Drain>,
    delay: Duration,
    resting_since: Option<Instant>,
    /// A flush fell due during the rest.
    owes_flush: bool,
}

impl Paced {
    pub fn new(inner: Box<dyn Drain>, delay: Duration) -> Self {
        Self { inner, delay, resting_since: None, owes_flush: false }
    }

    fn rest_left(&self) -> Duration {
        self.resting_since
            .map_or(Duration::ZERO, |since| self.delay.saturating_sub(since.elapsed()))
    }
}

impl Drain for Paced {
    fn wait(&mut self, limit: Duration) -> Result<()> {
        std::thread::sleep(self.rest_left().min(limit));
        Ok(())
    }

    fn drain(&mut self, capture: &Capture, pass: Pass) -> Result<Flow> {
        self.owes_flush |= pass == Pass::Flush;
        let pass = match pass {
            Pass::Last => pass,
            _ if !self.rest_left().is_zero() => return Ok(Flow::Idle),
            _ if std::mem::take(&mut self.owes_flush) => Pass::Flush,
            _ => Pass::Whole,
        };
        let flow = self.inner.drain(capture, pass)?;
        self.resting_since = (flow == Flow::Idle).then(Instant::now);
        Ok(flow)
    }
}
