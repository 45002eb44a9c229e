#include "collector/tools/claim.h"

#include <openssl/sha.h>

#include "common/base/text.h"
#include "common/linux/process.h"
#include "common/record/injection.h"

#define NAMED_VALUE_MAX 4096 /* a longer one is a document, whatever its name */
#define DIGEST_ROOM 128

struct cleaning {
	struct claim *claim;
	struct redactor *redactor;
	struct buf argv, redacted;
	bool found_secret;
};

/*
 * Returns the text without its secrets, until the next call. It is read as a shell's script, so
 * that a command comes out as it does in the record of the shell that runs it.
 */
static const char *text_redact(struct cleaning *cleaning, const char *text)
{
	static const char shell[] = "sh\0-c";

	buf_truncate(&cleaning->argv, 0);
	buf_truncate(&cleaning->redacted, 0);
	buf_add(&cleaning->argv, shell, sizeof(shell));
	strlist_add(&cleaning->argv, text);
	redact_argv(cleaning->redactor, strlist_of(&cleaning->argv), &cleaning->redacted);
	/* A pattern of the configuration may have changed the first two arguments too. */
	const char *last = cleaning->redacted.data;

	last += strlen(last) + 1;
	last += strlen(last) + 1;
	cleaning->found_secret |= !streq(last, text);
	return last;
}

static const char *text_keep(struct cleaning *cleaning, const char *text, size_t max)
{
	AUTO(buf_free) struct buf ends = { 0 };

	if (!text)
		return NULL;
	text_add_ends(&ends, text_redact(cleaning, text), max);
	return arena_strdup(&cleaning->claim->arena, ends.data);
}

/* Whether the member is a secret by its name, as in {"password": "hunter2"}. */
static bool member_is_secret(struct cleaning *cleaning, const cJSON *member)
{
	AUTO(buf_free) struct buf json = { 0 };

	if (!member->string || strlen(member->valuestring) > NAMED_VALUE_MAX)
		return false;
	json_open(&json, NULL);
	json_str(&json, member->string, member->valuestring);
	json_close(&json);
	return !streq(text_redact(cleaning, json.data), json.data);
}

static void string_replace(char **slot, const char *text)
{
	if (streq(*slot, text))
		return;
	free(*slot);
	*slot = xstrdup(text);
}

static void value_redact(struct cleaning *cleaning, cJSON *value)
{
	cJSON *child;

	if (value->string)
		string_replace(&value->string, text_redact(cleaning, value->string));
	if (cJSON_IsString(value)) {
		const char *redacted = text_redact(cleaning, value->valuestring);

		if (!streq(redacted, value->valuestring))
			string_replace(&value->valuestring, redacted);
		else if (member_is_secret(cleaning, value))
			string_replace(&value->valuestring, "[redacted]");
	}
	cJSON_ArrayForEach(child, value)
		value_redact(cleaning, child);
}

/* Returns whether it was cut. whole gets the redacted input before that. */
static bool input_keep(struct cleaning *cleaning, cJSON *input, struct buf *whole)
{
	struct claim *claim = cleaning->claim;
	AUTO(buf_free) struct buf json = { 0 };
	uint8_t digest[SHA256_DIGEST_LENGTH];
	bool cut;

	value_redact(cleaning, input);
	claim->command = arena_strdup(&claim->arena,
				      json_get_str(input, "command") ?: json_get_str(input, "cmd"));
	json_value(whole, NULL, input);
	cut = whole->len > TOOL_INPUT_MAX;
	if (cut) {
		/* A grant goes by the input, so two that differ only in what was cut must differ.
		 */
		SHA256((const uint8_t *)whole->data, whole->len, digest);
		buf_add_str(&json, "{\"cut\":");
		tool_input_write(&json, input, TOOL_INPUT_MAX - DIGEST_ROOM);
		buf_add_str(&json, ",\"sha256\":\"");
		buf_add_hex(&json, digest, sizeof(digest));
		buf_add_str(&json, "\"}");
	}
	claim->tool.input = arena_strdup(&claim->arena, cut ? json.data : whole->data);
	return cut;
}

