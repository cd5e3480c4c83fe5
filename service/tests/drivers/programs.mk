# Installs the C library into the current folder, and builds the tests' programs against it.
# ROOT is the repository, and BUILT is where cargo left the libraries.

CFLAGS := -std=c11 -Wall -Wextra -Wpedantic -Werror
PKG_CONFIG := PKG_CONFIG_PATH=lib/pkgconfig pkg-config
SHARED = $(CC) $(CFLAGS) $< $$($(PKG_CONFIG) --cflags --libs wavesmith) -Wl,-rpath,'$$ORIGIN/lib' -o $@
INSTALLED := lib/pkgconfig/wavesmith.pc

all: host example-shared example-static

$(INSTALLED): $(BUILT)/libwavesmith.so $(addprefix $(ROOT)/client/c/,Makefile wavesmith.pc.in include/wavesmith.h)
	$(MAKE) -C $(ROOT)/client/c install PREFIX=$(CURDIR)

host: $(ROOT)/service/tests/drivers/host.c $(INSTALLED)
	$(SHARED)

example-shared: $(ROOT)/client/c/examples/compile.c $(INSTALLED)
	$(SHARED)

example-static: $(ROOT)/client/c/examples/compile.c $(INSTALLED)
	$(CC) $(CFLAGS) $< $$($(PKG_CONFIG) --static --cflags --libs wavesmith | sed s/-lwavesmith/-l:libwavesmith.a/) -o $@
