#include "common/record/lease.h"

/* Two bits of one word stand for a path. */
static uint64_t link_bits(const struct lease *lease, const char *path, size_t len, size_t *word)
{
	uint64_t hash = hash_bytes(path, len, 0);

	*word = hash % ARRAY_SIZE(lease->linked);
	return 1ULL << (hash >> 8 & 63) | 1ULL << (hash >> 16 & 63);
}

void lease_add_link(struct lease *lease, const char *path)
{
	size_t word;
	uint64_t bits = link_bits(lease, path, strlen(path), &word);

	__atomic_or_fetch(&lease->linked[word], bits, __ATOMIC_SEQ_CST);
}

static bool may_be_linked(const struct lease *lease, const char *path)
{
	for (const char *end = path; *end;) {
		size_t word;

		end = strchrnul(end + 1, '/');

		uint64_t bits = link_bits(lease, path, end - path, &word);

		if ((lease->linked[word] & bits) == bits)
			return true;
	}
	return false;
}

/* Whether the rules will see the call under no names but those that it has now. */
static bool names_are_final(const struct lease *lease, const struct event *call)
{
	/* The collector adds the contents of a renamed folder, and what a link leads to. */
	if (!call->file.path || call->file.from || call->file.resolved == FLAG_FALSE)
		return false;
	STRLIST_EACH(name, call->file.names)
		if (may_be_linked(lease, name))
			return false;
	return !may_be_linked(lease, call->file.path);
}

bool lease_passes(const struct lease *lease, const struct path_filter *filter,
		  const struct event *call)
{
	int64_t until = __atomic_load_n(&lease->until, __ATOMIC_ACQUIRE);
	uint64_t granted = __atomic_load_n(&lease->granted, __ATOMIC_ACQUIRE);
	uint64_t epoch = __atomic_load_n(&lease->epoch, __ATOMIC_ACQUIRE);

	if ((uint32_t)epoch != (uint32_t)granted || clock_boot_ns() >= until ||
	    !names_are_final(lease, call))
		return false;

	unsigned int bits = path_filter_run_call(filter, call);

	if (bits & filter_bit_of_call(FILTER_NOTICES, call))
		return false;
	if (!(bits & filter_bit_of_call(FILTER_HOLDS, call)))
		return true;
	/* It is held only for a snapshot. A write since the last one may have outdated that. */
	return call->kind == KIND_DELETE && epoch == granted && lease->deleter == call->thread;
}
