ENTRY(_start)

SECTIONS {
    /* QEMU puts its device tree in the first megabyte of RAM. */
    . = 0x40200000;
    .text : { KEEP(*(.text.start)) *(.text .text.*) }
    .rodata : { *(.rodata .rodata.*) }
    .data : { *(.data .data.*) }
    .bss (NOLOAD) : ALIGN(16) {
        __bss_start = .;
        *(.bss .bss.*)
        . = ALIGN(16);
        __bss_end = .;
    }
    .stacks (NOLOAD) : ALIGN(16) { *(.stacks) }
    ASSERT(. <= 0x40800000, "the kernel overlaps the configuration table")
    /DISCARD/ : { *(.eh_frame*) }
}
