//! The events of a hypervisor's kernel.

hvtrace::events! {
    /// The events of NVIDIA's hypervisor, with its names and fields, and a few more that say what
    /// those leave out: which vCPU, and why it is not running.
    ///
    /// Log them to a ring for each CPU: its owner is their `pcpuid` and its sequence numbers are
    /// their `seqid`. Idle is a VM, [`id::IDLE`](crate::id::IDLE), with a vCPU for each CPU.
    pub mod ev {
        groups {
            /// Infrequent events: boot, VM creation, sidekick records.
            core = 0,
            /// Entries, exits, context switches and run states.
            sched = 1,
            /// Physical, virtual and maintenance interrupts.
            irq = 2,
            /// Exceptions and calls.
            trap = 3,
            /// Samples of the running VM.
            vm_profile = 4,
            /// Interrupt service threads.
            rist = 5,
            /// Threads of native processes.
            thread_event = 6,
        }
        enums {
            /// The exception classes of ESR_EL2.
            #[non_exhaustive]
            Class: u8 {
                /// No reason is given.
                Unknown = 0x00,
                /// `WFI` or `WFE`.
                Wfi = 0x01,
                /// A use of floating point or SIMD.
                FloatingPoint = 0x07,
                /// A pointer authentication instruction.
                PointerAuthentication = 0x09,
                /// An illegal execution state.
                IllegalState = 0x0e,
                /// `SVC`.
                Svc = 0x15,
                /// `HVC`.
                Hvc = 0x16,
                /// `SMC`.
                Smc = 0x17,
                /// An access to a system register.
                SystemRegister = 0x18,
                /// A use of SVE.
                Sve = 0x19,
                /// A use of SME.
                Sme = 0x1d,
                /// A failed fetch at a lower level.
                InstructionAbort = 0x20,
                /// A misaligned program counter.
                PcAlignment = 0x22,
                /// A failed load or store at a lower level.
                DataAbort = 0x24,
                /// A misaligned stack pointer.
                SpAlignment = 0x26,
                /// A hardware breakpoint.
                Breakpoint = 0x30,
                /// A single step.
                SoftwareStep = 0x32,
                /// A watchpoint.
                Watchpoint = 0x34,
                /// `BRK`.
                Brk = 0x3c,
            }
            /// What a vCPU or thread waits for.
            #[non_exhaustive]
            State: u8 {
                /// To be started.
                Offline,
                /// A CPU.
                Runnable,
                /// An interrupt.
                WaitingForInterrupt,
                /// A time.
                Sleeping,
                /// A client's message.
                WaitingForMessage,
                /// A server's reply.
                WaitingForReply,
            }
        }
        declare {
            vm(id = 65535, kind = idle, name = "idle");
        }
        events {
            /// The CPU leaves the hypervisor for a VM, a process or the idle state.
            sched: vcpu_enter(vcpuid: u16, from: u16, to: u16, ref_cnt: u16)
                => guest_entry(vm = to, vcpu = vcpuid);
            /// It comes back.
            sched: vcpu_exit(vcpuid: u16, from: u16, to: u16, ref_cnt: u16)
                => guest_exit(vm = from, vcpu = vcpuid);
            /// A context switch begins. `to` is always 65535.
            sched: vcpu_switch_begin(from: u16, to: u16) => switch_begin();
            /// It ends.
            sched: vcpu_switch_end(to: u16) => switch_end();
            /// Within a switch: the CPU changes hands.
            sched: vcpu_dispatch(from: u16, from_vcpuid: u16, to: u16, vcpuid: u16, from_state: State)
                => switch(vm = to, vcpu = vcpuid, from_vm = from, from_vcpu = from_vcpuid, from_state = from_state);
            /// A blocked or offline vCPU becomes runnable.
            sched: vcpu_wake(vmid: u16, vcpuid: u16) => wake(vm = vmid, vcpu = vcpuid);
            /// The state of a vCPU that is not on a CPU.
            sched: vcpu_state(vmid: u16, vcpuid: u16, state: State)
                => state(vm = vmid, vcpu = vcpuid, to = state);

            /// The hypervisor takes a physical interrupt.
            irq: pirq_begin(irqid: u16) => exit_reason(reason = irq), irq_begin(irq = irqid);
            /// It has handled it.
            irq: pirq_end(irqid: u16) => irq_end(irq = irqid);
            /// It starts to forward a virtual interrupt.
            irq: virq_begin(irqid: u16, vmid: u16);
            /// It has done so. `delivered` is false if the guest has that interrupt disabled.
            irq: virq_end(irqid: u16, vmid: u16, delivered: bool);
            /// Between those two: the interrupt is made pending in this vCPU.
            irq: virq_pending(irqid: u16, vmid: u16, vcpuid: u16)
                => virq_inject(irq = irqid, vm = vmid, vcpu = vcpuid);
            /// It goes into a list register of the vCPU that is about to be entered.
            irq: virq_listed(irqid: u16) => virq_taken(irq = irqid);
            /// The hypervisor starts to handle a maintenance interrupt.
            irq: virq_maint_begin(vmid: u16, gich_misr: Hex<u32>);
            /// It has handled it.
            irq: virq_maint_end(vmid: u16, gich_misr: Hex<u32>);

            /// The hypervisor starts to handle a synchronous exception.
            trap: trap_begin(vcpuid: u16, ec: Raw<Class>) => exit_reason(reason = ec);
            /// It has handled it. The last three are zero unless it was a data abort: `dir` is 1
            /// for a write, and `width` is in bytes.
            trap: trap_end(vcpuid: u16, ec: Raw<Class>, ipa: Hex<u64>, dir: u16, width: u16)
                => exit_access(space = mmio, address = ipa, write = dir, when = width);

            /// A CPU has joined the hypervisor.
            core: cpu_online(mpidr: Hex<u64>);
            /// A VM or process has been set up.
            core: vm_create(vmid: u16, vcpus: u16, ram_bytes: u64);
            /// It has stopped for good.
            core: vm_stop(vmid: u16);
            /// A VM, or the kernel for the host, has changed the global mask.
            core: mask_change(by: u16, mask: Hex<u64>);
            /// What a sidekick asked to have logged.
            core: sidekick_record(code: u32, first: u64, second: u64) => marker();

            /// An interrupt is handed to its service thread.
            rist: rist_signal(irqid: u16, pid: u16, tid: u16) => wake(vm = pid, vcpu = tid);
            /// The thread starts to serve it.
            rist: rist_begin(irqid: u16, pid: u16, tid: u16) => span_begin(name = "interrupt service");
            /// The thread has served it.
            rist: rist_end(irqid: u16, pid: u16, tid: u16) => span_end();

            /// A thread of a native process starts.
            thread_event: thread_create(pid: u16, tid: u16, entry: Hex<u64>);
            /// It blocks.
            thread_event: thread_block(pid: u16, tid: u16, state: State);
            /// It is woken.
            thread_event: thread_wake(pid: u16, tid: u16);
            /// It ends.
            thread_event: thread_exit(pid: u16, tid: u16);

            /// A sample of the running VM. `vm_profile_seqid` counts this CPU's samples, logged or
            /// not. The first `num_bt` of `bt1` to `bt10` are return addresses, innermost first.
            vm_profile: vm_profile(
                vm_profile_seqid: u64, vmid: u16, asid: u16, pid: u32, is_sk: bool, is_el0: bool,
                num_bt: u16, pc: Hex<u64>,
                bt1: Hex<u64>, bt2: Hex<u64>, bt3: Hex<u64>, bt4: Hex<u64>, bt5: Hex<u64>,
                bt6: Hex<u64>, bt7: Hex<u64>, bt8: Hex<u64>, bt9: Hex<u64>, bt10: Hex<u64>
            ) => sample(vm = vmid, number = vm_profile_seqid, pid = pid, sidekick = is_sk, user = is_el0, pc = pc, callers = bt, depth = num_bt);
            /// The next `num_bt` return addresses of that sample. Up to three follow it.
            vm_profile: vm_profile_ex(
                vm_profile_seqid: u64, vmid: u16, num_bt: u16,
                bt1: Hex<u64>, bt2: Hex<u64>, bt3: Hex<u64>, bt4: Hex<u64>, bt5: Hex<u64>,
                bt6: Hex<u64>, bt7: Hex<u64>, bt8: Hex<u64>, bt9: Hex<u64>, bt10: Hex<u64>
            ) => sample_callers(number = vm_profile_seqid, callers = bt, depth = num_bt);

            /// Within a switch: what the vCPU that is leaving has executed since it started.
            sched: vcpu_counters(vmid: u16, vcpuid: u16, cycles: u64, instructions: u64)
                => counter(value = cycles, name = "cycles", of_task = 1),
                   counter(value = instructions, name = "instructions", of_task = 1);
        }
    }
}
