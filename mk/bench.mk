# make bench BENCH="overhead --rounds 3" runs a part; see bench/main.py --help.
.PHONY: bench

$(BUILD)/bench-work: bench/work.c
	@mkdir -p $(@D)
	@$(CC) $(PROJECT_CFLAGS) -O2 -o $@ $<

$(BUILD)/bench-floor: $(BUILD)/obj/bench/floor.o $(LIB_SOURCES:%.c=$(BUILD)/obj/%.o) \
		$(BUILD)/embedded.o
	@$(CC) $(CFLAGS) -o $@ $^ $(PROJECT_LIBS)

bench: test-deps
	@scripts/install-packages bench/packages.txt
	@$(MAKE) --no-print-directory -j$(JOBS) all venv $(BUILD)/bench-work $(BUILD)/bench-floor
	@$(AS_ROOT) env PYTHONPATH=tests/e2e $(VENV)/bin/python -B bench/main.py $(BENCH)
