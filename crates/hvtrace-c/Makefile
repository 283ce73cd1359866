# Builds and installs the C library by itself:
#
#     make install PREFIX=/usr/local                                       # pkg-config hvtrace
#     make install HVTRACE_KIND=freestanding CC=aarch64-linux-gnu-gcc ...  # hvtrace-freestanding

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
HVTRACE_BUILD ?= ../../target/c
include hvtrace.mk

# An installed library does not know its kernel's flags, so by default it is safe in any kernel.
kernel_flags_aarch64 := -mgeneral-regs-only -mstrict-align
kernel_flags_x86_64 := -mgeneral-regs-only -mno-red-zone
kernel_flags_riscv64 := -mcmodel=medany
CFLAGS ?= -fno-stack-protector -ffunction-sections $(kernel_flags_$(hvtrace_cpu))

name := hvtrace$(if $(filter freestanding,$(HVTRACE_KIND)),-freestanding)
version := $(shell sed -n 's/^version = "\(.*\)"/\1/p' ../../Cargo.toml)

.PHONY: all install
all: $(HVTRACE_LIB)

install: $(HVTRACE_LIB)
	install -d $(DESTDIR)$(PREFIX)/include/hvtrace $(DESTDIR)$(LIBDIR)/pkgconfig
	install -m 644 include/hvtrace.h $(DESTDIR)$(PREFIX)/include
	install -m 644 include/hvtrace/*.h $(DESTDIR)$(PREFIX)/include/hvtrace
	install -m 644 $(HVTRACE_LIB) $(DESTDIR)$(LIBDIR)/lib$(name).a
	sed -e 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|@NAME@|$(name)|' \
	    -e 's|@VERSION@|$(version)|; s|@LDLIBS@|$(HVTRACE_LDLIBS)|' \
	    hvtrace.pc.in >$(DESTDIR)$(LIBDIR)/pkgconfig/$(name).pc
