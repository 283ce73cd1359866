# Builds hvtrace's C library as part of your own GNU make build.
#
#     HVTRACE_KIND = freestanding
#     include path/to/crates/hvtrace-c/hvtrace.mk
#     CFLAGS += $(HVTRACE_CFLAGS)
#     image: $(OBJECTS) $(HVTRACE_LIB)
#     	$(CC) $(LDFLAGS) -o $@ $^ $(HVTRACE_LDLIBS)
#
# Set before the include, after CC:
#   HVTRACE_KIND    freestanding: one C file, compiled with your CC and CFLAGS
#                   hosted, the default: also for Linux processes. It needs Rust, from rustup.rs
#   HVTRACE_OFF     1 compiles tracing out, and nothing is built
#   HVTRACE_BUILD   the folder for the library; build/hvtrace by default
#   HVTRACE_TARGET  hosted only: Rust's name for the target, if it is not CPU-unknown-linux-LIBC

hvtrace_dir := $(abspath $(dir $(lastword $(MAKEFILE_LIST))))
hvtrace_c := $(hvtrace_dir)/freestanding/hvtrace.c
hvtrace_headers := $(wildcard $(hvtrace_dir)/include/*.h $(hvtrace_dir)/include/hvtrace/*.h)
hvtrace_machine := $(shell $(CC) -dumpmachine)
hvtrace_cpu := $(firstword $(subst -, ,$(hvtrace_machine)))
hvtrace_tool = $(shell $(CC) -print-prog-name=$(1))
hvtrace_default_goal := $(.DEFAULT_GOAL)

HVTRACE_KIND ?= hosted
HVTRACE_BUILD ?= build/hvtrace
HVTRACE_CFLAGS := -I$(hvtrace_dir)/include

ifeq ($(HVTRACE_OFF),1)

HVTRACE_CFLAGS += -DHVTRACE_OFF

else ifeq ($(strip $(HVTRACE_KIND)),freestanding)

HVTRACE_LIB := $(HVTRACE_BUILD)/$(hvtrace_machine)-freestanding/libhvtrace.a
HVTRACE_LDLIBS :=

# Your own types are not known to this file, so it takes the compiler's, even under -nostdinc.
$(HVTRACE_LIB): $(hvtrace_c) $(hvtrace_headers)
	@mkdir -p $(@D)
	$(CC) -Os $(CPPFLAGS) $(CFLAGS) $(HVTRACE_CFLAGS) -ffreestanding -UHVTRACE_NO_STD_HEADERS \
	    -idirafter $(shell $(CC) -print-file-name=include) -c $< -o $(@D)/hvtrace.o
	rm -f $@ && $(call hvtrace_tool,ar) rcs $@ $(@D)/hvtrace.o

else ifeq ($(strip $(HVTRACE_KIND)),hosted)

HVTRACE_TARGET ?= $(hvtrace_cpu)-unknown-linux-$(if $(findstring musl,$(hvtrace_machine)),musl,gnu)
HVTRACE_LIB := $(HVTRACE_BUILD)/$(HVTRACE_TARGET)/libhvtrace.a
HVTRACE_LDLIBS := -lpthread -ldl

CARGO ?= cargo
CARGO_TARGET_DIR ?= $(abspath $(hvtrace_dir)/../../target)
hvtrace_archive := $(abspath $(CARGO_TARGET_DIR))/$(HVTRACE_TARGET)/c-library/libhvtrace_c.a
hvtrace_rust := $(shell find $(hvtrace_dir)/src $(hvtrace_dir)/../hvtrace/src -name '*.rs')

# Rust's archive also holds memcpy, the compiler's helpers and Rust's own run-time. Linking it into
# one object and hiding all but hvtrace_* keeps those from clashing with yours, or replacing them.
$(HVTRACE_LIB): $(hvtrace_rust) $(hvtrace_c) $(hvtrace_headers)
	@test -d "$$(rustc --print target-libdir --target $(HVTRACE_TARGET))" || \
	    rustup target add $(HVTRACE_TARGET)
	MAKEFLAGS= CC='$(CC)' CFLAGS= $(CARGO) rustc --quiet --manifest-path $(hvtrace_dir)/Cargo.toml --lib \
	    --crate-type staticlib --profile c-library --target $(HVTRACE_TARGET) \
	    --target-dir $(abspath $(CARGO_TARGET_DIR))
	@mkdir -p $(@D)
	$(call hvtrace_tool,ld) -r --gc-sections --force-group-allocation -o $(@D)/hvtrace.o \
	    $$(readelf -sW $(hvtrace_archive) | awk '$$5 == "GLOBAL" && $$8 ~ /^hvtrace_/ { print "-u", $$8 }') \
	    $(hvtrace_archive)
	$(call hvtrace_tool,objcopy) --wildcard --keep-global-symbol='hvtrace_*' --strip-debug \
	    --remove-section=.llvmbc --remove-section=.llvmcmd $(@D)/hvtrace.o
	rm -f $@ && $(call hvtrace_tool,ar) rcs $@ $(@D)/hvtrace.o

else
$(error hvtrace: HVTRACE_KIND is freestanding or hosted, not '$(HVTRACE_KIND)')
endif

.DEFAULT_GOAL := $(hvtrace_default_goal)
