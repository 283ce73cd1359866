//! The thread that drains a set of pools, which may come and go.

use std::time::Duration;

use super::access::{self, PoolAccess};
use super::attached::{Arrival, Attached};
use super::watch::Watch;
use crate::{Capture, Drain, Flow, Pass, Plan, Provider, Result};

/// Writers signal nobody, so pools are polled: soon after a chunk, less often while all is quiet.
const SHORTEST_SLEEP: Duration = Duration::from_micros(250);
const LONGEST_SLEEP: Duration = Duration::from_millis(2);

pub(super) struct PoolDrain {
    pools: Vec<Attached>,
    watch: Option<Watch>,
    plan: Plan,
    sleep: Duration,
    /// The pools found so far, for as long as the filter names something that none of them has.
    unchecked: Option<Vec<Provider>>,
}

impl PoolDrain {
    pub fn new(pools: Vec<Attached>, watch: Option<Watch>, plan: &Plan) -> Self {
        let unchecked = (pools.is_empty() && !plan.filter.is_empty()).then(Vec::new);
        Self { pools, watch, plan: plan.clone(), sleep: SHORTEST_SLEEP, unchecked }
    }

    fn is_launch(&self) -> bool {
        self.watch.as_ref().is_some_and(Watch::is_launch)
    }

    fn attach_new_pools(&mut self, capture: &Capture, pass: Pass) -> Result<()> {
        let Some(watch) = &mut self.watch else { return Ok(()) };
        let arrival = if watch.is_launch() { Arrival::Awaited } else { Arrival::DuringRecording };
        for pool in watch.new_pools(pass != Pass::Whole, capture)? {
            check_filter(&mut self.unchecked, &*pool, &self.plan);
            let location = pool.location();
            let admitted = watch.admit(&*pool);
            match admitted.and_then(|()| Attached::new(pool, arrival, &self.plan, capture)) {
                Ok(attached) => self.pools.push(attached),
                // One pool's trouble is no reason to stop recording the others.
                Err(error) => {
                    capture.warn(error.to_string());
                    watch.turn_away(location.as_ref());
                }
            }
        }
        Ok(())
    }

    fn remove_ended_pools(&mut self) {
        let is_launch = self.is_launch();
        for ended in self.pools.extract_if(.., |pool| pool.has_ended()) {
            if is_launch {
                let _ = std::fs::remove_file(ended.location());
            }
        }
    }

    /// A filter could not be checked at the start if there was no pool then.
    fn warn_of_unknown_terms(&self, capture: &Capture) {
        if let Some(providers @ [_, ..]) = self.unchecked.as_deref()
            && let Err(error) = self.plan.filter.check(providers)
        {
            capture.warn(error.to_string());
        }
    }
}

fn check_filter(unchecked: &mut Option<Vec<Provider>>, pool: &dyn PoolAccess, plan: &Plan) {
    let Some(providers) = unchecked else { return };
    providers.push(access::describe(pool));
    if plan.filter.check(providers).is_ok() {
        *unchecked = None;
    }
}

impl Drain for PoolDrain {
    fn wait(&mut self, limit: Duration) -> Result<()> {
        let sleep = if self.pools.is_empty() { limit } else { self.sleep.min(limit) };
        self.sleep = LONGEST_SLEEP.min(self.sleep + self.sleep / 8);
        match &mut self.watch {
            Some(watch) => watch.wait(sleep),
            None => std::thread::sleep(sleep),
        }
        Ok(())
    }

    fn drain(&mut self, capture: &Capture, pass: Pass) -> Result<Flow> {
        self.attach_new_pools(capture, pass)?;
        let mut is_busy = false;
        for pool in &mut self.pools {
            is_busy |= pool.drain(capture, pass)?;
        }
        self.remove_ended_pools();
        if pass == Pass::Last {
            self.warn_of_unknown_terms(capture);
        }
        if is_busy {
            self.sleep = SHORTEST_SLEEP;
            return Ok(Flow::Busy);
        }
        let expects_more = self.is_launch() || (self.plan.wait && self.watch.is_some());
        Ok(if self.pools.is_empty() && !expects_more { Flow::Ended } else { Flow::Idle })
    }
}
