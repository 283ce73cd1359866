//! A made-up MMIO device, which copies a line into the guest's memory on request.

use std::io;
use std::time::{Duration, Instant};

use hvtrace_device::adapters::TracedBytes;
use hvtrace_device::{Region, Space, Tracer};
use vm_device::MutDeviceMmio;
use vm_device::bus::MmioAddress;
use vm_memory::{Bytes, GuestAddress, GuestMemoryMmap};

pub const BASE: u64 = 0xd_0000;
pub const BYTES: u64 = 0x10;
/// Written: where the line is to go.
pub const ADDRESS: u64 = 0x0;
/// Written: copy it now.
pub const FETCH: u64 = 0x4;
/// Read: its length.
pub const LENGTH: u64 = 0x8;
/// Written: the guest is done.
pub const POWER_OFF: u64 = 0xc;

pub struct Mailbox {
    memory: TracedBytes<GuestMemoryMmap>,
    line: Vec<u8>,
    address: u32,
    /// How long each fetch takes.
    delay: Duration,
    pub is_powered_off: bool,
    _registers: Region,
}

impl Mailbox {
    pub fn new(
        tracer: Tracer,
        memory: GuestMemoryMmap,
        line: Vec<u8>,
        delay: Duration,
    ) -> io::Result<Self> {
        let device = tracer.device("mailbox")?;
        let registers = device.region("registers", Space::Mmio, BYTES, None)?;
        registers.map(BASE);
        let memory = TracedBytes { inner: memory, device };
        Ok(Self { memory, line, address: 0, delay, is_powered_off: false, _registers: registers })
    }

    fn fetch(&self) {
        let _span = tracing::info_span!("fetch", bytes = self.line.len()).entered();
        let start = Instant::now();
        while start.elapsed() < self.delay {
            std::hint::spin_loop();
        }
        if let Err(error) = self.memory.write_slice(&self.line, GuestAddress(self.address.into())) {
            eprintln!("mailbox: {error}");
        }
    }
}

impl MutDeviceMmio for Mailbox {
    fn mmio_read(&mut self, _: MmioAddress, offset: u64, data: &mut [u8]) {
        let value = if offset == LENGTH { self.line.len() as u64 } else { 0 };
        data.iter_mut().zip(value.to_le_bytes()).for_each(|(to, from)| *to = from);
    }

    fn mmio_write(&mut self, _: MmioAddress, offset: u64, data: &[u8]) {
        match (offset, data.try_into()) {
            (ADDRESS, Ok(value)) => self.address = u32::from_le_bytes(value),
            (FETCH, _) => self.fetch(),
            (POWER_OFF, _) => self.is_powered_off = true,
            _ => {}
        }
    }
}
