# make demo-fleet shows a hub with two hosts. make install-hub puts the hub on its own machine.
.PHONY: demo-fleet install-hub uninstall-hub

demo-fleet: build-deps
	@scripts/install-packages demo/fleet-packages.txt
	@$(MAKE) --no-print-directory -s -j$(shell nproc) all
	@exec demo/fleet $(BUILD)

install-hub: $(BUILD)/cgwarden-hub
	@$(INSTALL_SETTINGS) scripts/install-hub $<

uninstall-hub:
	@$(INSTALL_SETTINGS) scripts/install-hub --remove
