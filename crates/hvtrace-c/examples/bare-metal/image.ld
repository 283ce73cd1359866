/* QEMU puts its device tree at the start of RAM, and zeroes .bss when it loads the file. */
ENTRY(_start)
SECTIONS {
    . = 0x40200000;
    .text : { KEEP(*(.text.boot)) *(.text .text.*) }
    .rodata : { *(.rodata .rodata.*) }
    . = ALIGN(64K);
    .data : { *(.data .data.* .got .got.*) }
    .bss : { *(.bss .bss.*) . = ALIGN(16) + 16K; stack_top = .; }
    /DISCARD/ : { *(.eh_frame*) }
}
