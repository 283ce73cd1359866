//! One vCPU, 64 KiB of memory, and the two devices on a bus.

use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
use hvtrace_device::Tracer;
use hvtrace_device::adapters::run_vcpu;
use kvm_bindings::{kvm_regs, kvm_userspace_memory_region};
use kvm_ioctls::{Kvm, VcpuExit, VcpuFd};
use vm_device::bus::{MmioAddress, MmioRange, PioAddress, PioRange};
use vm_device::device_manager::{IoManager, MmioManager, PioManager};
use vm_memory::{Bytes, GuestAddress, GuestMemoryBackend, GuestMemoryMmap};

use crate::mailbox::{self, Mailbox};
use crate::serial::{self, Serial};
use crate::{Arguments, guest};

const MEMORY_BYTES: usize = 64 << 10;

pub struct Machine {
    tracer: Tracer,
    vcpu: VcpuFd,
    bus: IoManager,
    /// It holds the guest's memory, and so is dropped last.
    mailbox: Arc<Mutex<Mailbox>>,
}

impl Machine {
    pub fn new(tracer: Tracer, arguments: &Arguments) -> Result<Self> {
        let memory = GuestMemoryMmap::<()>::from_ranges(&[(GuestAddress(0), MEMORY_BYTES)])?;
        memory.write_slice(&[0; MEMORY_BYTES], GuestAddress(0))?;
        memory.write_slice(guest::code(), GuestAddress(guest::CODE))?;

        let vm = Arc::new(Kvm::new().context("cannot open /dev/kvm")?.create_vm()?);
        vm.set_tss_address(0xfffb_d000)?;
        vm.create_irq_chip()?;
        let region = kvm_userspace_memory_region {
            memory_size: MEMORY_BYTES as u64,
            userspace_addr: memory.get_host_address(GuestAddress(0))? as u64,
            ..Default::default()
        };
        // SAFETY: `memory` maps that range for as long as the vCPU can run.
        unsafe { vm.set_user_memory_region(region) }?;

        let vcpu = vm.create_vcpu(0)?;
        let mut sregs = vcpu.get_sregs()?;
        (sregs.cs.base, sregs.cs.selector) = (0, 0);
        vcpu.set_sregs(&sregs)?;
        let rbp = arguments.lines.get().into();
        vcpu.set_regs(&kvm_regs { rip: guest::CODE, rflags: 2, rbp, ..Default::default() })?;

        let line = [arguments.text.as_bytes(), b"\n"].concat();
        let mailbox = Arc::new(Mutex::new(Mailbox::new(tracer, memory, line, arguments.slow)?));
        let serial = Arc::new(Mutex::new(Serial::new(tracer, vm)?));
        let mut bus = IoManager::new();
        bus.register_pio(PioRange::new(PioAddress(serial::PORT), serial::PORTS)?, serial)?;
        let registers = MmioRange::new(MmioAddress(mailbox::BASE), mailbox::BYTES)?;
        bus.register_mmio(registers, mailbox.clone())?;
        Ok(Self { tracer, vcpu, bus, mailbox })
    }

    /// Runs the guest on this thread until it powers off.
    pub fn run(&mut self) -> Result<()> {
        self.tracer.set_vcpu(Some(0));
        while self.mailbox.lock().is_ok_and(|mailbox| !mailbox.is_powered_off) {
            match run_vcpu(self.tracer, &mut self.vcpu, |exit| handle(&self.bus, exit)) {
                Err(error) if error.errno() == libc::EINTR => {}
                handled => handled??,
            }
        }
        Ok(())
    }
}

/// Where no device answers, writes are ignored and reads give all ones.
fn handle(bus: &IoManager, exit: VcpuExit<'_>) -> Result<()> {
    let _ = match exit {
        VcpuExit::IoIn(port, data) => {
            bus.pio_read(PioAddress(port), data).inspect_err(|_| data.fill(0xff))
        }
        VcpuExit::IoOut(port, data) => bus.pio_write(PioAddress(port), data),
        VcpuExit::MmioRead(address, data) => {
            bus.mmio_read(MmioAddress(address), data).inspect_err(|_| data.fill(0xff))
        }
        VcpuExit::MmioWrite(address, data) => bus.mmio_write(MmioAddress(address), data),
        other => bail!("the guest stopped: {other:?}"),
    };
    Ok(())
}
