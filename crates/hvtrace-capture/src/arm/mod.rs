//! The pools of a hypervisor built on `hvtrace-arm`, from inside a Linux guest or through the
//! machine's memory.
//!
//! Its pools are read-only and share one mask, which only the hypervisor may change: a guest asks
//! through the control page, and the host through the mailbox. The host can also post finer
//! filters to the kernel's pool itself, if that has a mailbox.

mod choice;
mod guest;
mod host;
mod mapping;
mod paced;
mod plain;

use std::sync::Arc;
use std::time::Duration;

use hvtrace_arm::{CallError, Descriptor, PoolKind};
use hvtrace_formats::pool::Catalog;

use crate::pool::{PoolAccess, Pools};
use crate::{Capture, Drain, Error, Filter, LiveSource, Plan, Provider, Result, Switch, Undo};
pub(crate) use choice::add_below;
use paced::Paced;

/// The kernel's pool, whose mask is the global one.
const KERNEL_POOL: u32 = 0;
const NO_ACCESS: &str =
    "this VM may not read the pools: it needs log_access in the platform configuration";

/// One side's way to the hypervisor.
trait Link: Send + Sync {
    fn map(&self, pool: &Descriptor) -> Result<Arc<dyn PoolAccess>>;
    fn mask(&self, pool: u32, kind: PoolKind) -> Result<u64>;
    /// Returns when the new mask is in force.
    fn set_mask(&self, pool: u32, mask: u64) -> Result<()>;
}

/// A hypervisor, and those of its pools that are chosen: at first, all.
pub struct Hypervisor {
    link: Arc<dyn Link>,
    pools: Vec<Descriptor>,
    delay: Option<Duration>,
    /// Puts back the mask that a recording found.
    changed: Option<Undo>,
}

impl Hypervisor {
    fn new(link: impl Link + 'static, pools: Vec<Descriptor>) -> Self {
        Self { link: Arc::new(link), pools, delay: None, changed: None }
    }

    /// The one that this Linux runs on, if its device tree names one.
    pub fn below() -> Result<Option<Self>> {
        guest::open()
    }

    /// As [`Hypervisor::below`], but there must be one.
    pub fn required() -> Result<Self> {
        let advice = "outside a guest, name the machine's memory with --pool";
        let absent = || {
            format!(
                "the device tree names no hypervisor that traces (production builds do not); {advice}"
            )
        };
        Self::below()?.ok_or_else(|| Error::new(absent()))
    }

    /// The one whose memory is `FILE`, or whose mailbox or pool is at `FILE@OFFSET`.
    pub fn in_file(place: &str) -> Result<Option<Self>> {
        host::open(place)
    }

    /// The pools in `FILE` or at `FILE@OFFSET`, of a hypervisor that has no directory or mailbox
    /// beside them. They are numbered in the order in which they lie.
    pub fn of_plain_pools(place: &str) -> Result<Self> {
        plain::open(place)
    }

    /// The chosen pools. It is an error if this VM may see none.
    pub fn pools(&self) -> Result<&[Descriptor]> {
        if self.pools.is_empty() { Err(Error::new(NO_ACCESS)) } else { Ok(&self.pools) }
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
            let known: Vec<_> =
                pools.iter().map(|pool| format!("{} ({})", pool.id, pool.name())).collect();
            return Err(Error::new(format!(
                "there is no mempool `{term}`; there are {}",
                known.join(", ")
            )));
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

    fn mapped(&self) -> Result<Pools> {
        self.pools()?
            .iter()
            .map(|pool| self.link.map(pool))
            .collect::<Result<_>>()
            .map(Pools::given)
    }

    /// The kernel's pool, which alone takes filters finer than groups; and the others.
    fn kernel_and_others(&self) -> Result<[Pools; 2]> {
        let (kernel, others) = self.pools()?.iter().partition(|pool| pool.id == KERNEL_POOL);
        let map = |pools: Vec<&Descriptor>| {
            pools
                .into_iter()
                .map(|pool| self.link.map(pool))
                .collect::<Result<_>>()
                .map(Pools::given)
        };
        if Vec::is_empty(&kernel) {
            return Err(Error::new("this pool switches whole groups only: use --groups"));
        }
        Ok([map(kernel)?, map(others)?])
    }

    /// Applies the groups of `filter` to the mask. Returns the mask before and after, if they differ.
    fn apply(&mut self, filter: &Filter) -> Result<Option<[u64; 2]>> {
        if filter.groups.is_empty() {
            return Ok(None);
        }
        let before = self.mask()?;
        let mut after = before;
        // Each bit that a pool's own names would set or clear; those that it lacks go as for any other.
        let nameless = filter.mask(&Provider { mask: before, ..Provider::default() });
        let mut differs = 0;
        for (index, provider) in self.list()?.into_iter().enumerate() {
            if self.pools.len() < 2 || self.pools[index].kind != PoolKind::Secure {
                differs |= filter.mask(&Provider { mask: before, ..provider }) ^ nameless;
                after = nameless ^ differs;
            }
        }
        if after == before {
            return Ok(None);
        }
        self.set_mask(after).map(|()| Some([before, after]))
    }
}

fn refused(action: &str, cause: CallError) -> Error {
    Error::new(format!("cannot {action} the mask: {cause}"))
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
        let show = |provider: &mut Provider, mask: u64| {
            provider.mask = mask;
            provider
                .groups
                .iter_mut()
                .for_each(|group| group.enabled = mask >> group.number & 1 != 0);
        };
        if self.pools.is_empty() {
            let mut kernel = unreadable();
            show(&mut kernel, self.mask().map_err(|_| Error::new(NO_ACCESS))?);
            return Ok(vec![kernel]);
        }
        let mut providers = self.mapped()?.list()?;
        for (provider, pool) in providers.iter_mut().zip(&self.pools) {
            // Memory cannot tell whether its machine still runs.
            provider.state = format!("mempool {}", pool.id);
            // A process notes a change only when it next runs. Without the right, its note must do.
            show(provider, self.link.mask(pool.id, pool.kind).unwrap_or(provider.mask));
        }
        Ok(providers)
    }

    fn set_filter(&mut self, filter: &Filter) -> Result<()> {
        let finer = Filter { groups: Vec::new(), ..filter.clone() };
        if !finer.is_empty() {
            self.kernel_and_others()?[0].set_filter(&finer)?;
        }
        self.apply(filter).map(drop)
    }

    fn start(&mut self, plan: &Plan, capture: &Capture) -> Result<Vec<Box<dyn Drain>>> {
        let mut pools = self.mapped()?;
        self.changed = self.apply(&plan.filter)?.map(|[found, ours]| {
            let (link, pools) = (Arc::clone(&self.link), self.pools.clone());
            let same = Self { link, pools, delay: None, changed: None };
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
            let [mut kernel, mut others] = self.kernel_and_others()?;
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
