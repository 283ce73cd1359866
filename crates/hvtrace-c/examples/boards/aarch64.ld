/* QEMU puts its device tree before this. */
MEMORY { ram : ORIGIN = 0x40200000, LENGTH = 1M }
