# Plain make only builds build/cgwarden. The other targets are in mk/, a file for each job.
VERSION := 0.1.0
NATIVE_ARCH := $(if $(filter aarch64,$(shell uname -m)),arm64,amd64)
ARCH := $(NATIVE_ARCH)
BUILD := build$(if $(filter-out $(NATIVE_ARCH),$(ARCH)),/$(ARCH))
PKG_CONFIG ?= pkg-config
CLANG ?= $(firstword $(shell command -v clang-16 || command -v clang) clang)
LLVM_STRIP ?= $(firstword $(shell command -v llvm-strip-16 || command -v llvm-strip) llvm-strip)

LIBRARIES := libbpf libelf libpcre2-8 rdkafka libcjson yaml-0.1 libzstd libssl libcrypto libcurl \
	libmicrohttpd cjose sqlite3
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
PROJECT_CFLAGS := -std=gnu11 -Wall -Wextra -Wno-missing-field-initializers -Werror -pthread -I. \
	-fsigned-char -D_GNU_SOURCE -DPCRE2_CODE_UNIT_WIDTH=8 -DCGWARDEN_VERSION='"$(VERSION)"'
# Asked for only when linking, so that a target can install the libraries first.
PROJECT_LIBS = -Wl,--as-needed $(shell $(PKG_CONFIG) --libs $(LIBRARIES)) -pthread -lm
BPF_CFLAGS := -target bpf -mcpu=v3 -O2 -g -Wall -Wextra -Werror -Wno-unused-parameter -I. \
	-D__TARGET_ARCH_$(if $(filter arm64,$(ARCH)),arm64,x86) -I/usr/include/$(shell uname -m)-linux-gnu

FOLDERS := common journal rules snapshots sandbox-hooks exporters analysis dashboards hub/link \
	collector
LIB_SOURCES := $(sort $(wildcard $(FOLDERS:%=%/*.c) $(FOLDERS:%=%/*/*.c) \
	$(FOLDERS:%=%/*/*/*.c)))
CLI_SOURCES := $(sort $(wildcard cli/*.c))
BPF_SOURCES := $(sort $(wildcard bpf-progs/*.bpf.c))
BPF_OBJECTS := $(BPF_SOURCES:bpf-progs/%.c=$(BUILD)/bpf/%.o)
OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(LIB_SOURCES) $(CLI_SOURCES))
EMBEDDED := $(BPF_OBJECTS) $(sort $(wildcard rules/default/*.yml rules/profiles/*.yml \
	rules/agents/*.* sandbox-hooks/harness/*.js rules/tools/*.yml exporters/*.json dashboards/console/openapi.* dashboards/web/*.*))

.PHONY: all clean FORCE
.DELETE_ON_ERROR:
all: $(BUILD)/cgwarden

$(BUILD)/cgwarden: $(OBJECTS) $(BUILD)/embedded.o
	@echo "  LD    $@"
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(PROJECT_LIBS)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	@echo "  CC    $<"
	@$(CC) $(PROJECT_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/bpf/%.o: bpf-progs/%.c
	@mkdir -p $(@D)
	@echo "  BPF   $<"
	@$(CLANG) $(BPF_CFLAGS) -MMD -MP -c -o $@ $<
	@$(LLVM_STRIP) -g $@

# Rewritten only when the list of files changes. Several makes may get here at once.
$(BUILD)/embedded.s: FORCE
	@mkdir -p $(@D)
	@new=$@.$$$$; scripts/embed $(BUILD) $(EMBEDDED) > $$new && \
		if cmp -s $$new $@; then rm $$new; else mv $$new $@; fi

$(BUILD)/embedded.o: $(BUILD)/embedded.s $(EMBEDDED)
	@$(AS) -o $@ $<

clean:
	rm -rf $(BUILD)

-include $(OBJECTS:.o=.d) $(BPF_OBJECTS:.o=.d)
include $(sort $(wildcard mk/*.mk))
