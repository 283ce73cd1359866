//! Pools as a [`LiveSource`].

use std::sync::Arc;

use super::access::{self, PoolAccess};
use super::attached::{Arrival, Attached};
use super::drain::PoolDrain;
use super::in_file;
use super::launch::Launch;
use super::processes::Processes;
use super::watch::Watch;
use crate::{Capture, Drain, Filter, LiveSource, Plan, Provider, Result};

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
        for pool in pools {
            access::apply(&*pool, filter)?;
        }
        Ok(())
    }

    fn start(&mut self, plan: &Plan, capture: &Capture) -> Result<Vec<Box<dyn Drain>>> {
        let mut watch = None;
        let pools = match &self.0 {
            Origin::Processes(processes) => {
                watch.insert(Watch::new(processes.clone())).first_pools(plan, capture)?
            }
            Origin::Given(pools) => pools.clone(),
        };
        let mut attached = Vec::new();
        for pool in pools {
            attached.push(Attached::new(pool, Arrival::BeforeRecording, plan, capture)?);
        }
        Ok(vec![Box::new(PoolDrain::new(attached, watch, plan))])
    }
}
