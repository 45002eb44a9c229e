/* Each file here ends with UNIT_SUITE(name, its tests...), which adds it to build/unit. */
#pragma once

#include <check.h>

#include "common/base/util.h"

void unit_register(const char *name, const TTest *const *tests, size_t count);

#define UNIT_SUITE(name, ...)                                          \
	__attribute__((constructor)) static void name##_register(void) \
	{                                                              \
		const TTest *const tests[] = { __VA_ARGS__ };          \
		unit_register(#name, tests, ARRAY_SIZE(tests));        \
	}                                                              \
	struct name##_suite

#define ck_assert_contains(text, part) \
	ck_assert_msg(strstr((text), (part)), "\"%.900s\" lacks \"%s\"", (text), (part))

/* Seeded numbers below limit, for property tests. */
static inline uint64_t unit_random(uint64_t *seed, uint64_t limit)
{
	*seed = *seed * 6364136223846793005ULL + 1442695040888963407ULL;
	return (*seed >> 24) % limit;
}
