# make install, uninstall, deb and image. The binary looks in /etc/cgwarden whatever PREFIX is.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX:%/=%)),/etc,$(PREFIX)/etc)

.PHONY: install uninstall deb image
PACKAGE = $(BUILD)/cgwarden_$(VERSION)_$(ARCH).deb
INSTALL_SETTINGS = DESTDIR="$(DESTDIR)" PREFIX="$(PREFIX)" BINDIR="$(BINDIR)" \
	DATADIR="$(DATADIR)" UNITDIR="$(UNITDIR)" SYSCONFDIR="$(SYSCONFDIR)" \
	NATIVE_BINARY="$(NATIVE_BINARY)"

install: $(BUILD)/cgwarden $(BUILD)/cgwarden-hook
	@$(INSTALL_SETTINGS) scripts/install $<

uninstall:
	@$(INSTALL_SETTINGS) scripts/install --remove

# The package tools write beside the folder that holds debian/, so they get a copy of it.
deb: all
	@rm -rf $(BUILD)/deb
	@mkdir -p $(BUILD)/deb/source
	@cp -r debian $(BUILD)/deb/source
	cd $(BUILD)/deb/source && SOURCE="$(CURDIR)" SYSROOT="$(SYSROOT)" DEB_BUILD_OPTIONS=noautodbgsym \
		dpkg-buildpackage --build=binary --no-sign --no-pre-clean $(CROSS_DEB_FLAGS)
	@mv $(BUILD)/deb/cgwarden*.deb $(BUILD)
	@ls $(BUILD)/cgwarden-hub_$(VERSION)_$(ARCH).deb
	@ls $(PACKAGE)

image: deb
	@scripts/install-packages scripts/image-packages.txt
	@$(AS_ROOT) scripts/image $(PACKAGE) cgwarden:$(VERSION) $(PACKAGE:.deb=.tar)
