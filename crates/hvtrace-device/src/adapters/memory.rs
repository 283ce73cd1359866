//! `vm-memory`: guest memory as one device sees it.
//!
//! Every `GuestMemory` gets `Bytes` from `vm-memory` itself, out of a wrapper's reach. So one
//! wrapper is a `GuestMemory` and sees no data, and the other sees the data and is none.

use std::sync::atomic::Ordering;

use vm_memory::bitmap::BS;
use vm_memory::guest_memory::GuestMemorySliceIterator;
use vm_memory::{
    AtomicAccess, Bytes, GuestAddress, GuestMemory, GuestMemoryError as Error, Permissions,
    ReadVolatile, WriteVolatile,
};

use crate::{Device, Dma};

/// Logs each read and write through `Bytes`, with the bytes that were moved.
#[derive(Debug)]
pub struct TracedBytes<M> {
    /// The guest's memory.
    pub inner: M,
    /// Who reads and writes it.
    pub device: Device,
}

impl<M: GuestMemory> TracedBytes<M> {
    /// The data went straight between the guest and a file, so it is read back from the guest.
    fn moved(&self, direction: Dma, start: GuestAddress, length: usize) {
        self.device.memory_fetched(direction, start.0, length, |offset, buffer| {
            let address = GuestAddress(start.0.wrapping_add(offset as u64));
            self.inner.read_slice(buffer, address).is_ok()
        });
    }
}

fn all_of(expected: usize, completed: usize) -> Result<(), Error> {
    if completed == expected { Ok(()) } else { Err(Error::PartialBuffer { expected, completed }) }
}

impl<M: GuestMemory> Bytes<GuestAddress> for TracedBytes<M> {
    type E = Error;

    fn write(&self, data: &[u8], address: GuestAddress) -> Result<usize, Error> {
        let done = self.inner.write(data, address)?;
        self.device.memory_write(address.0, &data[..done]);
        Ok(done)
    }

    fn read(&self, data: &mut [u8], address: GuestAddress) -> Result<usize, Error> {
        let done = self.inner.read(data, address)?;
        self.device.memory_read(address.0, &data[..done]);
        Ok(done)
    }

    fn write_slice(&self, data: &[u8], address: GuestAddress) -> Result<(), Error> {
        all_of(data.len(), self.write(data, address)?)
    }

    fn read_slice(&self, data: &mut [u8], address: GuestAddress) -> Result<(), Error> {
        all_of(data.len(), self.read(data, address)?)
    }

    fn read_volatile_from<F: ReadVolatile>(
        &self,
        address: GuestAddress,
        from: &mut F,
        count: usize,
    ) -> Result<usize, Error> {
        let done = self.inner.read_volatile_from(address, from, count)?;
        self.moved(Dma::Write, address, done);
        Ok(done)
    }

    fn read_exact_volatile_from<F: ReadVolatile>(
        &self,
        address: GuestAddress,
        from: &mut F,
        count: usize,
    ) -> Result<(), Error> {
        all_of(count, self.read_volatile_from(address, from, count)?)
    }

    fn write_volatile_to<F: WriteVolatile>(
        &self,
        address: GuestAddress,
        to: &mut F,
        count: usize,
    ) -> Result<usize, Error> {
        let done = self.inner.write_volatile_to(address, to, count)?;
        self.moved(Dma::Read, address, done);
        Ok(done)
    }

    fn write_all_volatile_to<F: WriteVolatile>(
        &self,
        address: GuestAddress,
        to: &mut F,
        count: usize,
    ) -> Result<(), Error> {
        all_of(count, self.write_volatile_to(address, to, count)?)
    }

    fn store<T: AtomicAccess>(
        &self,
        value: T,
        address: GuestAddress,
        order: Ordering,
    ) -> Result<(), Error> {
        self.inner.store(value, address, order)?;
        self.device.memory_write(address.0, value.as_slice());
        Ok(())
    }

    fn load<T: AtomicAccess>(&self, address: GuestAddress, order: Ordering) -> Result<T, Error> {
        let value: T = self.inner.load(address, order)?;
        self.device.memory_read(address.0, value.as_slice());
        Ok(value)
    }
}

/// A `GuestMemory`, for `virtio-queue` and its like, that logs each range that is asked for.
/// That is before the copy, which may be shorter, and so there is no data.
#[derive(Clone, Debug)]
pub struct TracedMemory<M> {
    /// The guest's memory.
    pub inner: M,
    /// Who reads and writes it.
    pub device: Device,
}

impl<M: GuestMemory> GuestMemory for TracedMemory<M> {
    type PhysicalMemory = M::PhysicalMemory;
    type Bitmap = M::Bitmap;

    fn check_range(&self, address: GuestAddress, count: usize, access: Permissions) -> bool {
        self.inner.check_range(address, count, access)
    }

    fn get_slices<'a>(
        &'a self,
        address: GuestAddress,
        count: usize,
        access: Permissions,
    ) -> Result<impl GuestMemorySliceIterator<'a, BS<'a, Self::Bitmap>>, Error> {
        let slices = self.inner.get_slices(address, count, access)?;
        if matches!(access, Permissions::Read | Permissions::ReadWrite) {
            self.device.memory_extent(Dma::Read, address.0, count);
        }
        if matches!(access, Permissions::Write | Permissions::ReadWrite) {
            self.device.memory_extent(Dma::Write, address.0, count);
        }
        Ok(slices)
    }

    fn physical_memory(&self) -> Option<&Self::PhysicalMemory> {
        self.inner.physical_memory()
    }
}
