//! What a live source supplies in order to be listed, masked and recorded.

use std::time::Duration;

use crate::{Capture, Filter, Plan, Provider, Result};

/// Somewhere that events are logged now: pools, Xen's buffers, tracefs.
///
/// A recording calls `start`, runs each [`Drain`] on a thread of its own, calls `stop`, gives each
/// drain a [`Pass::Last`], drops the drains and calls `restore`. Once `start` has been called,
/// `stop` and `restore` follow whatever fails, `start` included.
pub trait LiveSource: Send {
    /// The providers and their switches. It changes nothing.
    fn list(&mut self) -> Result<Vec<Provider>>;

    /// Switches groups and events for good.
    fn set_filter(&mut self, filter: &Filter) -> Result<()>;

    /// Adds sources and tracks to `capture`, applies [`Plan::filter`] and switches logging on.
    fn start(&mut self, plan: &Plan, capture: &Capture) -> Result<Vec<Box<dyn Drain>>>;

    /// Switches logging off, if that is this source's to do.
    fn stop(&mut self) -> Result<()> {
        Ok(())
    }

    /// Leaves the machine as `start` found it.
    fn restore(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Moves the chunks of some of a source's tracks. It never decodes them.
pub trait Drain: Send {
    /// Sleeps until there may be a chunk, for `limit` at most.
    fn wait(&mut self, limit: Duration) -> Result<()>;

    /// Moves what is there, and no more than the buffers hold, so that a fast producer cannot keep
    /// it from returning.
    fn drain(&mut self, capture: &Capture, pass: Pass) -> Result<Flow>;
}

/// How much a [`Drain`] takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// Whole chunks are enough.
    Whole,
    /// Part-filled chunks too, then a [`hvtrace_model::Mark::Complete`] for each track.
    Flush,
    /// All that is left. Logging has been stopped.
    Last,
}

/// What a [`Drain`] wants next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// To wait.
    Idle,
    /// To be called again at once.
    Busy,
    /// Its last pass: the producers are gone. The recording ends with its last drain.
    Ended,
}

/// The providers of all `sources`.
pub(crate) fn providers_of(sources: &mut [Box<dyn LiveSource>]) -> Result<Vec<Provider>> {
    let mut providers = Vec::new();
    for source in sources {
        providers.extend(source.list()?);
    }
    Ok(providers)
}

/// A term need only make sense to one provider. Where there is none, the source has more to say.
pub(crate) fn check_filter(sources: &mut [Box<dyn LiveSource>], filter: &Filter) -> Result<()> {
    let providers = providers_of(sources)?;
    if !providers.is_empty() {
        filter.check(&providers)?;
    }
    Ok(())
}
