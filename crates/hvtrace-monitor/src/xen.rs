//! Xen's counters, from dom0. It tells a domain's CPU time, and nothing of its waits.

use std::time::Instant;

use hvtrace_capture::Sources;
use hvtrace_capture::xen::{DomainCounters, Options};

use crate::error::Error;
use crate::host::{Counter, Host, Reading, VmReading};

/// The Xen that this dom0 runs on.
pub struct Xen(DomainCounters);

impl Xen {
    /// Connects to Xen. That changes nothing.
    pub fn open() -> Result<Self, Error> {
        Ok(Self(DomainCounters::open()?))
    }
}

impl Host for Xen {
    fn read(&mut self, _now: Instant) -> Result<Reading, Error> {
        let vms = self.0.read()?.into_iter().map(|domain| VmReading {
            id: domain.id.into(),
            // Xen counts ids upwards, so one does not return between two readings.
            generation: 0,
            name: domain.name.unwrap_or_else(|| format!("d{}", domain.id)),
            vcpus: domain.vcpus,
            counters: [(Counter::CpuTime, domain.cpu_ns)].into(),
        });
        Ok(Reading { vms: vms.collect(), warnings: Vec::new() })
    }

    fn sources(&self) -> Sources {
        Sources { xen: Some(Options::default()), ..Sources::default() }
    }

    /// Its null and real-time schedulers are chosen for the same reason. If in doubt, it has them.
    fn has_isolated_cpus(&mut self) -> bool {
        self.0.has_real_time_scheduler().unwrap_or(true)
    }
}
