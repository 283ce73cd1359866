# One program on three emulated boards. It streams its events through the UART:
#
#     make -s run BOARD=cortex-m3 | hvtrace record --stream - -o board.hvt
#
# BOARD is aarch64, riscv64 or cortex-m3. CLANG=1 builds with Clang.
BOARD ?= cortex-m3
BUILD ?= build/$(BOARD)

target_aarch64 = aarch64-linux-gnu
flags_aarch64 = -mgeneral-regs-only -mstrict-align
qemu_aarch64 = qemu-system-aarch64 -machine virt,virtualization=on -cpu cortex-a53 -m 8M

target_riscv64 = riscv64-linux-gnu
flags_riscv64 = -march=rv64gc -mcmodel=medany -mno-relax
qemu_riscv64 = qemu-system-riscv64 -machine virt -bios none -m 8M

target_cortex-m3 = arm-linux-gnueabi
flags_cortex-m3 = -mcpu=cortex-m3 -mthumb -mfloat-abi=soft
qemu_cortex-m3 = qemu-system-arm -machine mps2-an385

CC = $(if $(CLANG),clang --target=$(target_$(BOARD)),$(target_$(BOARD))-gcc)
CFLAGS = -std=c99 -Os -Wall -Wextra -Werror -ffreestanding -fno-pie $(flags_$(BOARD))
LDFLAGS = -nostdlib -static -Wl,--build-id=none,-z,max-page-size=4096 $(if $(CLANG),-fuse-ld=lld) -T $(BOARD).ld -T image.ld

HVTRACE_KIND = freestanding
HVTRACE_BUILD = $(BUILD)
include ../../hvtrace.mk

$(BUILD)/image.elf: main.c $(BOARD).c board.h $(BOARD).ld image.ld $(HVTRACE_LIB)
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) $(HVTRACE_CFLAGS) $(LDFLAGS) -o $@ main.c $(BOARD).c $(HVTRACE_LIB)

# With -icount, time follows the instructions, so every run is the same.
.PHONY: run
run: $(BUILD)/image.elf
	@timeout --foreground 120 $(qemu_$(BOARD)) -accel tcg -nic none -icount shift=6,sleep=off \
	    -no-reboot -display none -monitor none -serial stdio -kernel $< </dev/null
