#include "common/base/json.h"
#include "common/base/text.h"
#include "common/record/field.h"
#include "tests/unit/unit.h"

static const char record[] =
	"{\"id\":\"9f-7\",\"seq\":7,\"time\":\"2026-01-31T10:00:00.123456789Z\",\"kind\":\"open\","
	"\"sandbox\":{\"id\":\"5b\",\"labels\":{\"role\":\"a=b\"}},"
	"\"process\":{\"pid\":812,\"argv\":[\"sh\",\"\"],\"uid\":0,\"parent\":{\"pid\":1}},"
	"\"file\":{\"path\":\"/x\",\"access\":\"write\",\"resolved\":false},\"gate\":\"seccomp\","
	"\"findings\":[{\"rule\":\"r\",\"score\":0.05},{\"rule\":\"s\"}],\"risk\":50.5,\"action\":\"pause\"}";

START_TEST(a_record_survives_both_forms)
{
	AUTO(arena_free) struct arena arena = { 0 };
	AUTO(buf_free) struct buf json = { 0 };
	struct event event;

	ck_assert_int_eq(event_from_json(&arena, record, strlen(record), &event, NULL), 0);
	event_to_json(&json, event_copy(&arena, &event));
	ck_assert_str_eq(json.data, record);
}
END_TEST

START_TEST(any_bytes_can_be_recovered)
{
	static const char alphabet[] = "a\\x5c\"\n\x7f\xff\xc3\xa9\xe2\x80\xa8";
	uint64_t seed = 3;

	for (int round = 0; round < 5000; round++) {
		AUTO(arena_free) struct arena arena = { 0 };
		AUTO(buf_free) struct buf json = { 0 };
		char path[24] = { 0 };
		struct event event = { .kind = KIND_OPEN, .file.path = path }, again = { 0 };

		for (size_t i = 0, len = unit_random(&seed, sizeof(path)); i < len; i++)
			path[i] = alphabet[unit_random(&seed, sizeof(alphabet) - 1)];
		event_to_json(&json, &event);
		event_from_json(&arena, json.data, json.len, &again, NULL);
		if (!utf8_valid(json.data, json.len) || strpbrk(json.data, "\n\x7f") ||
		    !streq(again.file.path, path) ||
		    !strstr(json.data, "\"escaped\":true") != utf8_valid(path, strlen(path)))
			ck_abort_msg("%s", json.data);
	}
}
END_TEST

START_TEST(a_cut_packed_record_is_refused)
{
	AUTO(arena_free) struct arena arena = { 0 };
	AUTO(buf_free) struct buf packed = { 0 };
	struct event event;

	event_from_json(&arena, record, strlen(record), &event, NULL);
	event_pack(&packed, &event);
	for (size_t len = 0; len <= packed.len; len++) {
		struct cursor in = cursor_over(packed.data, len);

		ck_assert_int_eq(event_unpack(&arena, &in, &event),
				 len == packed.len ? 0 : -EBADMSG);
	}
}
END_TEST

START_TEST(stored_json_must_be_one_value_on_one_line)
{
	static const char *const details[] = { "{\"a\":1}", "{\n}", "1,\"risk\":0", "\"\xff\"",
					       "" };

	for (size_t i = 0; i < ARRAY_SIZE(details); i++) {
		AUTO(arena_free) struct arena arena = { 0 };
		AUTO(buf_free) struct buf packed = { 0 };
		struct event event = { .kind = KIND_GAP, .detail = details[i] };

		event_pack(&packed, &event);

		struct cursor in = cursor_over(packed.data, packed.len);

		ck_assert_int_eq(event_unpack(&arena, &in, &event), i ? -EBADMSG : 0);
	}
}
END_TEST

START_TEST(mistakes_name_their_field)
{
	static const char *const rows[][2] = {
		{ "{\"kind\":\"exce\"}", "did you mean \"exec\"" },
		{ "{\"kind\":\"exec\",\"process\":{\"argv\":\"ls\"}}",
		  "process: argv: expected an array" },
		{ "{\"seq\":1}", "no \"kind\"" },
		{ "{\"kind\":\"exec\"} x", "more text" },
	};
	AUTO(arena_free) struct arena arena = { 0 };
	struct event event;
	struct error err;

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		ck_assert_int_lt(
			event_from_json(&arena, rows[i][0], strlen(rows[i][0]), &event, &err), 0);
		ck_assert_contains(err.text, rows[i][1]);
	}
}
END_TEST

START_TEST(no_tag_is_used_twice)
{
	for (enum part part = 0; part <= PART_FINDING; part++) {
		bool used[UINT8_MAX + 1] = { 0 };

		for (const struct field *field = part_fields(part); field->tag; field++) {
			ck_assert_msg(!used[field->tag], "tag %d is used twice", field->tag);
			used[field->tag] = true;
		}
	}
}
END_TEST

START_TEST(fields_by_name)
{
	static const char *const rows[][2] = {
		{ "sandbox.labels.role", "a=b" }, { "findings.rule", "r s" }, { "risk", "50.5" },
		{ "process.parent.pid", "1" },	  { "file.access", "write" }, { "net.ip", "" },
	};
	AUTO(arena_free) struct arena arena = { 0 };
	struct event event;

	event_from_json(&arena, record, strlen(record), &event, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		AUTO(buf_free) struct buf values = { 0 }, joined = { 0 };
		struct field_path path;

		ck_assert_int_eq(field_path_parse(rows[i][0], &path, NULL), 0);
		field_path_values(&path, &event, &values);
		strlist_join(&joined, strlist_of(&values), ' ');
		ck_assert_str_eq(joined.data, rows[i][1]);
	}
}
END_TEST

UNIT_SUITE(common_event, a_record_survives_both_forms, any_bytes_can_be_recovered,
	   a_cut_packed_record_is_refused, stored_json_must_be_one_value_on_one_line,
	   mistakes_name_their_field, no_tag_is_used_twice, fields_by_name);
