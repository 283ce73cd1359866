//! This hypervisor's own events, which share a pool with those of `hvtrace_arm::ev`.

use hvtrace_arm::smccc;
use hypervisor_abi::call::{self, psci};

hvtrace::events! {
    pub mod own {
        first_id = 256;
        groups { trap = 3 }
        enums {
            Function: u32 {
                Null = call::NULL,
                Sleep = call::SLEEP,
                Exit = call::EXIT,
                WaitForIrq = call::WAIT_FOR_IRQ,
                RunTime = call::RUN_TIME,
                OwnId = call::OWN_ID,
                BootCheckpoint = call::BOOT_CHECKPOINT,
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
            /// Between `trap_begin` and `trap_end`: the trap is a call of this function.
            trap: hypercall(function: Raw<Function>) => call(code = function);
        }
    }
}
