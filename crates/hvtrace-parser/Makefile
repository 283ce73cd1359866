# Builds and installs the parser's shared library for C. It needs Rust, from rustup.rs.
#
#     make install PREFIX=/usr/local       # pkg-config hvtrace-parser

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
PROFILE ?= release
CARGO ?= cargo
# Apart from cargo's own build, whose library has the same name but no soname.
CARGO_TARGET_DIR ?= ../../target/c
built := $(CARGO_TARGET_DIR)/$(PROFILE:dev=debug)/libhvtrace_parser.so
soname := libhvtrace_parser.so.0
version := $(shell sed -n 's/^version = "\(.*\)"/\1/p' ../../Cargo.toml)

.PHONY: all install
all:
	MAKEFLAGS= $(CARGO) rustc --quiet --locked --lib --profile $(PROFILE) \
	    --target-dir $(CARGO_TARGET_DIR) -- -C link-arg=-Wl,-soname,$(soname)

install: all
	install -d $(DESTDIR)$(PREFIX)/include $(DESTDIR)$(LIBDIR)/pkgconfig
	cd include && find . -name '*.h' -exec install -D -m 644 {} $(abspath $(DESTDIR)$(PREFIX))/include/{} \;
	install -m 755 $(built) $(DESTDIR)$(LIBDIR)/$(soname)
	ln -sf $(soname) $(DESTDIR)$(LIBDIR)/libhvtrace_parser.so
	sed -e 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|-l@NAME@|-lhvtrace_parser|' \
	    -e 's|@NAME@|hvtrace-parser|; s|@VERSION@|$(version)|; s|@LDLIBS@||' \
	    ../hvtrace-c/hvtrace.pc.in >$(DESTDIR)$(LIBDIR)/pkgconfig/hvtrace-parser.pc
