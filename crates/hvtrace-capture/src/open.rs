//! Turns the [`Sources`] that a plan names into live ones.

use crate::live::{check_filter, providers_of};
use crate::{Filter, LiveSource, Plan, Provider, Recorder, Result, Sink, Sources};
use crate::{arm, guest, kvm, pool, xen};

impl Sources {
    /// Opens them. That changes nothing on the machine.
    pub fn open(&self) -> Result<Vec<Box<dyn LiveSource>>> {
        if self.has_only_guests() {
            return Err(guest::GuestError::NoHost.into());
        }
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
        // Last, so that the host's clock is the trace's, and its events cover the guests'.
        if !self.guests.is_empty() {
            sources.push(Box::new(guest::Guests::new(&self.guests)?));
        }
        Ok(sources)
    }

    fn has_only_guests(&self) -> bool {
        !self.guests.is_empty() && Self { guests: Vec::new(), ..self.clone() }.is_empty()
    }

    /// The providers and their switches, after applying `filter` for good.
    pub fn list(&self, filter: &Filter) -> Result<Vec<Provider>> {
        let mut sources = self.open()?;
        if !filter.is_empty() {
            check_filter(&mut sources, filter)?;
            sources.iter_mut().try_for_each(|source| source.set_filter(filter))?;
        }
        providers_of(&mut sources)
    }
}

impl Recorder {
    /// Starts recording the sources that `plan` names.
    pub fn start(plan: &Plan, sink: impl Sink + 'static) -> Result<Self> {
        Self::start_sources(plan, plan.sources.open()?, sink)
    }
}
