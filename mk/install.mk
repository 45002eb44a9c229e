# make install, uninstall and deb. The binary looks in /etc/cgwarden whatever PREFIX is.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX:%/=%)),/etc,$(PREFIX)/etc)

.PHONY: install uninstall deb
INSTALL_SETTINGS = DESTDIR="$(DESTDIR)" PREFIX="$(PREFIX)" BINDIR="$(BINDIR)" \
	DATADIR="$(DATADIR)" UNITDIR="$(UNITDIR)" SYSCONFDIR="$(SYSCONFDIR)"

install: $(BUILD)/cgwarden $(BUILD)/cgwarden-hook
	@$(INSTALL_SETTINGS) scripts/install $<

uninstall:
	@$(INSTALL_SETTINGS) scripts/install --remove

# The package tools write beside the folder that holds debian/, so they get a copy of it.
deb: all
	@rm -rf $(BUILD)/deb
	@mkdir -p $(BUILD)/deb/source
	@cp -r debian $(BUILD)/deb/source
	cd $(BUILD)/deb/source && SOURCE="$(CURDIR)" DEB_BUILD_OPTIONS=noautodbgsym \
		dpkg-buildpackage --build=binary --no-sign --no-pre-clean
	@mv $(BUILD)/deb/cgwarden*.deb $(BUILD)
	@ls $(BUILD)/cgwarden-hub_$(VERSION)_*.deb
	@ls $(BUILD)/cgwarden_$(VERSION)_*.deb
