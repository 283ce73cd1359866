//! A hypervisor and its pools, as a live source.

use std::sync::Arc;
use std::time::Duration;

use hvtrace_arm::{Descriptor, PoolKind};
use hvtrace_formats::pool::Catalog;

use super::error::ArmError;
use super::link::{Found, KERNEL_POOL, Link};
use super::paced::Paced;
use super::{guest, host, plain};
use crate::pool::Pools;
use crate::{Capture, Drain, Filter, LiveSource, Plan, Provider, Result, Switch, Undo};

/// A hypervisor, and those of its pools that are chosen: at first, all.
pub struct Hypervisor {
    link: Arc<dyn Link>,
    pools: Vec<Descriptor>,
    delay: Option<Duration>,
    /// Puts back the mask that a recording found.
    changed: Option<Undo>,
}

impl Hypervisor {
    fn new(Found { link, pools }: Found) -> Self {
        Self { link, pools, delay: None, changed: None }
    }

    /// The one that this Linux runs on, if its device tree names one.
    pub fn below() -> Result<Option<Self>> {
        Ok(guest::open()?.map(Self::new))
    }

    /// As [`Hypervisor::below`], but there must be one.
    pub fn required() -> Result<Self> {
        Ok(Self::below()?.ok_or(ArmError::NoHypervisor)?)
    }

    /// The one whose memory is `FILE`, or whose mailbox or pool is at `FILE@OFFSET`.
    pub fn in_file(place: &str) -> Result<Option<Self>> {
        Ok(host::open(place)?.map(Self::new))
    }

    /// The pools in `FILE` or at `FILE@OFFSET`, of a hypervisor that has no directory or mailbox
    /// beside them. They are numbered in the order in which they lie.
    pub fn of_plain_pools(place: &str) -> Result<Self> {
        plain::open(place).map(Self::new)
    }

    /// The chosen pools. It is an error if this VM may see none.
    pub fn pools(&self) -> Result<&[Descriptor]> {
        if self.pools.is_empty() { Err(ArmError::NoAccess.into()) } else { Ok(&self.pools) }
    }

    /// Whether a pool has this name.
    pub fn has(&self, name: &str) -> bool {
        self.pools.iter().any(|pool| pool.name() == name)
    }

    /// Keeps the pools with these ids or names; `all` keeps all.
    pub fn choose(mut self, terms: &[String]) -> Result<Self> {
        let fits = |pool: &Descriptor, term: &str| {
            term == "all" || term == pool.name() || term.parse() == Ok(pool.id)
        };
        // The global mask needs no right to read.
        if self.pools.is_empty()
            && terms.iter().all(|term| term == "all" || term.parse() == Ok(KERNEL_POOL))
        {
            return Ok(self);
        }
        let pools = self.pools()?;
        if let Some(term) = terms.iter().find(|term| !pools.iter().any(|pool| fits(pool, term))) {
            let known = pools.iter().map(|pool| format!("{} ({})", pool.id, pool.name()));
            return Err(ArmError::NoSuchPool { term: term.clone(), known: known.collect() }.into());
        }
        self.pools.retain(|pool| terms.iter().any(|term| fits(pool, term)));
        Ok(self)
    }

    /// Makes a recording wait this long whenever it finds no event.
    pub fn with_delay(self, delay: Duration) -> Self {
        Self { delay: Some(delay), ..self }
    }

    /// The global mask, or the secure one if that pool alone is chosen.
    pub fn mask(&self) -> Result<u64> {
        match self.pools[..] {
            [only] => self.link.mask(only.id, only.kind),
            _ => self.link.mask(KERNEL_POOL, PoolKind::Kernel),
        }
    }

    /// Changes that mask.
    pub fn set_mask(&self, mask: u64) -> Result<()> {
        self.link.set_mask(if let [only] = self.pools[..] { only.id } else { KERNEL_POOL }, mask)
    }

    /// Maps those of the chosen pools whose id is `wanted`.
    fn mapped(&self, wanted: impl Fn(u32) -> bool) -> Result<Pools> {
        let pools = self.pools()?.iter().filter(|pool| wanted(pool.id));
        let mapped: Result<_> = pools.map(|pool| self.link.map(pool)).collect();
        mapped.map(Pools::given)
    }

    /// The kernel's pool, which alone takes filters finer than groups.
    fn kernel_pool(&self) -> Result<Pools> {
        if self.pools()?.iter().all(|pool| pool.id != KERNEL_POOL) {
            return Err(ArmError::OnlyGroups.into());
        }
        self.mapped(|id| id == KERNEL_POOL)
    }

