# make system installs the Debian package in a guest with systemd, Docker and Podman, and tests it
# there. SYSTEM_TESTS is for pytest, as in SYSTEM_TESTS='-k podman'.
SYSTEM_PYTEST = $(AS_ROOT) env PYTHONPATH=tests/e2e $(VENV)/bin/python -B -m pytest tests/system

.PHONY: system system-full system-fetch
TEST_PARTS += system
FULL_PARTS += system-full

test-fetch: system-fetch

system-fetch:
	@$(AS_ROOT) tests/system/fetch >/dev/null

system: all venv
	$(SYSTEM_PYTEST) -m "not full" $(SYSTEM_TESTS)

system-full: all venv
	$(SYSTEM_PYTEST) -m full $(SYSTEM_TESTS)
