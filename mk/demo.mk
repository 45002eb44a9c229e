# make demo shows a scripted agent being held and undone; make demo CMD='...' watches a command of your own.
.PHONY: demo

# The command reaches its shell as it was typed, with make expanding nothing in it.
unexport CMD
demo: export DEMO_COMMAND := $(value CMD)
demo: build-deps
	@scripts/install-packages demo/packages.txt
	@$(MAKE) --no-print-directory -s -j$(shell nproc) all
	@demo/run $(BUILD)/cgwarden
