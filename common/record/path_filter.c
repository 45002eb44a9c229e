#include "common/record/path_filter.h"

#include <sys/stat.h>

unsigned int filter_bits_of_classes(enum filter_level level, unsigned int classes)
{
	unsigned int bits = 0;

	if (classes & 1U << CLASS_READ)
		bits |= FILTER_BIT(level, FILE_READ);
	if (classes & 1U << CLASS_WRITE)
		bits |= FILTER_BIT(level, FILE_WRITE) | FILTER_BIT(level, FILE_PLAIN_CHANGE) |
			FILTER_BIT(level, FILE_SPECIAL_CHANGE) | FILTER_BIT(level, FILE_RENAME);
	if (classes & 1U << CLASS_DELETE)
		bits |= FILTER_BIT(level, FILE_DELETE) | FILTER_BIT(level, FILE_RENAME);
	return bits;
}

unsigned int filter_bit_of_call(enum filter_level level, const struct event *call)
{
	if (call->kind == KIND_OPEN)
		return FILTER_BIT(level,
				  call->file.access == ACCESS_WRITE ? FILE_WRITE : FILE_READ);
	if (call->kind == KIND_DELETE)
		return FILTER_BIT(level, FILE_DELETE);
	if (call->kind == KIND_RENAME)
		return FILTER_BIT(level, FILE_RENAME);
	if (streq(call->file.change, "mknod") ||
	    (call->file.mode && strtoul(call->file.mode, NULL, 8) > ACCESSPERMS))
		return FILTER_BIT(level, FILE_SPECIAL_CHANGE);
	return FILTER_BIT(level, FILE_PLAIN_CHANGE);
}

static const struct filter_state *state_after(const struct path_filter *filter,
					      const struct filter_state *state, uint8_t byte)
{
	return &filter->states[state->next[filter->symbol[byte]]];
}

unsigned int path_filter_run(const struct path_filter *filter, const char *path)
{
	const struct filter_state *state = state_after(filter, filter->states, '\0');
	unsigned int found = state->found, excluded = state->excluded;

	if (strlen(path) >= filter->long_bytes)
		found |= filter->if_long;
	do {
		state = state_after(filter, state, *path);
		found |= state->found;
		excluded |= state->excluded;
	} while (*path++);
	return found | (filter->unless & ~excluded);
}

unsigned int path_filter_run_call(const struct path_filter *filter, const struct event *call)
{
	unsigned int bits = path_filter_run(filter, call->file.path);

	if (call->kind == KIND_RENAME)
		bits |= path_filter_run(filter, call->file.from);
	STRLIST_EACH(name, call->file.names)
		bits |= path_filter_run(filter, name);
	return bits;
}

unsigned int path_filter_find(const struct path_filter *filter, const void *bytes, size_t len)
{
	const struct filter_state *state = filter->states;
	unsigned int found = 0;

	for (size_t i = 0; i < len; i++) {
		state = state_after(filter, state, ((const uint8_t *)bytes)[i]);
		found |= state->found;
	}
	return found;
}
