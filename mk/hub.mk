# build/cgwarden-hub. It is a program of its own, so that a host needs no PostgreSQL library.
HUB_SOURCES := $(sort $(wildcard hub/server/*.c cli/hub/*.c))
HUB_PARTS := $(HUB_SOURCES:.c=.o) cli/main.o cli/command.o cli/help.o
HUB_EMBEDDED := $(sort $(wildcard hub/server/migrations/*.sql)) hub/server/openapi.yaml
HUB_LIBS = $(PROJECT_LIBS) $(shell $(PKG_CONFIG) --libs libpq)
EMBEDDED += $(HUB_EMBEDDED)

all: $(BUILD)/cgwarden-hub
$(BUILD)/embedded.o: $(HUB_EMBEDDED)

$(HUB_SOURCES:%.c=$(BUILD)/obj/%.o) $(HUB_SOURCES:%.c=$(BUILD)/san/%.o) tidy: \
	PROJECT_CFLAGS += $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags libpq))

# From an archive the linker takes only what the hub uses, which leaves out all of the collector.
$(BUILD)/obj/cgwarden.a: $(LIB_SOURCES:%.c=$(BUILD)/obj/%.o)
	@rm -f $@
	@$(AR) rcsTP $@ $^

$(BUILD)/cgwarden-hub: $(HUB_PARTS:%=$(BUILD)/obj/%) $(BUILD)/obj/cgwarden.a $(BUILD)/embedded.o
	@echo "  LD    $@"
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(HUB_LIBS)

$(BUILD)/san/cgwarden-hub: $(HUB_PARTS:%=$(BUILD)/san/%) $(BUILD)/san/cgwarden.a $(BUILD)/embedded.o
	@echo "  LD    $@"
	@$(CC) $(SANITIZE) -static-libasan -static-libubsan -o $@ $^ $(HUB_LIBS)

# The sanitized tests look for it beside cgwarden.
$(BUILD)/san/cgwarden: | $(BUILD)/san/cgwarden-hub

-include $(HUB_SOURCES:%.c=$(BUILD)/obj/%.d) $(HUB_SOURCES:%.c=$(BUILD)/san/%.d)

.PHONY: fetch-oidc-provider
test-fetch: fetch-oidc-provider

# js-tools sees to npm.
fetch-oidc-provider: js-tools
	@tests/servers/oidc-provider fetch
