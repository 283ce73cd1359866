//! Entering a partition and coming back. To the rest of the kernel, that is a function call.

use core::mem::offset_of;

/// What every exit saves.
#[derive(Default)]
#[repr(C)]
pub struct Registers {
    pub x: [u64; 31],
    pub pc: u64,
    pub pstate: u64,
}

const _: () = assert!(offset_of!(Registers, pc) == 248 && offset_of!(Registers, pstate) == 256);

/// Why the partition stopped. The values are positions in a group of exception vectors.
#[derive(Clone, Copy)]
#[repr(u64)]
#[expect(dead_code, reason = "the vectors make these")]
pub enum Exit {
    Trap,
    Irq,
    Fiq,
    SystemError,
}

impl Registers {
    /// Reads a register named by an instruction, where 31 is the zero register.
    pub fn get(&self, number: u64) -> u64 {
        self.x.get(number as usize).copied().unwrap_or(0)
    }

    pub fn set(&mut self, number: u64, value: u64) {
        if let Some(register) = self.x.get_mut(number as usize) {
            *register = value;
        }
    }

    /// Runs the loaded partition until its next exit.
    pub fn enter(&mut self) -> Exit {
        unsafe extern "C" {
            fn enter_partition(registers: &mut Registers) -> Exit;
        }
        // SAFETY: the routine keeps the C calling convention. `pstate` names EL1 or EL0, as it
        // comes from `Vcpu` or from an exit, and there stage 2 keeps the code out of our memory.
        unsafe { enter_partition(self) }
    }
}

extern "C" fn kernel_fault() -> ! {
    panic!(
        "exception at EL2: ESR {:#x}, PC {:#x}, address {:#x}",
        mrs!(esr_el2),
        mrs!(elr_el2),
        mrs!(far_el2)
    )
}

core::arch::global_asm!(
    // Moves pairs of registers, xN at offset 8 * N from `base`.
    ".macro pairs op, base, a, b, rest:vararg",
    "   \\op x\\a, x\\b, [\\base, #8 * \\a]",
    "   .ifnb \\rest",
    "   pairs \\op, \\base, \\rest",
    "   .endif",
    ".endm",

    ".section .text.vectors, \"ax\"",
    ".global vectors, enter_partition",
    ".balign 2048",
    "vectors:",
    // Exceptions from EL2 itself.
    ".rept 8",
    "   .balign 128",
    "   b {kernel_fault}",
    ".endr",
    // From a partition, in AArch64 and in AArch32.
    ".irp exit, 0, 1, 2, 3, 0, 1, 2, 3",
    "   .balign 128",
    "   stp x0, x1, [sp]",
    "   mov x0, #\\exit",
    "   b 2f",
    ".endr",

    // The frame has two words of scratch, `registers`, and callee-saved xN at 8 * N.
    "enter_partition:",
    "   sub sp, sp, #256",
    "   str x0, [sp, #16]",
    "   pairs stp, sp, 19,20, 21,22, 23,24, 25,26, 27,28, 29,30",
    "   ldp x1, x2, [x0, #{pc}]",
    "   msr elr_el2, x1",
    "   msr spsr_el2, x2",
    "   ldr x30, [x0, #8 * 30]",
    "   pairs ldp, x0, 2,3, 4,5, 6,7, 8,9, 10,11, 12,13, 14,15, 16,17, 18,19, 20,21, 22,23, 24,25, 26,27, 28,29, 0,1",
    "   eret",

    "2: ldr x1, [sp, #16]",
    "   pairs stp, x1, 2,3, 4,5, 6,7, 8,9, 10,11, 12,13, 14,15, 16,17, 18,19, 20,21, 22,23, 24,25, 26,27, 28,29",
    "   str x30, [x1, #8 * 30]",
    "   ldp x2, x3, [sp]",
    "   stp x2, x3, [x1]",
    "   mrs x2, elr_el2",
    "   mrs x3, spsr_el2",
    "   stp x2, x3, [x1, #{pc}]",
    "   pairs ldp, sp, 19,20, 21,22, 23,24, 25,26, 27,28, 29,30",
    "   add sp, sp, #256",
    "   ret",
    pc = const offset_of!(Registers, pc),
    kernel_fault = sym kernel_fault,
);
