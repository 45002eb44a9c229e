#include "common/base/json.h"
#include "common/base/text.h"
#include "common/record/field.h"
#include "exporters/fleet/history.h"
#include "exporters/formats/mapping.h"
#include "exporters/sink.h"
#include "journal/canonical.h"
#include "tests/unit/unit.h"

static const char *const format_names[] = { "native", "ocsf", "ecs", "cef" };

static const char *random_text(struct arena *arena, uint64_t *seed, size_t max)
{
	static const char *const pieces[] = {
		"a",  "/",    "\n",   "\r",	  "\"",
		"\\", "|",    "=",    " ",	  "\x1b[",
		"<",  "\xff", "\xc3", "\xc3\xa9", "\xf0\x9f\x98\x80"
	};
	AUTO(buf_free) struct buf text = { 0 };

	for (size_t len = unit_random(seed, max); text.len < len;)
		buf_add_str(&text, pieces[unit_random(seed, ARRAY_SIZE(pieces))]);
	return arena_strdup(arena, buf_str(&text));
}

/* Every text that a sandbox can choose, on a record of any kind. */
static struct event random_event(struct arena *arena, uint64_t *seed, size_t max)
{
	struct process *process = arena_alloc(arena, sizeof(*process));
	struct finding *finding = arena_alloc(arena, sizeof(*finding));
	AUTO(buf_free) struct buf list = { 0 };
	struct event event = {
		.id = "p-1",
		.kind = 1 + unit_random(seed, KIND_COUNT - 1),
		.process = process,
		.findings = finding,
		.finding_count = unit_random(seed, 2),
	};
	const char **texts[] = { &process->exe,	   &process->invoked,	 &process->script,
				 &process->cwd,	   &process->parent.exe, &event.file.path,
				 &event.file.from, &event.net.host,	 &event.net.path,
				 &event.dns.name,  &event.reason };

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		*texts[i] = unit_random(seed, 4) ? random_text(arena, seed, max) : NULL;
	for (size_t left = unit_random(seed, 5); left; left--)
		strlist_add(&list, random_text(arena, seed, max));
	process->argv = process->parent.argv = process->ancestors = event.dns.answers =
		strlist_copy(arena, strlist_of(&list));
	*finding = (struct finding){ .rule = "the-rule", .title = random_text(arena, seed, 30) };
	return event;
}

static void assert_one_line(const struct buf *line, bool json)
{
	AUTO(cJSON_Delete) cJSON *parsed = NULL;
	size_t controls = 0;

	for (size_t i = 0; i < line->len; i++)
		controls += (unsigned char)line->data[i] < ' ';
	ck_assert_uint_eq(controls, 0);
	ck_assert(utf8_valid(line->data, line->len));
	ck_assert(!json || !json_parse(line->data, line->len, &parsed, NULL));
}

START_TEST(any_record_is_one_line_within_the_limit)
{
	uint64_t seed = 1;
	int cuts = 0;

	for (int round = 0; round < 200; round++) {
		AUTO(arena_free) struct arena arena = { 0 };
		AUTO(buf_free) struct buf line = { 0 };
		struct event event = random_event(&arena, &seed, round % 8 < 4 ? 20 : 3000);
		struct sink sink = { .max_record_size = 7900 };

		ck_assert(!format_find(format_names[round % 4], &sink.format, NULL));
		cuts += sink_write(&sink, &line, &event);
		ck_assert_uint_le(line.len, 7900);
		assert_one_line(&line, sink.format->json);
		if (event.finding_count)
			ck_assert_contains(line.data, "the-rule");
		buf_truncate(&line, 0);
		slack_write(&line, &event, NULL);
		assert_one_line(&line, true);
		ck_assert_ptr_null(strchr(line.data, '<'));
	}
	ck_assert(cuts > 50 && cuts <= 100);
}

static void fill_part(struct arena *arena, uint64_t *seed, enum part part, void *base);

static void fill_field(struct arena *arena, uint64_t *seed, const struct field *field, void *base)
{
	AUTO(buf_free) struct buf list = { 0 };
	struct event *event = base;
	size_t names = 0;
	void *nested;

	switch (field->type) {
	case FIELD_STR:
		FIELD_AT(const char *, field, base) = random_text(arena, seed, 4);
		break;
	case FIELD_JSON:
		FIELD_AT(const char *, field, base) = "{\"b\":[1,\"\\\\x41\"],\"a\":{}}";
		break;
	case FIELD_LIST:
	case FIELD_PAIRS:
		for (size_t left = unit_random(seed, 3); left; left--) {
			if (field->type == FIELD_PAIRS)
				buf_printf(&list, "key%zu=", left);
			strlist_add(&list, random_text(arena, seed, 4));
		}
		FIELD_AT(struct strlist, field, base) = strlist_copy(arena, strlist_of(&list));
		break;
	case FIELD_INT:
	case FIELD_TIME:
		FIELD_AT(int64_t, field, base) = (int64_t)unit_random(seed, 1ULL << 40);
		break;
	case FIELD_OPT:
	case FIELD_MILLI:
		FIELD_AT(struct opt, field, base) = OPT(unit_random(seed, 3) * 1234567);
		break;
	case FIELD_ENUM:
		while (field->names[names])
			names++;
		FIELD_AT(unsigned int, field, base) = unit_random(seed, names);
		break;
	case FIELD_FLAG:
		FIELD_AT(unsigned int, field, base) = unit_random(seed, 3);
		break;
	case FIELD_SANDBOX:
		event->sandbox = nested = arena_alloc(arena, sizeof(*event->sandbox));
		fill_part(arena, seed, PART_SANDBOX, nested);
		break;
	case FIELD_PROCESS:
		event->process = nested = arena_alloc(arena, sizeof(*event->process));
		fill_part(arena, seed, PART_PROCESS, nested);
		break;
	case FIELD_FINDINGS:
		event->findings = nested = arena_alloc(arena, sizeof(*event->findings));
		event->finding_count = 1;
		fill_part(arena, seed, PART_FINDING, nested);
		break;
	}
}

