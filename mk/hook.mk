# cgwarden-hook (cli/hook/main.c) is linked from only the objects and libraries that it needs.
HOOK_OBJECTS := $(patsubst %,$(BUILD)/obj/%.o,cli/hook/main sandbox-hooks/harness/hook \
	sandbox-hooks/harness/channel)

all: $(BUILD)/cgwarden-hook

$(BUILD)/common.a: $(filter $(BUILD)/obj/common/%,$(OBJECTS))
	@rm -f $@
	@$(AR) rcsTP $@ $^

$(BUILD)/cgwarden-hook: $(HOOK_OBJECTS) $(BUILD)/common.a
	@echo "  LD    $@"
	@$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(PROJECT_LIBS)

-include $(BUILD)/obj/cli/hook/main.d