/* Of the text, only the words that earn a mark are kept. whole gets all of it, redacted. */
static void result_scan(struct cleaning *cleaning, const char *text, struct buf *whole)
{
	struct claim *claim = cleaning->claim;
	size_t start, len;

	buf_add_str(whole, text_redact(cleaning, text));
	if (!injection_find(whole->data, &start, &len))
		return;
	claim_add_mark(claim, MARK_INJECTION);
	claim->tool.text =
		arena_strndup(&claim->arena, whole->data + start, MIN(len, TOOL_WORDS_MAX));
}

static void question_compose(struct claim *claim, const struct buf *whole)
{
	AUTO(buf_free) struct buf json = { 0 };

	json_open(&json, NULL);
	json_str(&json, "event", op_names[claim->op]);
	json_str(&json, "name", claim->op == OP_CALL ? claim->tool.name : NULL);
	json_str(&json, "text", buf_str(whole));
	json_close(&json);
	claim->question = arena_strdup(&claim->arena, json.data);
}

int claim_read(struct claim *claim, char *text, size_t len, struct redactor *redactor,
	       bool with_question, struct error *err)
{
	struct cleaning cleaning = { claim, redactor };
	AUTO(cJSON_Delete) cJSON *object = NULL;
	AUTO(buf_free) struct buf whole = { 0 };
	struct tool_report report;

	if (tool_json_parse(text, len, &object, err) || tool_report_read(object, &report, err))
		return -EINVAL;
	claim->op = report.op;
	claim->timeout = report.timeout * NS_PER_SEC;
	claim->key = arena_strdup(&claim->arena, report.key);
	claim->tool.via = report.via;
	claim->tool.id = report.key ? NULL : text_keep(&cleaning, report.id, TOOL_NAME_MAX);
	claim->tool.name = text_keep(&cleaning, report.name, TOOL_NAME_MAX);
	cleaning.found_secret = false;

	if (report.op == OP_PROMPT) {
		claim->tool.text = text_keep(&cleaning, report.text, TOOL_PROMPT_MAX);
		report.cut |= strlen(report.text) > TOOL_PROMPT_MAX;
	} else if (report.input) {
		report.cut |= input_keep(&cleaning, report.input, &whole);
	} else if (report.text) {
		result_scan(&cleaning, report.text, &whole);
	}
	if (cleaning.found_secret)
		claim_add_mark(claim, MARK_SECRET);
	if (report.cut) {
		const char *field = report.op == OP_CALL ? "tool.input" : "tool.text";

		claim->truncated = (struct strlist){ field, strlen(field) + 1 };
	}
	if (with_question && whole.len)
		question_compose(claim, &whole);
	buf_free(&cleaning.argv);
	buf_free(&cleaning.redacted);
	return 0;
}

void claim_find_ancestors(struct claim *claim, pid_t reporter)
{
	AUTO(buf_free) struct buf ids = { 0 };
	struct process_stat stat;

	if (process_stat(reporter, &stat))
		return;
	for (int i = 0; i < ANCESTORS_MAX && stat.parent > 0 && !process_stat(stat.parent, &stat);
	     i++) {
		buf_printf(&ids, "%d-%llu", stat.pid, (unsigned long long)stat.start);
		buf_add_char(&ids, '\0');
	}
	claim->ancestors = strlist_copy(&claim->arena, strlist_of(&ids));
}

void claim_add_mark(struct claim *claim, const char *mark)
{
	AUTO(buf_free) struct buf marks = { 0 };

	if (strlist_has(claim->tool.marks, mark))
		return;
	buf_add(&marks, claim->tool.marks.data, claim->tool.marks.len);
	strlist_add(&marks, mark);
	claim->tool.marks = strlist_copy(&claim->arena, strlist_of(&marks));
}

void claim_free(struct claim *claim)
{
	arena_free(&claim->arena);
}
