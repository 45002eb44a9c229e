# make guest runs the tracing and gate tests under QEMU: on two kernels, each with and without the
# BPF LSM. The four boots share the tests out (tests/guest/plan.py). With GUEST_FULL=1 each boot
# runs them all. GUEST_TESTS is for pytest, as in GUEST_TESTS='-k io_uring'.
GUEST_KERNELS := 6.1 6.12
GUEST_BOOTS := $(foreach mode,bpf_lsm fmod_ret,$(GUEST_KERNELS:%=guest-%-$(mode)))
GUEST_JOBS ?= $(JOBS)
GUEST_SCALE ?= $(if $(GUEST_FULL),0.02,0.005)

.PHONY: guest guest-names guest-fetch guest-build $(GUEST_BOOTS)

test-fetch: guest-fetch

guest-fetch:
	@for series in $(GUEST_KERNELS); do tests/guest/fetch $$series >/dev/null || exit; done

guest-build: all guest-fetch
	@$(AS_ROOT) tests/guest/run prepare

guest:
	@$(MAKE) --no-print-directory -k -j$(GUEST_JOBS) $(GUEST_BOOTS)

FULL_PARTS += guest-names
guest-names:
	@$(MAKE) --no-print-directory guest-6.12-bpf_lsm GUEST_TESTS='-k "file_names or pipes_and_peers"'

$(GUEST_BOOTS): guest-%: guest-build
	@CGWARDEN_TEST_SCALE=$(GUEST_SCALE) CGWARDEN_TEST_FULL=$(GUEST_FULL) \
		$(AS_ROOT) tests/guest/run $(subst -, ,$*) $(GUEST_TESTS)

# On 6.12, one boot's share of the tests. Debian's 6.1 for arm64 cannot attach the lsm gate, so there
# the seccomp gate is tried. With GUEST_FULL=1 the first boot runs every test.
.PHONY: guest-arm64
FULL_PARTS += guest-arm64
ARM64_RUN = CGWARDEN_TEST_ARCH=arm64 CGWARDEN_TEST_SCALE=$(GUEST_SCALE) $(AS_ROOT) tests/guest/run
guest-arm64:
	@scripts/install-packages tests/guest/arm64-emulator.txt
	@$(MAKE) --no-print-directory -j$(JOBS) ARCH=arm64 all
	@$(ARM64_RUN) prepare
	@CGWARDEN_TEST_FULL=$(GUEST_FULL) $(ARM64_RUN) 6.12 bpf_lsm $(GUEST_TESTS)
	@CGWARDEN_TEST_WAYS=run $(ARM64_RUN) 6.1 fmod_ret \
		-k '(test_every_alias or test_refused_calls and -c] or children_end or child_that_ends) and not watched'
