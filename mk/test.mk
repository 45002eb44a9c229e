# make test installs what is missing and runs everything; make unit and make e2e run a part.
CGWARDEN_TEST_CACHE ?= $(HOME)/.cache/cgwarden-tests
CGWARDEN_TEST_DATA ?= $(abspath ../shared/data)
export CGWARDEN_TEST_CACHE CGWARDEN_TEST_DATA
VENV := $(CGWARDEN_TEST_CACHE)/venv
JOBS := $(shell nproc)
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo -E)
TESTS ?= tests/e2e

SANITIZE := -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all
UNIT_OBJECTS := $(patsubst %.c,$(BUILD)/san/%.o,$(sort $(wildcard tests/unit/*.c)))
SAN_OBJECTS := $(LIB_SOURCES:%.c=$(BUILD)/san/%.o)
SAN_CLI_OBJECTS := $(CLI_SOURCES:%.c=$(BUILD)/san/%.o)

.PHONY: build-deps test-deps test-fetch test-build venv test test-full unit e2e e2e-full e2e-sanitized

build-deps:
	@scripts/install-packages scripts/build-packages.txt

test-deps:
	@scripts/install-packages scripts/build-packages.txt tests/packages/*.txt

# Other files in mk/ add their downloads to test-fetch.
test-fetch: venv

test-build: test-deps
	@$(MAKE) --no-print-directory -j$(JOBS) test-fetch all $(BUILD)/unit

# Other files in mk/ add their targets to TEST_PARTS and FULL_PARTS.
TEST_PARTS += e2e
FULL_PARTS += e2e-full e2e-sanitized

# The parts of TEST_PARTS mostly use one core or wait, so these run beside them.
SIDE_PARTS += unit fuzz guest
run_parts = (for part in $(1); do $(MAKE) --no-print-directory $$part || exit; done)

# Nothing can be built before test-build has installed its tools. guest-build compiles the programs
# that both sides use.
test: test-build
	@$(MAKE) --no-print-directory guest-build
	+@$(call run_parts,$(SIDE_PARTS)) > $(BUILD)/side-parts.log 2>&1 & \
		$(call run_parts,$(TEST_PARTS)); status=$$?; \
		wait $$! || status=1; cat $(BUILD)/side-parts.log; exit $$status

# What is too slow for make test, which it does not repeat.
test-full: test-build
	+@$(call run_parts,$(FULL_PARTS))

venv:
	@tests/make-venv $(VENV) tests/requirements/*.txt

$(BUILD)/san/%.o: %.c
	@mkdir -p $(@D)
	@echo "  SAN   $<"
	@$(CC) $(PROJECT_CFLAGS) $(SANITIZE) -MMD -MP -c -o $@ $<

$(BUILD)/san/cgwarden.a: $(SAN_OBJECTS)
	@rm -f $@
	@$(AR) rcsTP $@ $^

$(BUILD)/unit: $(UNIT_OBJECTS) $(BUILD)/san/cgwarden.a $(BUILD)/embedded.o
	@echo "  LD    $@"
	@$(CC) $(SANITIZE) -o $@ $^ $(shell pkg-config --libs check) $(PROJECT_LIBS)

# make unit SUITE=name runs one suite.
unit: $(BUILD)/unit
	$(if $(SUITE),CK_RUN_SUITE=$(SUITE)) $(BUILD)/unit

e2e: all venv
	$(AS_ROOT) $(VENV)/bin/python -B -m pytest -m "not full" $(TESTS)

e2e-full: all venv
	$(AS_ROOT) $(VENV)/bin/python -B -m pytest -m full $(TESTS)

$(BUILD)/san/cgwarden: $(SAN_OBJECTS) $(SAN_CLI_OBJECTS) $(BUILD)/embedded.o
	@echo "  LD    $@"
	@$(CC) $(SANITIZE) -static-libasan -static-libubsan -o $@ $^ $(PROJECT_LIBS)

# The tests of make e2e, with ASan and UBSan in every process of cgwarden but the agents' hook. ASan
# reads /proc/self/environ at each start, which in a sandbox is a finding.
e2e-sanitized: all venv
	@$(MAKE) --no-print-directory -j$(JOBS) $(BUILD)/san/cgwarden
	@cp $(BUILD)/cgwarden-hook $(BUILD)/san
	$(AS_ROOT) env CGWARDEN_BINARY=$(abspath $(BUILD)/san/cgwarden) CGWARDEN_TEST_SANITIZED=1 \
		CGWARDEN_TEST_SCALE=0.1 $(VENV)/bin/python -B -m pytest -m "not full" $(TESTS)

-include $(SAN_CLI_OBJECTS:.o=.d) $(UNIT_OBJECTS:.o=.d) $(SAN_OBJECTS:.o=.d)
