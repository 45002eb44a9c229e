# make lint checks everything; make format and make tidy take FILES="..." to do less.
SOURCE_FILES = $(shell find . -type f -not -path './$(BUILD)/*' -not -path './.git/*' \
	-not -path '*/node_modules/*' -not -path './debian/cgwarden/*' | cut -c3- | sort)
FILES ?= $(filter %.c %.h,$(SOURCE_FILES))
SHELL_FILES = $(shell awk 'FNR == 1 && /^\043!.*[\/ ](ba)?sh$$/ { print FILENAME } { nextfile }' \
	$(SOURCE_FILES))
TIDY := clang-tidy-16 --quiet

.PHONY: lint lint-includes lint-format lint-shell lint-python format tidy

lint: test-deps
	@$(MAKE) --no-print-directory lint-includes lint-format lint-shell lint-python lint-js tidy

lint-includes:
	@echo "  LINT  includes"
	@scripts/check-includes

lint-format:
	@echo "  LINT  clang-format"
	@clang-format-16 --dry-run --Werror $(FILES)

lint-shell:
	@echo "  LINT  shellcheck"
	@shellcheck -x $(SHELL_FILES)

lint-python: venv
	@echo "  LINT  ruff, mypy"
	@$(VENV)/bin/ruff check --quiet .
	@$(VENV)/bin/ruff format --quiet --check .
	@$(VENV)/bin/mypy --cache-dir $(BUILD)/mypy $(filter-out tests/%,$(filter %.py,$(SOURCE_FILES)))

format: venv
	@$(if $(filter %.c %.h,$(FILES)),clang-format-16 -i $(filter %.c %.h,$(FILES)))
	@$(VENV)/bin/ruff format --quiet $(or $(filter %.py,$(FILES)),.)

tidy:
	@echo "  LINT  clang-tidy"
	@printf '%s\n' $(filter-out bpf-progs/%,$(filter %.c,$(FILES))) | \
		xargs -r -P$(JOBS) -I{} $(TIDY) {} -- $(PROJECT_CFLAGS) -fno-caret-diagnostics
	@printf '%s\n' $(filter bpf-progs/%.c,$(FILES)) | \
		xargs -r -I{} $(TIDY) {} -- $(BPF_CFLAGS) -fno-caret-diagnostics
