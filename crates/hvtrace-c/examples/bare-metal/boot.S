/* Entry at EL2, the way into and out of a guest, and the two guests. The MMU stays off. */

    .section .text.boot, "ax"
    .global _start
_start:
    ldr     x0, =stack_top
    mov     sp, x0
    adr     x0, vectors
    msr     vbar_el2, x0
    ldr     x0, =1 << 31 | 1 << 19 | 1 << 13    /* EL1 is 64-bit; trap SMC and WFI. */
    msr     hcr_el2, x0
    isb
    bl      hypervisor_main
power_off:
    ldr     x0, =0x84000008                     /* PSCI SYSTEM_OFF */
    smc     #0

/* uint64_t enter_guest(struct vcpu *): returns the syndrome. Guests use only x1. */
    .text
    .global enter_guest
enter_guest:
    ldp     x2, x1, [x0]
    msr     elr_el2, x2
    mov     x2, #0x3c5                          /* EL1h, with interrupts masked */
    msr     spsr_el2, x2
    eret

    .balign 2048
vectors:
    .rept 8                                     /* A fault in the hypervisor itself. */
    b       power_off
    .balign 128
    .endr
    mrs     x2, elr_el2                         /* A trap from a guest: back to the caller. */
    stp     x2, x1, [x0]
    mrs     x0, esr_el2
    ret

/* x1 times: three additions, then a yield. Then it stops the machine. */
    .global guest_adder
guest_adder:
    hvc     #1
    hvc     #1
    hvc     #1
    hvc     #2
    sub     x1, x1, #1
    cbnz    x1, guest_adder
    hvc     #3

    .global guest_sleeper
guest_sleeper:
    smc     #0
    wfi
    b       guest_sleeper

    .section .note.GNU-stack, "", %progbits
