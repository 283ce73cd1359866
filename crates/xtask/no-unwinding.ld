/* The static binaries abort at a panic, so these tables, an eighth of their size, have no use. */
SECTIONS { /DISCARD/ : { *(.eh_frame .gcc_except_table .gcc_except_table.*) } } INSERT AFTER .text;