/* It goes by the field table, so that a new field is tried without a change here. */
static void fill_part(struct arena *arena, uint64_t *seed, enum part part, void *base)
{
	for (const struct field *field = part_fields(part); field->tag; field++)
		if (field->key && unit_random(seed, 3))
			fill_field(arena, seed, field, base);
}

START_TEST(every_field_comes_back_from_every_json_format)
{
	struct canonical before = { 0 }, after = { 0 };
	uint64_t seed = 1;

	for (int round = 0; round < 3000; round++) {
		AUTO(arena_free) struct arena arena = { 0 };
		AUTO(buf_free) struct buf line = { 0 }, sent = { 0 }, returned = { 0 };
		AUTO(cJSON_Delete) cJSON *document = NULL;
		const struct format *format;
		struct event event = { 0 }, back;

		fill_part(&arena, &seed, PART_EVENT, &event);
		event.kind = event.kind ?: KIND_EXEC;
		ck_assert(!format_find(format_names[round % 3], &format, NULL));
		format->write(&line, &event);
		ck_assert(!json_parse(line.data, line.len, &document, NULL));
		ck_assert_ptr_eq(format_of(document), format);
		ck_assert_msg(!format_read(&arena, document, &back, NULL), "%.3000s", line.data);
		event_to_json(&sent, &event);
		event_to_json(&returned, &back);
		ck_assert_msg(streq(sent.data, returned.data), "%s:\n%.1900s\n%.1900s",
			      format->name, sent.data, returned.data);
		ck_assert_uint_eq(canonical_bytes(&before, &event)->len,
				  canonical_bytes(&after, &back)->len);
		ck_assert(!memcmp(before.bytes.data, after.bytes.data, before.bytes.len));
	}
	canonical_free(&before);
	canonical_free(&after);
}

START_TEST(attack_tags)
{
	struct attack attack;

	ck_assert(attack_parse("attack.command_and_control", &attack));
	ck_assert_str_eq(attack.tactic_id, "TA0011");
	ck_assert(attack_parse("attack.t1059.004", &attack));
	ck_assert_str_eq(attack.technique, "T1059");
	ck_assert_str_eq(attack.sub_technique, "T1059.004");
	ck_assert(!attack_parse("attack.t1059.0045", &attack));
	ck_assert(!attack_parse("attack.t10", &attack));
	ck_assert(!attack_parse("attack.g0032", &attack));
	ck_assert(!attack_parse("execution", &attack));
}

static bool add(struct history *history, const char *id, const char *sandbox, enum op op,
		int64_t offset, int64_t ms)
{
	struct event event = {
		.id = id,
		.kind = op ? KIND_SANDBOX : KIND_OPEN,
		.op = op,
		.sandbox = &(struct sandbox_info){ .id = sandbox },
	};

	return history_add(history, &event, offset, ms);
}

START_TEST(repeats_are_known_in_any_order)
{
	static const char *const ids[] = {
		"a-5000", "a-1",  "a-1025", "b-1", "a-01",
		"a-0",	  "a-1x", "a",	    "",	   "a-99999999999999999999"
	};
	struct history history = { 0 };

	for (int pass = 0; pass < 2; pass++)
		for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
			ck_assert_int_eq(add(&history, ids[i], "s", OP_NONE, 0, 0), pass == 0);
	for (int i = 0; i < HISTORY_PAGES_MAX; i++) {
		AUTO(free) char *id = xprintf("id%d", i);

		add(&history, id, "s", OP_NONE, 0, 0);
	}
	ck_assert_uint_eq(history.pages.count, HISTORY_PAGES_MAX);
	history_free(&history);
}

START_TEST(rebuilding_starts_at_the_oldest_sandbox_in_play)
{
	AUTO(buf_free) struct buf abandoned = { 0 };
	struct history history = { 0 };

	ck_assert_int_eq(history_start(&history, 7), 7);
	add(&history, "p-1", "ended", OP_START, 10, 0);
	add(&history, "p-2", "silent", OP_START, 11, 0);
	add(&history, "p-3", "ended", OP_END, 12, 0);
	add(&history, "p-4", "busy", OP_START, 13, HISTORY_ENDED_MS - 1);
	history_expire(&history, &abandoned);
	ck_assert_int_eq(history_start(&history, 14), 10);
	add(&history, "p-5", "busy", OP_NONE, 14, HISTORY_ENDED_MS);
	history_expire(&history, &abandoned);
	ck_assert_int_eq(history_start(&history, 15), 11);
	ck_assert_uint_eq(abandoned.len, 0);
	add(&history, "p-6", "busy", OP_NONE, 15, HISTORY_IDLE_MS);
	history_expire(&history, &abandoned);
	ck_assert_int_eq(history_start(&history, 16), 13);
	ck_assert_str_eq(abandoned.data, "silent");
	history_free(&history);
}

UNIT_SUITE(exporters, any_record_is_one_line_within_the_limit,
	   every_field_comes_back_from_every_json_format, attack_tags,
	   repeats_are_known_in_any_order, rebuilding_starts_at_the_oldest_sandbox_in_play);
