//! Each CPU's main loop, and its choice of who runs.
//!
//! A vCPU's virtual time advances, while it runs, in inverse proportion to its shares. Among the
//! runnable vCPUs of the highest priority, the one that is furthest behind goes next: at the end of a time slice,
//! or when one wakes.

use crate::arch::{self, world::Exit};
use crate::cpu::{Cpu, NEVER, Timer};
use crate::vcpu::{State, Vcpu};
use crate::{irq, sampler, tracing, trap, vm};
use arrayvec::ArrayVec;
use core::cmp::Reverse;
use core::sync::atomic::Ordering::SeqCst;
use hvtrace_arm::{ev, id};
use hypervisor_abi::pct::{MAX_PARTITIONS, MAX_PRIORITY, MAX_VCPUS_PER_CPU};

/// Keeps the division by shares from losing short runs.
const VIRTUAL_TIME_SCALE: u64 = 256;

#[derive(Default)]
struct Scheduler {
    vcpus: ArrayVec<Vcpu, MAX_VCPUS_PER_CPU>,
    accounts: [Account; MAX_VCPUS_PER_CPU],
    /// The vCPU whose state is in the CPU. With none, the CPU idles.
    current: Option<usize>,
    charged_until: u64,
    /// For each priority, the least virtual time among its vCPUs when they last competed.
    floors: [u64; MAX_PRIORITY + 1],
    slice: u64,
    /// For each partition, which of its vCPUs ran here last.
    last_vcpu: [u16; MAX_PARTITIONS],
}

#[derive(Clone, Copy, Default)]
struct Account {
    virtual_time: u64,
    /// It was runnable at the last choice.
    competing: bool,
}

pub fn run(cpu: &mut Cpu) -> ! {
    let slice = arch::ticks_from_micros(crate::platform().time_slice_us);
    let mut scheduler = Scheduler { slice, ..Scheduler::default() };
    for vm in vm::all() {
        for number in (0..vm.vcpus.len()).filter(|&number| vm.vcpus[number].cpu == cpu.id) {
            scheduler.vcpus.push(Vcpu::new(vm, number));
            trace!(cpu.tracer, ev::vcpu_state(vm.id, number as u16, State::Offline));
        }
    }
    loop {
        let next = scheduler.choose(cpu);
        cpu.reschedule = false;
        if next != scheduler.current {
            scheduler.switch(cpu, next);
        }
        tracing::describe_if_asked(cpu, &scheduler.vcpus, next);
        sampler::update(cpu, next.is_none());
        match next {
            Some(index) => scheduler.run_vcpu(cpu, index),
            None => scheduler.idle(cpu),
        }
    }
}

impl Scheduler {
    /// The path of a hypercall is inlined here and all else is kept out, so that an exit does not
    /// pay for saving the registers that rarer paths need.
    #[inline(never)]
    fn run_vcpu(&mut self, cpu: &mut Cpu, index: usize) {
        while !cpu.reschedule {
            let vcpu = &mut self.vcpus[index];
            let (vm, number) = (vcpu.vm.id, vcpu.number);
            let exit = loop {
                vcpu.interface.deliver(cpu, vcpu.vm, vcpu.shared);
                trace!(cpu.tracer, ev::vcpu_enter(number, id::KERNEL, vm, 0));
                let exit = vcpu.registers.enter();
                trace!(cpu.tracer, ev::vcpu_exit(number, vm, id::KERNEL, 0));
                let Exit::Trap = exit else { break exit };
                trap::handle(cpu, vcpu);
                if cpu.reschedule {
                    return;
                }
            };
            match exit {
                Exit::SystemError => vcpu.vm.stop(cpu, format_args!("caused a system error")),
                _ => irq::handle(cpu, &mut self.vcpus, Some(index)),
            }
        }
    }

    fn idle(&mut self, cpu: &mut Cpu) {
        while !cpu.reschedule {
            trace!(cpu.tracer, ev::vcpu_enter(cpu.id as u16, id::KERNEL, id::IDLE, 0));
            // A pending interrupt ends the wait, masked though it is.
            aarch64_cpu::asm::wfi();
            trace!(cpu.tracer, ev::vcpu_exit(cpu.id as u16, id::IDLE, id::KERNEL, 0));
            irq::handle(cpu, &mut self.vcpus, None);
        }
    }

