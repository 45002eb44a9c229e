/* Any bytes as a command's output, and as the text of a question that is drawn over it. */
#include "sandbox-hooks/run/screen.h"
#include "sandbox-hooks/run/question.h"
#include "tests/fuzz/fuzz.h"

/* However the output is cut into reads, the same screen is put back. */
static void output_check(const char *output, size_t size, size_t step)
{
	AUTO(buf_free) struct buf at_once = { 0 }, in_steps = { 0 }, scratch = { 0 };
	struct screen whole = { 0 }, cut = { 0 };

	screen_feed(&whole, output, size);
	for (size_t at = 0; at < size; at += step) {
		screen_feed(&cut, output + at, MIN(step, size - at));
		buf_truncate(&scratch, 0);
		screen_lend(&cut, &scratch);
	}
	REQUIRE(screen_restore(&whole, &at_once) == screen_restore(&cut, &in_steps));
	REQUIRE(at_once.len == in_steps.len && !memcmp(at_once.data, in_steps.data, at_once.len));
	screen_release(&whole, &scratch);
	screen_free(&whole);
	screen_free(&cut);
}

/* The page has no control character but its own line ends and styles. */
static void page_check(const struct buf *page)
{
	static const char *const own[] = { "\r\n", "\033[0m", "\033[1m", "\033[2m", "\033[1;7m" };

	for (const char *at = buf_str(page); *at;) {
		const char *after = NULL;

		for (size_t i = 0; !after && i < ARRAY_SIZE(own); i++)
			after = skip_prefix(at, own[i]);
		REQUIRE(after || ((unsigned char)*at >= ' ' && *at != 0x7f));
		at = after ? after : at + 1;
	}
}

static void question_check(const char *text, int rows, int columns)
{
	AUTO(buf_free) struct buf json = { 0 }, page = { 0 }, answer = { 0 };
	AUTO(cJSON_Delete) cJSON *request = NULL;
	struct process process = { .exe = text,
				   .cwd = text,
				   .command = rows % 2 ? text : NULL,
				   .argv = { text, strlen(text) + 1 },
				   .ancestors = { text, strlen(text) + 1 } };
	struct finding finding = { .rule = "r", .title = text, .message = text };
	struct event event = {
		.kind = KIND_EXEC, .process = &process, .findings = &finding, .finding_count = 1
	};
	struct question question = { .sandbox_id = "s", .sandbox_name = text, .suspension = text };

	json_open(&json, NULL);
	json_str(&json, "id", "r1");
	json_key(&json, "event");
	event_to_json(&json, &event);
	json_close(&json);
	REQUIRE(!json_parse(json.data, json.len, &request, NULL));
	question_draw(&question, rows, columns, &page);
	question.request = request;
	question_draw(&question, rows, columns, &page);
	page_check(&page);
	question_answer(&question, text, NULL, &answer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(free) char *text = NULL;

	if (size < 2)
		return 0;
	text = xstrndup((const char *)data + 2, size - 2);
	output_check((const char *)data + 2, size - 2, 1 + data[0] % 16U);
	question_check(text, data[0] % 64, data[1]);
	return 0;
}
