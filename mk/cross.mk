# make ARCH=arm64 builds for that architecture, into build/arm64/. Its libraries are unpacked into
# build/arm64/sysroot/, so none is installed on this machine.
ifneq ($(ARCH),$(NATIVE_ARCH))
TRIPLET := $(if $(filter arm64,$(ARCH)),aarch64,x86_64)-linux-gnu
SYSROOT := $(abspath $(BUILD)/sysroot)
CC := $(TRIPLET)-gcc --sysroot=$(SYSROOT)
AS := $(TRIPLET)-as
PKG_CONFIG := PKG_CONFIG_SYSROOT_DIR=$(SYSROOT) \
	PKG_CONFIG_LIBDIR=$(SYSROOT)/usr/lib/$(TRIPLET)/pkgconfig:$(SYSROOT)/usr/share/pkgconfig pkg-config

# If one of them came from the environment, the native build below would inherit it.
unexport CC AS PKG_CONFIG

.PHONY: sysroot native
sysroot:
	@scripts/install-packages scripts/cross-packages.txt
	@$(AS_ROOT) scripts/debian-root $(SYSROOT) $(ARCH) $$(grep -o '\blib[^ ]*-dev\b' scripts/build-packages.txt)

$(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard */*.c */*/*.c */*/*/*.c)) $(BUILD)/embedded.o: | sysroot

# The manual pages are printed by the program, so one must be built that runs here.
native:
	@$(MAKE) --no-print-directory ARCH=$(NATIVE_ARCH) all

NATIVE_BINARY := build/cgwarden
CROSS_DEB_FLAGS := --host-arch=$(ARCH) --no-check-builddeps
install deb: native
endif
