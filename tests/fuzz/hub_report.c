/* What a host sends to the hub: a report, or the result of a call. */
#include "hub/server/report.h"
#include "tests/fuzz/fuzz.h"

/* PostgreSQL takes no NUL in a text, and would refuse the whole report for it. */
static void require_storable(const struct buf *json)
{
	AUTO(cJSON_Delete) cJSON *parsed = NULL;

	REQUIRE(!json_parse(json->data, json->len, &parsed, NULL));
	for (const char *at = json->data; (at = strchr(at, '\\')); at += 2)
		REQUIRE(!skip_prefix(at, "\\u0000"));
}

static void require_named(const cJSON *object)
{
	const cJSON *member;
	int names = 0;

	cJSON_ArrayForEach(member, object) {
		if (!streq(member->string, "host"))
			continue;
		REQUIRE(streq(cJSON_GetStringValue(member), "its-own-name"));
		names++;
	}
	REQUIRE(names == (cJSON_IsObject(object) ? 1 : 0));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(free) char *text = xstrndup((const char *)data, size);
	AUTO(cJSON_Delete) cJSON *message = NULL;
	AUTO(buf_free) struct buf checked = { 0 };
	struct error err;

	if (json_parse(text, strlen(text), &message, NULL))
		return 0;
	if (cJSON_IsObject(message) && !report_check(message, &checked, &err))
		require_storable(&checked);
	result_name_host(message, "its-own-name");
	require_named(message);
	return 0;
}
