//! Pools as a live source: those of processes, and those inside a file such as a machine's RAM.

mod access;
mod attached;
mod drain;
pub(crate) mod in_file;
mod launch;
mod processes;
mod shield;
mod stream;
mod tracks;

use std::sync::Arc;

pub use access::PoolAccess;
pub use launch::Launch;
pub use processes::remove_stale;
pub use stream::Stream;

use crate::{Capture, Drain, Filter, LiveSource, Plan, Provider, Result};
use attached::Attached;
use drain::PoolDrain;
use processes::Processes;

/// Some pools. One thread drains them all.
pub struct Pools(Origin);

enum Origin {
    Processes(Processes),
    Given(Vec<Arc<dyn PoolAccess>>),
}

impl Pools {
    /// The pools of the processes that `terms` name by provider, pattern or pid; all if none.
    pub fn of_processes(terms: &[String]) -> Self {
        Self(Origin::Processes(Processes::named(terms)))
    }

    /// The pools that appear in `launch`. Start recording them before their producers start.
    pub fn launched(launch: &Launch) -> Self {
        Self(Origin::Processes(Processes::launched(launch)))
    }

    /// The pool at `FILE@OFFSET`, or every pool in `FILE`.
    pub fn in_file(place: &str) -> Result<Self> {
        in_file::open(place).map(Self::given)
    }

    /// Pools that are reached in a way of the caller's own.
    pub fn given(pools: Vec<Arc<dyn PoolAccess>>) -> Self {
        Self(Origin::Given(pools))
    }
}

impl LiveSource for Pools {
    fn list(&mut self) -> Result<Vec<Provider>> {
        match &self.0 {
            Origin::Processes(processes) => processes.list(),
            Origin::Given(pools) => {
                Ok(pools.iter().map(|pool| access::describe(&**pool)).collect())
            }
        }
    }

    fn set_filter(&mut self, filter: &Filter) -> Result<()> {
        let pools = match &self.0 {
            Origin::Processes(processes) => processes.running()?,
            Origin::Given(pools) => pools.clone(),
        };
        pools.iter().try_for_each(|pool| access::apply(&**pool, filter).map(drop))
    }

    fn start(&mut self, plan: &Plan, capture: &Capture) -> Result<Vec<Box<dyn Drain>>> {
        let (pools, watch) = match &self.0 {
            Origin::Processes(processes) => {
                processes.watch(plan, capture).map(|(pools, watch)| (pools, Some(watch)))?
            }
            Origin::Given(pools) => (pools.clone(), None),
        };
        let attached = pools.into_iter().map(|pool| Attached::new(pool, plan, capture, false));
        let attached = attached.collect::<Result<_>>()?;
        Ok(vec![Box::new(PoolDrain::new(attached, watch, plan))])
    }
}
