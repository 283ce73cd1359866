//! Every kind of live source: a field and a line each.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Filter, LiveSource, Provider, Result, arm, kvm, pool, xen};

/// Which producers a command is about. If it names none, all of this user's processes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Sources {
    /// Processes, by provider name, pattern or pid.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub providers: Vec<String>,
    /// Pools in files, each as `FILE` or `FILE@OFFSET`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<String>,
    /// Pools that boards send, each through `PATH[@BAUD]`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub streams: Vec<String>,
    /// Pools of the Arm hypervisor that this machine runs on, by id or name, or `all`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mempools: Vec<String>,
    /// The host's KVM.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kvm: Option<kvm::Options>,
    /// This kernel's scheduler, interrupts and timers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub linux: Option<kvm::LinuxOptions>,
    /// Xen's trace buffers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub xen: Option<xen::Options>,
}

impl Sources {
    /// Opens them. That changes nothing on the machine.
    pub fn open(&self) -> Result<Vec<Box<dyn LiveSource>>> {
        let mut sources: Vec<Box<dyn LiveSource>> = Vec::new();
        for place in &self.pools {
            sources.push(match arm::Hypervisor::in_file(place)? {
                Some(hypervisor) => Box::new(hypervisor),
                None => Box::new(pool::Pools::in_file(place)?),
            });
        }
        if self.kvm.is_some() || self.linux.is_some() {
            sources.push(Box::new(kvm::Kernel::open(self.kvm.as_ref(), self.linux.as_ref())?));
        }
        for place in &self.streams {
            sources.push(Box::new(pool::Stream::new(place)?));
        }
        if let Some(options) = &self.xen {
            sources.push(Box::new(xen::Xen::new(options)?));
        }
        let providers = arm::add_below(self, &mut sources)?;
        if !providers.is_empty() || sources.is_empty() {
            sources.push(Box::new(pool::Pools::of_processes(&providers)));
        }
        Ok(sources)
    }

    /// The providers and their switches, after applying `filter` for good.
    pub fn list(&self, filter: &Filter) -> Result<Vec<Provider>> {
        let mut sources = self.open()?;
        if !filter.is_empty() {
            check_filter(&mut sources, filter)?;
            sources.iter_mut().try_for_each(|source| source.set_filter(filter))?;
        }
        list(&mut sources)
    }

    /// The files that hold its pools, and the pools of processes that it may come to read.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut files = hvtrace::process::list(hvtrace::process::directory()).unwrap_or_default();
        files.extend(self.pools.iter().chain(&self.streams).map(PathBuf::from));
        files
    }

    /// Whether it names none.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

fn list(sources: &mut [Box<dyn LiveSource>]) -> Result<Vec<Provider>> {
    let lists = sources.iter_mut().map(|source| source.list());
    Ok(lists.collect::<Result<Vec<_>>>()?.concat())
}

/// A term need only make sense to one provider. Where there is none, the source has more to say.
pub(crate) fn check_filter(sources: &mut [Box<dyn LiveSource>], filter: &Filter) -> Result<()> {
    let providers = list(sources)?;
    if providers.is_empty() { Ok(()) } else { filter.check(&providers) }
}
