# Builds and installs the C library:
#
#     make -C client/c && sudo make -C client/c install [PREFIX=/usr/local] [DESTDIR=]

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
CARGO ?= cargo
OBJCOPY ?= objcopy
# Where cargo leaves the libraries.
BUILT ?= $(or $(CARGO_TARGET_DIR),../../target)/release

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' ../../Cargo.toml)
FUNCTIONS := $(shell sed -n 's/.*extern "C" fn \(wavesmith_[a-z_]*\).*/\1/p' src/lib.rs)
SONAME := libwavesmith.so.1
LIB := $(DESTDIR)$(LIBDIR)

.PHONY: all install

# Optimising it as one unit makes the library smaller.
all:
	$(CARGO) rustc --release --locked --package wavesmith-c --lib -- -C lto=fat

# Cargo's archive shows every symbol of Rust's runtime, and would clash with another Rust library in
# the same driver. So it becomes one object in which only our functions are global.
install:
	@test -f "$(BUILT)/libwavesmith.so" || { echo "run make first" >&2; exit 1; }
	install -d "$(LIB)/pkgconfig" "$(DESTDIR)$(INCLUDEDIR)"
	install -m 644 include/wavesmith.h "$(DESTDIR)$(INCLUDEDIR)"
	install -m 755 -s "$(BUILT)/libwavesmith.so" "$(LIB)/$(SONAME)"
	ln -sf $(SONAME) "$(LIB)/libwavesmith.so"
	work=$$(mktemp -d) && trap 'rm -r "$$work"' EXIT && \
	$(OBJCOPY) -R .llvmbc -R .llvmcmd --strip-debug "$(BUILT)/libwavesmith.a" "$$work/all.a" && \
	$(LD) -r --gc-sections --force-group-allocation $(FUNCTIONS:%=-u %) "$$work/all.a" -o "$$work/wavesmith.o" && \
	$(OBJCOPY) --strip-unneeded $(FUNCTIONS:%=-G %) "$$work/wavesmith.o" && \
	$(AR) crsD "$$work/libwavesmith.a" "$$work/wavesmith.o" && \
	install -m 644 "$$work/libwavesmith.a" "$(LIB)"
	sed -e 's|@PREFIX@|$(PREFIX)|' -e 's|@LIBDIR@|$(LIBDIR)|' -e 's|@INCLUDEDIR@|$(INCLUDEDIR)|' \
	    -e 's|@VERSION@|$(VERSION)|' wavesmith.pc.in > "$(LIB)/pkgconfig/wavesmith.pc"
