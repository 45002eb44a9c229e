/* A sandbox writes a hook's input, and can also write to the collector's socket by itself. */
#include "collector/tools/claim.h"
#include "common/base/text.h"
#include "sandbox-hooks/harness/hook.h"
#include "tests/fuzz/fuzz.h"

static const char events[] = "Before=call\0After=result\0Prompt=prompt";
static const struct agent_hooks agent = {
	.events = { events, sizeof(events) },
	.fields = { "event", "id", "name", "input", "text", "input.timeout",
		    .result = { "text", sizeof("text") } },
};

static void claim_check(struct redactor *redactor, const void *report, size_t len)
{
	AUTO(buf_free) struct buf copy = { 0 };
	struct claim claim = { 0 };
	struct error err;

	buf_add(&copy, report, len);
	claim_read(&claim, copy.data, len, redactor, true, &err);
	REQUIRE(!claim.tool.input || strlen(claim.tool.input) <= TOOL_INPUT_MAX);
	REQUIRE(!claim.tool.text || strlen(claim.tool.text) <= TOOL_PROMPT_MAX);
	REQUIRE(!claim.tool.name || strlen(claim.tool.name) <= TOOL_NAME_MAX);
	claim_free(&claim);
}

/* What a hook accepts, it sends as one line within the limit. */
static void hook_check(struct redactor *redactor, const struct agent_hooks *hooks, cJSON *input)
{
	AUTO(arena_free) struct arena arena = { 0 };
	AUTO(buf_free) struct buf line = { 0 };
	struct tool_report report;
	struct error err;

	if (hook_translate(&arena, hooks, input, &report, &err) || !report.op)
		return;
	tool_report_write(&line, &report);
	REQUIRE(line.len <= TOOL_REPORT_MAX && strchr(line.data, '\n') == line.data + line.len - 1);
	claim_check(redactor, line.data, line.len);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct redactor *redactor;
	AUTO(buf_free) struct buf text = { 0 }, shortened = { 0 };
	AUTO(cJSON_Delete) cJSON *input = NULL;
	struct error err;

	if (!redactor)
		REQUIRE(!redactor_new(NULL, &redactor, &err));
	claim_check(redactor, data, size);
	buf_add(&text, data, size);
	if (tool_json_parse(text.data, size, &input, &err))
		return 0;
	hook_check(redactor, &(struct agent_hooks){ 0 }, input);
	hook_check(redactor, &agent, input);
	tool_input_write(&shortened, input, 200);
	REQUIRE(shortened.len <= 200 && utf8_valid(shortened.data, shortened.len));
	return 0;
}
