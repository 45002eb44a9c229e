# make system installs the Debian package in a guest with systemd, Docker and Podman, and tests it
# there. SYSTEM_TESTS is for pytest, as in SYSTEM_TESTS='-k podman'.
# make kubernetes makes that guest the node of a cluster, and applies contrib/kubernetes/.
SYSTEM_PYTEST = $(AS_ROOT) env PYTHONPATH=tests/e2e:tests/system $(VENV)/bin/python -B -m pytest

.PHONY: system system-full system-fetch kubernetes
TEST_PARTS += system
FULL_PARTS += system-full kubernetes

test-fetch: system-fetch

system-fetch:
	@$(AS_ROOT) tests/system/fetch >/dev/null

system: all venv
	$(SYSTEM_PYTEST) tests/system -m "not full" $(SYSTEM_TESTS)

system-full: all venv
	$(SYSTEM_PYTEST) tests/system -m full $(SYSTEM_TESTS)

kubernetes: all venv
	$(SYSTEM_PYTEST) tests/kubernetes $(SYSTEM_TESTS)
