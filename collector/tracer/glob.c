#include "collector/tracer/glob.h"

#include "common/base/util.h"

static void bit_set(__u64 words[GLOB_WORDS], size_t bit)
{
	words[bit / 64] |= 1ULL << bit % 64;
}

int glob_compile(const char *glob, struct pattern *pattern)
{
	size_t matched = 0;

	memset(pattern, 0, sizeof(*pattern));
	for (; *glob; glob++) {
		if (*glob == '*') {
			bit_set(pattern->stay[0], matched);
			if (glob[1] == '*')
				bit_set(pattern->stay[1], matched);
			continue;
		}
		if (++matched > GLOB_BYTES_MAX)
			return -ENAMETOOLONG;
		for (int byte = 1; byte < 256; byte++)
			if (*glob == '?' ? byte != '/' : byte == (uint8_t)*glob)
				bit_set(pattern->advance[byte], matched);
	}
	bit_set(pattern->accept, matched);
	return 0;
}
