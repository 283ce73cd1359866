//! COM1: `vm-superio`'s 16550A, which prints to standard output.

use std::io::{self, Stdout};
use std::sync::Arc;

use hvtrace_device::adapters::TracedTrigger;
use hvtrace_device::{Region, Space, Tracer};
use kvm_ioctls::VmFd;
use vm_device::MutDevicePio;
use vm_device::bus::PioAddress;
use vm_superio::Trigger;
use vm_superio::serial::NoEvents;

pub const PORT: u16 = 0x3f8;
pub const PORTS: u16 = 8;
pub const LINE: u32 = 4;

struct Edge(Arc<VmFd>);

impl Trigger for Edge {
    type E = kvm_ioctls::Error;

    fn trigger(&self) -> Result<(), Self::E> {
        self.0.set_irq_line(LINE, true)?;
        self.0.set_irq_line(LINE, false)
    }
}

pub struct Serial {
    uart: vm_superio::Serial<TracedTrigger<Edge>, NoEvents, Stdout>,
    _registers: Region,
}

impl Serial {
    pub fn new(tracer: Tracer, vm: Arc<VmFd>) -> io::Result<Self> {
        let device = tracer.device("serial")?;
        let registers = device.region("com1", Space::Port, PORTS.into(), None)?;
        registers.map(PORT.into());
        let trigger = TracedTrigger { inner: Edge(vm), device, line: LINE };
        Ok(Self { uart: vm_superio::Serial::new(trigger, io::stdout()), _registers: registers })
    }
}

impl MutDevicePio for Serial {
    fn pio_read(&mut self, _: PioAddress, offset: u16, data: &mut [u8]) {
        data.fill_with(|| self.uart.read(offset as u8));
    }

    fn pio_write(&mut self, _: PioAddress, offset: u16, data: &[u8]) {
        if let Err(error) = data.iter().try_for_each(|&byte| self.uart.write(offset as u8, byte)) {
            eprintln!("serial: {error}");
        }
    }
}
