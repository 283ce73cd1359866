//! A named source of events.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};

use hvtrace::Sink;
use hvtrace::process::Provider;

use crate::tracer::{Shared, next_number, vcpu};
use crate::{Level, Region, Space, ev};

/// A registered device. Any thread may log to it; it is deregistered with its last clone or region.
#[derive(Clone)]
pub struct Device(pub(crate) Arc<Registered>);

/// Its atomics order nothing: a change reaches other threads a moment later.
pub(crate) struct Registered {
    pub shared: &'static Shared,
    pub id: u16,
    pub data_cap: AtomicUsize,
    is_enabled: AtomicBool,
    regions: AtomicU32,
}

impl Device {
    pub(crate) fn register(shared: &'static Shared, id: u16, name: &str) -> Self {
        ev::device_register(&shared.provider, id, name);
        let (data_cap, is_enabled, regions) = (shared.data_cap.into(), true.into(), 0.into());
        Self(Arc::new(Registered { shared, id, data_cap, is_enabled, regions }))
    }

    /// The provider, if this device and event `id` are both on.
    #[inline(always)]
    pub(crate) fn sink_for(&self, id: u16) -> Option<&'static Provider> {
        let provider = &self.0.shared.provider;
        (self.is_enabled() && provider.is_on(id)).then_some(provider)
    }

    /// Whether its own switch is on, as it is at first.
    #[inline(always)]
    pub fn is_enabled(&self) -> bool {
        self.0.is_enabled.load(Relaxed)
    }

    /// Switches its accesses, interrupts and transfers. The change is logged, as its regions always are.
    pub fn set_enabled(&self, on: bool) {
        if self.0.is_enabled.swap(on, Relaxed) != on {
            ev::device_switch(&self.0.shared.provider, self.0.id, on);
        }
    }

    /// Keeps only the first `bytes` of each of its transfers. Their true lengths are still logged.
    pub fn set_data_cap(&self, bytes: usize) {
        self.0.data_cap.store(bytes, Relaxed);
    }

    /// Creates a region of `length` addresses, which may be behind a PCI `bar`.
    ///
    /// # Errors
    /// If the device has had 65,535 regions.
    pub fn region(
        &self,
        name: &str,
        space: Space,
        length: u64,
        bar: Option<u8>,
    ) -> io::Result<Region> {
        let id = next_number(&self.0.regions, "regions of a device")?;
        Ok(Region::create(self.clone(), id, name, space, length, bar))
    }

    /// It sets an interrupt line.
    #[inline]
    pub fn irq(&self, line: u32, level: Level) {
        if let Some(sink) = self.sink_for(ev::irq_line::ID) {
            ev::irq_line::write(sink, None, self.0.id, vcpu(), line, level);
        }
    }

    /// It signals an interrupt by writing `value` to `address`.
    #[inline]
    pub fn msi(&self, address: u64, value: u32) {
        if let Some(sink) = self.sink_for(ev::msi::ID) {
            ev::msi::write(sink, None, self.0.id, vcpu(), value, address);
        }
    }
}

impl std::fmt::Debug for Device {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Device").field(&self.0.id).finish()
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        ev::device_deregister(&self.shared.provider, self.id);
    }
}
