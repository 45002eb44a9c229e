# make fuzz runs each tests/fuzz/NAME.c under libFuzzer, from a fixed seed, for FUZZ_SECONDS.
# It starts from tests/fuzz/seeds/NAME/ and the files in FUZZ_SEEDS_NAME, with the words in
# tests/fuzz/NAME.dict. An input that fails is left in build/fuzz/.
FUZZERS ?= $(basename $(notdir $(wildcard tests/fuzz/*.c)))
FUZZ_SECONDS ?= 3
FUZZ_SEED ?= 1
FUZZ_CFLAGS := -O1 -gline-tables-only -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZ_SEEDS_journal := $(wildcard tests/formats/*/journal/*.cgj)
FUZZ_SEEDS_bundle := $(wildcard tests/formats/*/*.cgb)

# A target is linked from the sources that the ordinary objects show it to need, so that little is
# compiled twice.
FUZZ_PLAIN := $(BUILD)/fuzz/plain.a
FUZZ_TARGETS := $(FUZZERS:%=$(BUILD)/fuzz/%)

.PHONY: fuzz fuzz-build $(FUZZERS:%=fuzz-%)
.SECONDARY: $(FUZZERS:%=$(BUILD)/obj/tests/fuzz/%.o) $(FUZZ_TARGETS:=.needs)

$(FUZZ_PLAIN): $(LIB_SOURCES:%.c=$(BUILD)/obj/%.o) $(BUILD)/obj/hub/server/report.o
	@mkdir -p $(@D)
	@rm -f $@
	@$(AR) rcsTP $@ $^

$(BUILD)/fuzz/%.needs: $(BUILD)/obj/tests/fuzz/%.o $(FUZZ_PLAIN)
	@$(LD) -r -o /dev/null -t -t $^ > $@.trace
	@sed -n 's|.*obj/\(.*\.o\).*|$(BUILD)/fuzz/obj/\1|p' $@.trace | sort -u > $@

$(BUILD)/fuzz/obj/%.o: %.c
	@mkdir -p $(@D)
	@echo "  FUZZ  $<"
	@$(CLANG) $(PROJECT_CFLAGS) $(FUZZ_CFLAGS) -fsanitize=fuzzer-no-link -MMD -MP -c -o $@ $<

$(FUZZ_TARGETS): %: %.needs $(BUILD)/embedded.o
	@$(CLANG) $(FUZZ_CFLAGS) -fsanitize=fuzzer -o $@ $$(cat $<) $(BUILD)/embedded.o $(PROJECT_LIBS)

fuzz-build: $(FUZZ_TARGETS:=.needs)
	@$(MAKE) --no-print-directory -s -j$(JOBS) $$(sort -u $^)
	@$(MAKE) --no-print-directory -s -j$(JOBS) $(FUZZ_TARGETS)

$(FUZZERS:%=fuzz-%): fuzz-%: fuzz-build
	@tests/fuzz/run $(BUILD)/fuzz/$* $(FUZZ_SEED) $(FUZZ_SECONDS) \
		$(wildcard tests/fuzz/seeds/$*/*) $(FUZZ_SEEDS_$*)

fuzz: $(FUZZERS:%=fuzz-%)

-include $(wildcard $(BUILD)/fuzz/obj/*/*.d $(BUILD)/fuzz/obj/*/*/*.d \
	$(BUILD)/fuzz/obj/*/*/*/*.d $(BUILD)/obj/tests/fuzz/*.d)
