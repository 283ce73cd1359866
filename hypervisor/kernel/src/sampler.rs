//! The VM profiler. It runs from the EL2 timer, which a guest cannot mask.

use crate::arch;
use crate::cpu::{Cpu, NEVER, Timer};
use crate::vcpu::Vcpu;
use core::ops::Range;
use hvtrace::Sink;
use hvtrace_arm::{GuestMemory, MAX_STACK_FRAMES, Sample, SampleClock, SamplerConfig, SamplerMode};
use hvtrace_arm::{ev, walk_stack};
use hypervisor_abi::pct::{Kind, Region};

/// One CPU's profiler.
pub struct Sampler {
    clock: SampleClock,
    stack_frames: usize,
}

pub fn config() -> SamplerConfig {
    let platform = crate::platform();
    SamplerConfig::new(platform.vmprofiler_period_us, platform.vmprofiler_stack_frames)
        .unwrap_or_else(|error| panic!("{error}"))
}

impl Sampler {
    pub fn new() -> Self {
        let period = arch::ticks_from_micros(config().period_us());
        Self { clock: SampleClock::new(period, arch::now()), stack_frames: config().stack_frames() }
    }
}

/// Starts or stops the timer, so that neither an idle CPU nor a masked group costs an interrupt.
pub fn update(cpu: &mut Cpu, is_idle: bool) {
    let mode = match (is_idle, cpu.tracer.enabled(ev::groups::vm_profile)) {
        (true, _) => SamplerMode::Idle,
        (false, false) => SamplerMode::Masked,
        (false, true) => SamplerMode::Sampling,
    };
    cpu.sampler.clock.set_mode(mode, arch::now());
    cpu.set_timer(Timer::Sample, cpu.sampler.clock.deadline().unwrap_or(NEVER));
}

/// The timer has stopped `vcpu`, whose state is still in the CPU.
#[inline(never)]
pub fn sample(cpu: &mut Cpu, vcpu: Option<&Vcpu>) {
    if let Some((vcpu, number)) = vcpu.zip(cpu.sampler.clock.take(arch::now())) {
        capture(vcpu, number, cpu.sampler.stack_frames).log(&cpu.tracer);
    }
    // A sample that outlasts the period must not keep the guest from running.
    cpu.sampler.clock.skip_to(arch::now());
    cpu.set_timer(Timer::Sample, cpu.sampler.clock.deadline().unwrap_or(NEVER));
}

#[inline(always)]
fn capture(vcpu: &Vcpu, number: u64, stack_frames: usize) -> Sample {
    const PSTATE_LEVEL: u64 = 0b1100;
    const TCR_ASID_IN_TTBR1: u64 = 1 << 22;
    let (vm, registers) = (vcpu.vm, &vcpu.registers);
    let is_el0 = registers.pstate & PSTATE_LEVEL == 0;
    let table = match mrs!(tcr_el1) & TCR_ASID_IN_TTBR1 {
        0 => mrs!(ttbr0_el1),
        _ => mrs!(ttbr1_el1),
    };
    let mut sample = Sample {
        number,
        vmid: vm.id,
        asid: (table >> 48) as u16,
        pid: if vcpu.is_thread() { vm.id.into() } else { mrs!(contextidr_el1) as u32 },
        is_sk: vm.kind == Kind::Sidekick,
        is_el0,
        pc: vcpu.disclosed(registers.pc),
        callers: [0; MAX_STACK_FRAMES],
        depth: 0,
    };
    let memory = Loaded { ram: vm.config.ram, is_el0 };
    // A null frame pointer gives no callers.
    let frame = vcpu.disclosed(registers.x[29]);
    sample.depth = walk_stack(&memory, frame, &mut sample.callers[..stack_frames]);
    sample
}

/// The memory of the partition whose state is in the CPU.
struct Loaded {
    ram: Region,
    is_el0: bool,
}

impl GuestMemory for Loaded {
    fn ram(&self) -> Range<u64> {
        self.ram.address..self.ram.address + self.ram.size
    }

    fn translate(&self, page: u64) -> Option<u64> {
        arch::physical(page, self.is_el0)
    }

    fn read(&self, physical: u64) -> u64 {
        // SAFETY: `walk_stack` passes only aligned addresses in the partition's RAM, which we map.
        // Its other vCPUs may be writing there, hence the volatile read.
        unsafe { (physical as *const u64).read_volatile() }
    }
}
