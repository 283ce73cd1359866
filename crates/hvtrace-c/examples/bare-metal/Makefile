# `make run` boots the hypervisor and leaves its memory in $(BUILD)/ram, for `hvtrace summary`.
CC = aarch64-linux-gnu-gcc
BUILD ?= build
CFLAGS = -std=c11 -O2 -Wall -Wextra -Werror -ffreestanding -mgeneral-regs-only -mstrict-align -fno-pie
LDFLAGS = -nostdlib -static -Wl,--gc-sections,--build-id=none -T image.ld

HVTRACE_KIND = freestanding
HVTRACE_BUILD ?= $(BUILD)
include ../../hvtrace.mk

$(BUILD)/toy.elf: boot.S main.c events.h image.ld $(HVTRACE_LIB)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(HVTRACE_CFLAGS) $(LDFLAGS) -o $@ boot.S main.c $(HVTRACE_LIB)

.PHONY: run
run: $(BUILD)/toy.elf
	rm -f $(BUILD)/ram
	timeout --foreground 60 qemu-system-aarch64 -accel tcg -nic none -display none -serial stdio \
	    -machine virt,virtualization=on,memory-backend=ram -cpu cortex-a53 -kernel $< \
	    -object memory-backend-file,id=ram,size=8M,share=on,mem-path=$(BUILD)/ram
