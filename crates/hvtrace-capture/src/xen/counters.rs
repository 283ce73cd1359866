//! What Xen counts for each domain, whether or not it is traced.

use std::collections::BTreeMap;
use std::path::Path;

use super::hypervisor::Hypervisor;
use super::session::DEVICES;
use super::store::Store;
use crate::Result;

/// The schedulers that are chosen for real-time work.
const REAL_TIME_SCHEDULERS: [&str; 3] = ["null", "rtds", "arinc653"];

/// A connection to Xen that changes nothing.
pub struct DomainCounters {
    xen: Hypervisor,
    /// Of the domains that exist.
    names: BTreeMap<u16, String>,
}

/// One domain.
pub struct DomainReading {
    /// Its domain id.
    pub id: u16,
    /// `None` if xenstore has none, or cannot be read.
    pub name: Option<String>,
    /// With those that are offline.
    pub vcpus: u32,
    /// The time that its vCPUs have run, in nanoseconds.
    pub cpu_ns: u64,
}

impl DomainCounters {
    /// Connects to Xen, which needs root in dom0.
    pub fn open() -> Result<Self> {
        Ok(Self { xen: Hypervisor::open(Path::new(DEVICES))?, names: BTreeMap::new() })
    }

    /// Every domain, as it is now.
    pub fn read(&mut self) -> Result<Vec<DomainReading>> {
        let domains = self.xen.domains(0)?;
        self.names.retain(|&id, _| domains.iter().any(|domain| domain.id == id));
        if self.names.len() < domains.len()
            && let Ok(mut store) = Store::connect(Path::new(DEVICES))
        {
            for domain in &domains {
                if !self.names.contains_key(&domain.id)
                    && let Ok(Some(name)) = store.domain_name(domain.id)
                {
                    self.names.insert(domain.id, name);
                }
            }
        }
        let readings = domains.iter().map(|domain| DomainReading {
            id: domain.id,
            name: self.names.get(&domain.id).cloned(),
            vcpus: domain.vcpus,
            cpu_ns: domain.cpu_ns,
        });
        Ok(readings.collect())
    }

    /// Whether any pool of CPUs has a scheduler for real-time work.
    pub fn has_real_time_scheduler(&mut self) -> Result<bool> {
        let schedulers = self.xen.cpu_pools()?.schedulers;
        Ok(REAL_TIME_SCHEDULERS.iter().any(|name| schedulers.contains(name)))
    }
}
