/* QEMU loads each section where it runs, and its memory starts as zeros. */
ENTRY(reset)
SECTIONS {
    .text : { KEEP(*(.start)) *(.text .text.*) *(.rodata .rodata.* .srodata .srodata.*) } > ram
    .data : ALIGN(16K) { *(.data .data.* .sdata .sdata.* .got .got.*) } > ram
    .bss : ALIGN(4K) {
        stack_guard = .;
        . += 4K;
        stack_bottom = .;
        . += 4K;
        stack_top = .;
        *(.bss .bss.* .sbss .sbss.*)
    } > ram
    /DISCARD/ : { *(.eh_frame* .ARM.exidx*) }
}