    /// Applies the groups of `filter` to the mask. Returns the mask before and after, if they differ.
    fn apply(&mut self, filter: &Filter) -> Result<Option<[u64; 2]>> {
        if filter.groups.is_empty() {
            return Ok(None);
        }
        let before = self.mask()?;
        // The pools share one mask, and each names only some of its bits. So start from what the
        // filter does to bits without a name, and flip each that some pool's names decide otherwise.
        let without_names = filter.mask(&Provider { mask: before, ..Provider::default() });
        let mut named_otherwise = 0;
        for (index, provider) in self.list()?.into_iter().enumerate() {
            let has_this_mask = self.pools.len() < 2 || self.pools[index].kind != PoolKind::Secure;
            if has_this_mask {
                let with_names = filter.mask(&Provider { mask: before, ..provider });
                named_otherwise |= with_names ^ without_names;
            }
        }
        let after = without_names ^ named_otherwise;
        if after == before {
            return Ok(None);
        }
        self.set_mask(after).map(|()| Some([before, after]))
    }
}

fn show_mask(provider: &mut Provider, mask: u64) {
    provider.mask = mask;
    for group in &mut provider.groups {
        group.enabled = mask & (1 << group.number) != 0;
    }
}

/// What a VM knows of the kernel's pool if it may use the mask but not read.
fn unreadable() -> Provider {
    let groups = Catalog::of_schema(hvtrace_arm::ev::SCHEMA).groups.into_iter();
    Provider {
        name: "hypervisor".into(),
        kind: "pool".into(),
        state: "unreadable without log_access".into(),
        groups: groups
            .map(|(bit, name)| Switch { name, number: bit.into(), ..Switch::default() })
            .collect(),
        ..Provider::default()
    }
}

impl LiveSource for Hypervisor {
    fn list(&mut self) -> Result<Vec<Provider>> {
        if self.pools.is_empty() {
            let mut kernel = unreadable();
            show_mask(&mut kernel, self.mask().map_err(|_| ArmError::NoAccess)?);
            return Ok(vec![kernel]);
        }
        let mut providers = self.mapped(|_| true)?.list()?;
        for (provider, pool) in providers.iter_mut().zip(&self.pools) {
            // Memory cannot tell whether its machine still runs.
            provider.state = format!("mempool {}", pool.id);
            // A process notes a change only when it next runs. Without the right, its note must do.
            show_mask(provider, self.link.mask(pool.id, pool.kind).unwrap_or(provider.mask));
        }
        Ok(providers)
    }

    fn set_filter(&mut self, filter: &Filter) -> Result<()> {
        let finer = Filter { groups: Vec::new(), ..filter.clone() };
        if !finer.is_empty() {
            self.kernel_pool()?.set_filter(&finer)?;
        }
        self.apply(filter).map(drop)
    }

    fn start(&mut self, plan: &Plan, capture: &Capture) -> Result<Vec<Box<dyn Drain>>> {
        let mut pools = self.mapped(|_| true)?;
        self.changed = self.apply(&plan.filter)?.map(|[found, ours]| {
            let same = Self::new(Found { link: Arc::clone(&self.link), pools: self.pools.clone() });
            // A change that someone else has made since is theirs to keep. A machine that has died
            // cannot answer, and that is no reason to fail its recording.
            Undo::new(move || {
                if same.mask().is_ok_and(|mask| mask == ours) {
                    let _ = same.set_mask(found);
                }
            })
        });
        let from_now = plan.from_now || self.changed.is_some();
        let filter = Filter { groups: Vec::new(), ..plan.filter.clone() };
        let finer = Plan { filter, from_now, ..plan.clone() };
        let drains = if finer.filter.is_empty() {
            pools.start(&finer, capture)?
        } else {
            let mut kernel = self.kernel_pool()?;
            let mut others = self.mapped(|id| id != KERNEL_POOL)?;
            let plain = Plan { filter: Filter::default(), from_now: true, ..plan.clone() };
            let mut drains = kernel.start(&finer, capture)?;
            drains.extend(others.start(&plain, capture)?);
            drains
        };
        Ok(match self.delay {
            Some(delay) => {
                drains.into_iter().map(|drain| Box::new(Paced::new(drain, delay)) as _).collect()
            }
            None => drains,
        })
    }

    fn restore(&mut self) -> Result<()> {
        self.changed = None;
        Ok(())
    }
}