    fn choose(&mut self, cpu: &mut Cpu) -> Option<usize> {
        let now = arch::now();
        self.charge(now);
        let mut woken = false;
        for (index, (vcpu, account)) in self.vcpus.iter_mut().zip(&mut self.accounts).enumerate() {
            vcpu.update_state(cpu, self.current == Some(index));
            let runnable = vcpu.state == State::Runnable;
            if runnable && !account.competing {
                // Sleeping earns a head start, but of one slice at most.
                let head_start = self.slice * VIRTUAL_TIME_SCALE / vcpu.vm.config.shares;
                let floor = self.floors[vcpu.vm.config.priority as usize];
                account.virtual_time = account.virtual_time.max(floor.saturating_sub(head_start));
                woken = true;
            }
            account.competing = runnable;
        }
        cpu.set_timer(
            Timer::Wake,
            self.vcpus.iter().map(|vcpu| vcpu.wake_at).fold(NEVER, u64::min),
        );

        let in_slice = cpu.deadline(Timer::Slice) != NEVER;
        if in_slice && !woken && self.current.is_some_and(|index| self.accounts[index].competing) {
            return self.current;
        }
        let contested = self.competitors().count() > 1;
        cpu.set_timer(Timer::Slice, if contested { now + self.slice } else { NEVER });
        self.competitors().min().map(|(.., index)| index)
    }

    fn charge(&mut self, now: u64) {
        let elapsed = now - core::mem::replace(&mut self.charged_until, now);
        if let Some(index) = self.current {
            let vm = self.vcpus[index].vm;
            vm.run_time.fetch_add(elapsed, SeqCst);
            self.accounts[index].virtual_time += elapsed * VIRTUAL_TIME_SCALE / vm.config.shares;
        }
        if let Some((Reverse(priority), least, _)) = self.competitors().min() {
            self.floors[priority] = self.floors[priority].max(least);
        }
    }

    /// The priority, virtual time and index of each runnable vCPU.
    fn competitors(&self) -> impl Iterator<Item = (Reverse<usize>, u64, usize)> {
        let accounts = self.accounts[..self.vcpus.len()].iter().zip(0..);
        accounts.filter(|(account, _)| account.competing).map(|(account, index)| {
            (Reverse(self.vcpus[index].vm.config.priority as usize), account.virtual_time, index)
        })
    }

    fn switch(&mut self, cpu: &mut Cpu, next: Option<usize>) {
        let (from, from_vcpuid, from_state) = self.describe(cpu, self.current);
        let (to, vcpuid, _) = self.describe(cpu, next);
        trace!(cpu.tracer, ev::vcpu_switch_begin(from, id::IDLE));
        if let Some(index) = self.current {
            self.vcpus[index].save(cpu);
        }
        if let Some(vcpu) = next.map(|index| &self.vcpus[index]) {
            vcpu.restore(cpu);
            // A guest takes each vCPU to have a TLB of its own, but they share a VMID.
            if core::mem::replace(&mut self.last_vcpu[vcpu.vm.index], vcpuid) != vcpuid {
                arch::stage2::flush_local();
            }
        }
        // An offline vCPU cannot restart while it is loaded, so look at it again.
        cpu.reschedule |= from_state == State::Offline;
        self.current = next;
        trace!(cpu.tracer, ev::vcpu_dispatch(from, from_vcpuid, to, vcpuid, from_state));
        trace!(cpu.tracer, ev::vcpu_switch_end(to));
    }

    /// A vCPU's ids and state, or those of the idle task.
    fn describe(&self, cpu: &Cpu, index: Option<usize>) -> (u16, u16, State) {
        match index.map(|index| &self.vcpus[index]) {
            Some(vcpu) => (vcpu.vm.id, vcpu.number, vcpu.state),
            None => (id::IDLE, cpu.id as u16, State::Runnable),
        }
    }
}
