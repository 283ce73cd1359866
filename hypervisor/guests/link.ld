ENTRY(_start)

SECTIONS {
    . = 0x40000000;
    .text : { KEEP(*(.text.start)) *(.text .text.*) }
    .rodata : { *(.rodata .rodata.*) }
    .data : { *(.data .data.*) }
    /* A partition's RAM starts as zeros. */
    .bss (NOLOAD) : {
        *(.bss .bss.*)
        . = ALIGN(16);
        __stacks = .;
        . += 8 * 64K;
    }
    /DISCARD/ : { *(.eh_frame*) }
}
