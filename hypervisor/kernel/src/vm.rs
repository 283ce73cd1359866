//! Partitions: the state that their vCPUs, on different CPUs, share.

use crate::arch::{
    self,
    stage2::{Access, AddressSpace},
};
use crate::cpu::Cpu;
use crate::devices::{uart::Uart, vgic};
use crate::{psci, tracing};
use arrayvec::ArrayVec;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use hvtrace_arm::ev;
use hypervisor_abi::layout;
use hypervisor_abi::pct::{Kind, MAX_PARTITIONS, MAX_VCPUS, Partition, Platform};
use spin::{Once, mutex::SpinMutex};

/// A VM, a sidekick or a process.
///
/// Its atomics are all sequentially consistent. Whoever changes one notifies the CPU that owns the
/// vCPU afterwards, and that CPU then looks again.
pub struct Vm {
    pub config: &'static Partition,
    /// Its position in [`all`].
    pub index: usize,
    pub id: u16,
    pub kind: Kind,
    pub vttbr: u64,
    pub vcpus: ArrayVec<SharedVcpu, MAX_VCPUS>,
    pub distributor: vgic::Distributor,
    pub uart: SpinMutex<Uart>,
    /// Ticks for which its vCPUs have held a CPU.
    pub run_time: AtomicU64,
    stopped: AtomicBool,
}

/// The part of a vCPU that other CPUs may touch.
pub struct SharedVcpu {
    pub cpu: usize,
    pub power: SpinMutex<psci::Power>,
    pub interrupts: vgic::Interrupts,
}

static VMS: Once<ArrayVec<Vm, MAX_PARTITIONS>> = Once::new();

pub fn create_all(platform: &'static Platform) {
    VMS.call_once(|| platform.partitions().iter().enumerate().map(Vm::new).collect());
}

pub fn all() -> &'static [Vm] {
    VMS.wait()
}

impl Vm {
    fn new((index, config): (usize, &'static Partition)) -> Self {
        let mut space = AddressSpace::new();
        space.map(layout::RAM, config.ram, Access::Ram);
        if config.device.size != 0 {
            space.map(config.device.address, config.device, Access::Device);
        }
        tracing::map_pools(&mut space, config);

        let kind = config.kind();
        let vcpus = (0..config.vcpu_count as usize).map(|number| SharedVcpu {
            cpu: config.affinity[number] as usize,
            // A VM starts its other vCPUs itself. A process has all its threads from the start.
            power: SpinMutex::new(match (kind, number) {
                (Kind::Vm, 1..) => psci::Power::Off,
                _ => psci::Power::Starting { entry: config.entry, arguments: config.arguments },
            }),
            interrupts: vgic::Interrupts::default(),
        });
        Self {
            config,
            index,
            id: config.id as u16,
            kind,
            vttbr: space.finish(index as u8),
            vcpus: vcpus.collect(),
            distributor: vgic::Distributor::default(),
            uart: SpinMutex::default(),
            run_time: AtomicU64::new(0),
            stopped: AtomicBool::new(false),
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(SeqCst)
    }

    /// Stops every vCPU for good. The machine powers off after its last foreground partition.
    pub fn stop(&self, cpu: &mut Cpu, why: core::fmt::Arguments) {
        if self.stopped.swap(true, SeqCst) {
            return;
        }
        trace!(cpu.tracer, ev::vm_stop(self.id));
        self.uart.lock().flush(self);
        println!("{} {why}", self.config.name());
        // Every CPU, since any may have a client that waits for it.
        (0..crate::platform().cpus as usize).for_each(|other| cpu.notify(other));
        let foreground = |vm: &Vm| vm.config.background == 0;
        if foreground(self) && all().iter().all(|vm| !foreground(vm) || vm.is_stopped()) {
            cpu.set_timer(crate::cpu::Timer::PowerOff, arch::now());
        }
    }
}
