//! What all devices of a process share.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{OnceLock, PoisonError, RwLock, RwLockWriteGuard};

use hvtrace::process::Provider;
use hvtrace::{Sink, Switches, Writer};

use crate::{Device, NO_VCPU, Space, ev};

thread_local! {
    static VCPU: Cell<i16> = const { Cell::new(NO_VCPU) };
}

/// The vCPU that this thread runs.
#[inline(always)]
pub(crate) fn vcpu() -> i16 {
    // It cannot fail; but unlike `get`, it is inlined across codegen units.
    VCPU.try_with(Cell::get).unwrap_or(NO_VCPU)
}

/// The mapped regions, by space, address, device and number, with their lengths. Several may lie
/// at one address while a guest moves its BARs.
pub(crate) type Mapped = BTreeMap<(Space, u64, u16, u16), (u64, Device)>;

#[derive(Debug)]
pub(crate) struct Shared {
    pub provider: Provider,
    pub data_cap: usize,
    /// The counters order nothing: they only give out numbers.
    devices: AtomicU32,
    transfers: AtomicU32,
    mapped: RwLock<Mapped>,
    unclaimed: OnceLock<Device>,
}

impl Shared {
    pub const fn new(data_cap: usize) -> Self {
        Self {
            provider: Provider::new(),
            data_cap,
            devices: AtomicU32::new(0),
            transfers: AtomicU32::new(0),
            mapped: RwLock::new(BTreeMap::new()),
            unclaimed: OnceLock::new(),
        }
    }

    /// A number for a chained transfer. 0 stands for one that is not chained.
    pub fn next_transfer(&self) -> u32 {
        self.transfers.fetch_add(1, Relaxed) % u32::MAX + 1
    }

    pub fn mapped(&self) -> RwLockWriteGuard<'_, Mapped> {
        self.mapped.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The next of 65,535 numbers. The last `u16` is kept for the device `unclaimed`.
pub(crate) fn next_number(counter: &AtomicU32, of: &str) -> io::Result<u16> {
    let next = |count: u32| (count < u16::MAX.into()).then_some(count + 1);
    let full = |_| io::Error::other(format!("there can be at most 65,535 {of}"));
    counter.fetch_update(Relaxed, Relaxed, next).map(|number| number as u16).map_err(full)
}

/// Registers devices. Copy it to any thread; after its [`Session`](crate::Session) nothing is logged.
///
/// It is also the [`Sink`] for the events of [`Options::schema`](crate::Options::schema).
#[derive(Clone, Copy, Debug)]
pub struct Tracer(pub(crate) &'static Shared);

impl Tracer {
    /// A tracer that logs nothing, for a VMM whose user has not asked for a trace.
    pub fn off() -> Self {
        static OFF: Shared = Shared::new(0);
        Self(&OFF)
    }

    /// Registers a device. 64 bytes of its name are kept.
    ///
    /// # Errors
    /// If the session has had 65,535 devices. Numbers are never used twice.
    pub fn device(self, name: &str) -> io::Result<Device> {
        Ok(Device::register(self.0, next_number(&self.0.devices, "devices")?, name))
    }

    /// Says which vCPU this thread runs from now on, if any. Numbers above 32,767 count as none.
    ///
    /// Call it when the thread starts: its ring is then allocated here, and not in its first exit.
    pub fn set_vcpu(self, vcpu: Option<u16>) {
        let vcpu = vcpu.and_then(|vcpu| vcpu.try_into().ok()).unwrap_or(NO_VCPU);
        VCPU.set(vcpu);
        ev::vcpu_thread(&self.0.provider, vcpu);
    }

    /// The device with a [mapped](crate::Region::map) region at `address`, or else one called
    /// `unclaimed`. Of regions that overlap, the one that starts last is chosen.
    pub fn device_at(self, space: Space, address: u64) -> Device {
        let mapped = self.0.mapped.read().unwrap_or_else(PoisonError::into_inner);
        let mut below = mapped.range((space, 0, 0, 0)..=(space, address, u16::MAX, u16::MAX));
        let found = below.rfind(|((_, base, ..), (length, _))| address - base < *length);
        let unclaimed = || Device::register(self.0, u16::MAX, "unclaimed");
        found.map_or_else(|| self.0.unclaimed.get_or_init(unclaimed), |(_, it)| &it.1).clone()
    }
}

impl Sink for Tracer {
    #[inline(always)]
    fn switches(&self) -> &Switches {
        self.0.provider.switches()
    }

    #[inline(always)]
    fn now(&self) -> u64 {
        self.0.provider.now()
    }

    #[inline(always)]
    fn with_writer(&self, log: impl FnOnce(&Writer<'_>)) {
        self.0.provider.with_writer(log);
    }
}
