//! Registers that stay in the CPU across exits, and move only at a context switch.

use core::arch::asm;

/// Declares a set of system registers, saved and restored in the order given.
macro_rules! register_set {
    ($(#[$doc:meta])* $name:ident: $($register:ident),* $(,)?) => {
        $(#[$doc])*
        #[derive(Default)]
        pub struct $name { $(pub $register: u64),* }

        impl $name {
            pub fn save(&mut self) { $(self.$register = mrs!($register);)* }
            pub fn restore(&self) { $(msr!($register, self.$register);)* }
        }
    };
}

register_set! {
    /// The state of EL1 and EL0, with the virtual timer and the virtual CPU interface.
    SystemRegisters:
    sctlr_el1, cpacr_el1, ttbr0_el1, ttbr1_el1, tcr_el1, mair_el1, amair_el1, vbar_el1,
    contextidr_el1, esr_el1, far_el1, afsr0_el1, afsr1_el1, par_el1, csselr_el1, elr_el1, spsr_el1,
    sp_el0, sp_el1, tpidr_el0, tpidrro_el0, tpidr_el1, vmpidr_el2,
    cntkctl_el1, cntv_cval_el0, cntv_ctl_el0,
    ich_vmcr_el2, ich_ap0r0_el2, ich_ap1r0_el2,
}

/// Registers of optional features that a guest reaches without a trap, although we hide the features.
#[derive(Default)]
pub struct OptionalRegisters {
    tpidr2_el0: u64,
    /// What a guest sees as DISR_EL1.
    vdisr_el2: u64,
}

fn has_sme() -> bool {
    mrs!(id_aa64pfr1_el1) >> 24 & 0xf != 0
}

fn has_ras() -> bool {
    mrs!(id_aa64pfr0_el1) >> 28 & 0xf != 0
}

// By their encodings, since the assembler knows their names only with those features.
impl OptionalRegisters {
    pub fn save(&mut self) {
        if has_sme() {
            self.tpidr2_el0 = mrs!(s3_3_c13_c0_5);
        }
        if has_ras() {
            self.vdisr_el2 = mrs!(s3_4_c12_c1_1);
        }
    }

    pub fn restore(&self) {
        if has_sme() {
            msr!(s3_3_c13_c0_5, self.tpidr2_el0);
        }
        if has_ras() {
            msr!(s3_4_c12_c1_1, self.vdisr_el2);
        }
    }
}

/// The floating-point and SIMD registers. The kernel is built not to use them.
#[derive(Default)]
#[repr(C)]
pub struct FloatRegisters {
    q: [u128; 32],
    control: u64,
    status: u64,
}

macro_rules! each_q {
    ($operation:literal) => {
        concat!(
            ".arch_extension fp\n",
            ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n",
            $operation, " q\\n, [{q}, #16 * \\n]\n",
            ".endr"
        )
    };
}

impl FloatRegisters {
    pub fn save(&mut self) {
        // SAFETY: writes the 32 elements of `q`.
        unsafe {
            asm!(each_q!("str"), "mrs {control}, fpcr", "mrs {status}, fpsr", q = in(reg) &raw mut self.q,
                control = out(reg) self.control, status = out(reg) self.status, options(nostack));
        }
    }

    pub fn restore(&self) {
        // SAFETY: reads the 32 elements of `q`, into registers that the compiler does not use.
        unsafe {
            asm!(each_q!("ldr"), "msr fpcr, {control}", "msr fpsr, {status}", q = in(reg) &self.q,
                control = in(reg) self.control, status = in(reg) self.status, options(nostack));
        }
    }
}
