# Builds and installs the C library for device tracing. It needs Rust, from rustup.rs.
#
#     make install PREFIX=/usr/local       # pkg-config hvtrace-device
#
# ARCHIVE names a library that is built already.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
CARGO ?= cargo
CARGO_TARGET_DIR ?= ../../target
built := $(CARGO_TARGET_DIR)/release/libhvtrace_device_c.a
ARCHIVE ?= $(built)
version := $(shell sed -n 's/^version = "\(.*\)"/\1/p' ../../Cargo.toml)

.PHONY: all install $(built)
all: $(ARCHIVE)

$(built):
	MAKEFLAGS= $(CARGO) build --quiet --release --target-dir $(CARGO_TARGET_DIR)

install: $(ARCHIVE)
	install -d $(DESTDIR)$(PREFIX)/include/hvtrace $(DESTDIR)$(LIBDIR)/pkgconfig
	install -m 644 include/hvtrace/device.h ../hvtrace-c/include/hvtrace/base.h \
	    $(DESTDIR)$(PREFIX)/include/hvtrace
	install -m 644 $(ARCHIVE) $(DESTDIR)$(LIBDIR)/libhvtrace-device.a
	sed -e 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|@NAME@|hvtrace-device|' \
	    -e 's|@VERSION@|$(version)|; s|@LDLIBS@|-lpthread -ldl -lm|' \
	    ../hvtrace-c/hvtrace.pc.in >$(DESTDIR)$(LIBDIR)/pkgconfig/hvtrace-device.pc
