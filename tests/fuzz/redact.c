/* Any argv, through redaction: no argument comes or goes, and no substitution is hidden. */
#include "common/record/redact.h"
#include "tests/fuzz/fuzz.h"

static size_t occurrences(struct strlist list, const char *text)
{
	size_t count = 0;

	STRLIST_EACH(arg, list)
		for (const char *at = arg; (at = strstr(at, text)); at++)
			count++;
	return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(redactor_free) struct redactor *redactor = NULL;
	AUTO(free) char *copy = xalloc(size + 1);
	AUTO(buf_free) struct buf out = { 0 };
	struct strlist argv = { memcpy(copy, data, size), size + 1 };

	REQUIRE(redactor_new(NULL, &redactor, NULL) == 0);
	redact_argv(redactor, argv, &out);
	REQUIRE(strlist_count(strlist_of(&out)) == strlist_count(argv));
	REQUIRE(occurrences(strlist_of(&out), "$(") == occurrences(argv, "$("));
	REQUIRE(occurrences(strlist_of(&out), "`") == occurrences(argv, "`"));
	return 0;
}
