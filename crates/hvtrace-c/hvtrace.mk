# Builds hvtrace's C library as part of your own GNU make build. It needs Rust, from rustup.rs.
#
#     HVTRACE_KIND = freestanding
#     include path/to/crates/hvtrace-c/hvtrace.mk
#     CFLAGS += $(HVTRACE_CFLAGS)
#     image: $(OBJECTS) $(HVTRACE_LIB)
#     	$(CC) $(LDFLAGS) -o $@ $^ $(HVTRACE_LDLIBS)
#
# Set before the include, after CC:
#   HVTRACE_KIND    hosted (the default: Linux processes) or freestanding
#   HVTRACE_OFF     1 compiles tracing out; nothing is built, and Rust is not needed
#   HVTRACE_BUILD   the folder for the library; build/hvtrace by default
#   HVTRACE_TARGET  Rust's name for the target, if the one chosen from $(CC) is wrong

hvtrace_dir := $(abspath $(dir $(lastword $(MAKEFILE_LIST))))
hvtrace_root := $(abspath $(hvtrace_dir)/../..)

HVTRACE_KIND ?= hosted
HVTRACE_BUILD ?= build/hvtrace
HVTRACE_CFLAGS := -I$(hvtrace_dir)/include

ifeq ($(HVTRACE_OFF),1)
HVTRACE_CFLAGS += -DHVTRACE_OFF
else

hvtrace_machine := $(shell $(CC) -dumpmachine)
hvtrace_cpu := $(firstword $(subst -, ,$(hvtrace_machine)))
hvtrace_libc := $(if $(findstring musl,$(hvtrace_machine)),musl,gnu)

# No freestanding target touches floating-point or vector registers.
hvtrace_freestanding_aarch64 := aarch64-unknown-none-softfloat
hvtrace_freestanding_arm := armv7a-none-eabi
hvtrace_freestanding_riscv64 := riscv64imac-unknown-none-elf
hvtrace_freestanding_x86_64 := x86_64-unknown-none
hvtrace_hosted_aarch64 := aarch64-unknown-linux-$(hvtrace_libc)
hvtrace_hosted_x86_64 := x86_64-unknown-linux-$(hvtrace_libc)

HVTRACE_TARGET ?= $(hvtrace_$(strip $(HVTRACE_KIND))_$(hvtrace_cpu))
ifeq ($(HVTRACE_TARGET),)
$(error hvtrace: no $(HVTRACE_KIND) target is known for $(hvtrace_machine); set HVTRACE_TARGET)
endif

HVTRACE_LIB := $(HVTRACE_BUILD)/$(HVTRACE_TARGET)/libhvtrace.a
HVTRACE_LDLIBS := $(if $(findstring linux,$(HVTRACE_TARGET)),-lpthread -ldl)

CARGO ?= cargo
CARGO_TARGET_DIR ?= $(hvtrace_root)/target
hvtrace_archive := $(abspath $(CARGO_TARGET_DIR))/$(HVTRACE_TARGET)/c-library/libhvtrace_c.a
hvtrace_tool = $(shell $(CC) -print-prog-name=$(1))
hvtrace_default_goal := $(.DEFAULT_GOAL)

# Rust's archive also holds memcpy, the compiler's helpers and Rust's own run-time. Linking it into
# one object and hiding all but hvtrace_* keeps those from clashing with yours, or replacing them.
$(HVTRACE_LIB): $(shell find $(hvtrace_dir)/src $(hvtrace_root)/crates/hvtrace/src -name '*.rs')
	@test -d "$$(rustc --print target-libdir --target $(HVTRACE_TARGET))" || \
	    rustup target add $(HVTRACE_TARGET)
	MAKEFLAGS= $(CARGO) rustc --quiet --manifest-path $(hvtrace_dir)/Cargo.toml --lib \
	    --crate-type staticlib --profile c-library --target $(HVTRACE_TARGET) \
	    --target-dir $(abspath $(CARGO_TARGET_DIR))
	@mkdir -p $(@D)
	$(call hvtrace_tool,ld) -r --gc-sections --force-group-allocation -o $(@D)/hvtrace.o \
	    $$(readelf -sW $(hvtrace_archive) | awk '$$5 == "GLOBAL" && $$8 ~ /^hvtrace_/ { print "-u", $$8 }') \
	    $(hvtrace_archive)
	$(call hvtrace_tool,objcopy) --wildcard --keep-global-symbol='hvtrace_*' --strip-debug \
	    --remove-section=.llvmbc --remove-section=.llvmcmd $(@D)/hvtrace.o
	rm -f $@ && $(call hvtrace_tool,ar) rcs $@ $(@D)/hvtrace.o

.DEFAULT_GOAL := $(hvtrace_default_goal)
endif
