//! This hypervisor's own events, which share a pool with those of `hvtrace_arm::ev` and
//! `hvtrace::kernel`.

use hvtrace_arm::smccc;
use hypervisor_abi::call::{self, psci};

hvtrace::events! {
    pub mod own {
        first_id = 256;
        groups { trap = 3 }
        enums {
            /// The name also gives the kernel vocabulary's calls their names.
            KernelCall: u32 {
                Null = call::NULL,
                Sleep = call::SLEEP,
                Exit = call::EXIT,
                WaitForIrq = call::WAIT_FOR_IRQ,
                RunTime = call::RUN_TIME,
                OwnId = call::OWN_ID,
                BootCheckpoint = call::BOOT_CHECKPOINT,
                Send = call::SEND,
                Receive = call::RECEIVE,
                Reply = call::REPLY,
                TraceVersion = smccc::VERSION,
                GetMask = smccc::GET_MASK,
                SetMask = smccc::SET_MASK,
                SidekickLog = smccc::SIDEKICK_LOG,
                PsciVersion = psci::VERSION,
                PsciCpuSuspend = psci::CPU_SUSPEND,
                PsciCpuOff = psci::CPU_OFF,
                PsciCpuOn = psci::CPU_ON,
                PsciAffinityInfo = psci::AFFINITY_INFO,
                PsciSystemOff = psci::SYSTEM_OFF,
                PsciSystemReset = psci::SYSTEM_RESET,
                PsciFeatures = psci::FEATURES,
            }
        }
        events {
            /// Between `trap_begin` and `trap_end`: the trap is a VM's call of this function.
            trap: hypercall(function: Raw<KernelCall>) => call(code = function);
        }
    }
}
