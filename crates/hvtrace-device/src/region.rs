//! A device's range of addresses.

use std::sync::{Mutex, PoisonError};

use crate::{Device, NO_BAR, Space, ev};

/// A range of MMIO addresses or ports. Dropping it unmaps it.
#[derive(Debug)]
pub struct Region {
    device: Device,
    id: u16,
    space: Space,
    length: u64,
    address: Mutex<Option<u64>>,
}

impl Region {
    pub(crate) fn create(
        device: Device,
        id: u16,
        name: &str,
        space: Space,
        length: u64,
        bar: Option<u8>,
    ) -> Self {
        let bar = bar.and_then(|bar| bar.try_into().ok()).unwrap_or(NO_BAR);
        ev::region_create(&device.0.shared.provider, device.0.id, id, space, bar, length, name);
        Self { device, id, space, length, address: Mutex::new(None) }
    }

    /// It is placed at `address`, or moved there.
    pub fn map(&self, address: u64) {
        self.place(Some(address));
    }

    /// It is taken away, if it is anywhere.
    pub fn unmap(&self) {
        self.place(None);
    }

    fn place(&self, new: Option<u64>) {
        let (shared, device) = (self.device.0.shared, self.device.0.id);
        let key = |address| (self.space, address, device, self.id);
        let mut address = self.address.lock().unwrap_or_else(PoisonError::into_inner);
        let old = std::mem::replace(&mut *address, new);
        // Logging may wait for room, which other vCPUs' look-ups must not.
        {
            let mut mapped = shared.mapped();
            if let Some(old) = old {
                mapped.remove(&key(old));
            }
            mapped.extend(new.map(|new| (key(new), (self.length, self.device.clone()))));
        }
        if old.is_some() {
            ev::region_unmap(&shared.provider, device, self.id, self.space);
        }
        if let Some(new) = new {
            ev::region_map(&shared.provider, device, self.id, self.space, new, self.length);
        }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        self.unmap();
    }
}
