//! The thread that drains a set of pools, which may come and go.

use std::time::Duration;

use super::attached::Attached;
use super::processes::Watch;
use super::{PoolAccess, access};
use crate::{Capture, Drain, Flow, Pass, Plan, Provider, Result};

/// Writers signal nobody, so pools are polled: soon after a chunk, less often while all is quiet.
const NAPS: [Duration; 2] = [Duration::from_micros(250), Duration::from_millis(2)];

pub(super) struct PoolDrain {
    pools: Vec<Attached>,
    watch: Option<Watch>,
    plan: Plan,
    nap: Duration,
    /// The pools found so far, for as long as the filter names something that none has.
    unchecked: Option<Vec<Provider>>,
}

impl PoolDrain {
    pub fn new(pools: Vec<Attached>, watch: Option<Watch>, plan: &Plan) -> Self {
        let unchecked = (pools.is_empty() && !plan.filter.is_empty()).then(Vec::new);
        Self { pools, watch, plan: plan.clone(), nap: NAPS[0], unchecked }
    }

    fn is_launch(&self) -> bool {
        self.watch.as_ref().is_some_and(Watch::is_launch)
    }

    fn check_filter(&mut self, pool: &dyn PoolAccess) {
        if let Some(providers) = &mut self.unchecked {
            providers.push(access::describe(pool));
        }
        self.unchecked.take_if(|providers| self.plan.filter.check(providers).is_ok());
    }
}

impl Drain for PoolDrain {
    fn wait(&mut self, limit: Duration) -> Result<()> {
        let nap = if self.pools.is_empty() { limit } else { self.nap.min(limit) };
        self.nap = NAPS[1].min(self.nap + self.nap / 8);
        match &mut self.watch {
            Some(watch) => watch.wait(nap),
            None => std::thread::sleep(nap),
        }
        Ok(())
    }

    fn drain(&mut self, capture: &Capture, pass: Pass) -> Result<Flow> {
        let found = self.watch.as_mut().map(|watch| watch.new_pools(pass != Pass::Whole));
        for pool in found.transpose()?.into_iter().flatten() {
            self.check_filter(&*pool);
            // One pool's trouble is no reason to stop recording the others.
            let admitted = self.watch.as_mut().map_or(Ok(()), |watch| watch.admit(&*pool));
            match admitted.and_then(|()| Attached::new(pool, &self.plan, capture, self.is_launch()))
            {
                Ok(attached) => self.pools.push(attached),
                Err(error) => capture.warn(error.to_string()),
            }
        }
        let problems = self.watch.iter_mut().flat_map(|watch| watch.problems.drain(..));
        problems.for_each(|problem| capture.warn(problem));
        let mut is_busy = false;
        for pool in &mut self.pools {
            is_busy |= pool.drain(capture, pass)?;
        }
        let is_launch = self.is_launch();
        for ended in self.pools.extract_if(.., |pool| pool.has_ended()) {
            if is_launch {
                let _ = std::fs::remove_file(ended.location());
            }
        }
        if let (Pass::Last, Some(providers @ [_, ..])) = (pass, self.unchecked.as_deref())
            && let Err(error) = self.plan.filter.check(providers)
        {
            capture.warn(error.to_string());
        }
        if is_busy {
            self.nap = NAPS[0];
            return Ok(Flow::Busy);
        }
        let expects_more = is_launch || self.plan.wait && self.watch.is_some();
        Ok(if self.pools.is_empty() && !expects_more { Flow::Ended } else { Flow::Idle })
    }
}
