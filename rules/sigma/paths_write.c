/*
 * Writes the path filter's automaton.
 *
 * Literals ignore case and may share symbols, which only asks more. Prefixes let a call pass, so
 * they are exact: their trie has states of its own, each shadowing a state of the literals.
 */
#include "rules/sigma/automaton.h"
#include "rules/sigma/paths.h"

#define PREFIX_SYMBOLS_MAX 44
#define PREFIX_STATES_MAX (PATH_FILTER_STATES / 2)
#define LITERAL_BYTES_MAX 64

/* Marks the prefix's bytes as exact, if there is room for them and for its states. */
static bool admit_prefix(struct span prefix, bool exact[256], size_t *states)
{
	bool wanted[256];
	size_t count = 0;

	memcpy(wanted, exact, sizeof(wanted));
	for (size_t i = 0; i < prefix.len; i++)
		wanted[(uint8_t)prefix.text[i]] = true;
	for (size_t byte = 0; byte < 256; byte++)
		count += wanted[byte];
	if (count > PREFIX_SYMBOLS_MAX || *states + prefix.len > PREFIX_STATES_MAX)
		return false;
	memcpy(exact, wanted, sizeof(wanted));
	*states += prefix.len;
	return true;
}

/* Operations often have the same prefixes, which the trie holds once. */
static bool is_admitted(const struct sigma_paths *paths, const struct prefixes *before,
			struct span prefix)
{
	for (const struct prefixes *pass = paths->pass; pass < before; pass++)
		for (size_t i = 0; i < pass->count; i++)
			if (span_starts(pass->items[i], prefix))
				return true;
	return false;
}

/* Drops the prefixes that do not fit; returns at least as many states as the trie will have. */
static size_t admit_prefixes(struct sigma_paths *paths, bool exact[256])
{
	size_t states = 2;

	exact[0] = true;
	for (struct prefixes *pass = paths->pass; pass < paths->pass + FILTER_BITS; pass++) {
		size_t kept = 0;

		for (size_t i = 0; i < pass->count; i++)
			if (is_admitted(paths, pass, pass->items[i]) ||
			    admit_prefix(pass->items[i], exact, &states))
				pass->items[kept++] = pass->items[i];
		pass->count = kept;
	}
	return states;
}

/* Each exact byte gets a symbol; the other bytes of the literals share what is left. */
static void choose_symbols(const struct sigma_paths *paths, const bool exact[256],
			   uint8_t of_filter[256], uint8_t of_literals[256])
{
	uint8_t first_shared = 1, *shared = of_literals;
	size_t used = 0;

	for (size_t byte = 0; byte < 256; byte++)
		of_filter[byte] = exact[byte] ? first_shared++ : 0;
	for (size_t i = 0; i < paths->ask_count; i++) {
		const struct literal *literal = &paths->asks[i].literal;

		for (size_t j = 0; j < literal->len; j++)
			if (!shared[fold(literal->bytes[j])])
				shared[fold(literal->bytes[j])] =
					(uint8_t)(1 +
						  used++ % (PATH_FILTER_SYMBOLS - first_shared));
	}
	for (size_t byte = 0; byte < 256; byte++) {
		shared[byte] = shared[fold((uint8_t)byte)];
		if (!exact[byte] && shared[byte])
			of_filter[byte] = (uint8_t)(first_shared + shared[byte] - 1);
	}
}

static bool add_literals(const struct sigma_paths *paths, struct automaton *literals,
			 size_t max_len, size_t max_states, uint16_t *found)
{
	memset(found, 0, max_states * sizeof(*found));
	automaton_begin(literals);
	for (size_t i = 0; i < paths->ask_count; i++) {
		struct literal word = literal_shorten(paths->asks[i].literal, max_len);
		int state = automaton_add(literals, word.bytes, word.len, max_states);

		if (state < 0) {
			automaton_free(literals);
			return false;
		}
		found[state] |= paths->asks[i].bits;
	}
	return true;
}

/* Writes the literals' automaton from state base on. */
static void write_literals(const struct sigma_paths *paths, struct automaton *literals, size_t base,
			   struct path_filter *filter)
{
	uint16_t own[PATH_FILTER_STATES];
	size_t max_len = LITERAL_BYTES_MAX;

	/* Words of one symbol always fit. */
	while (!add_literals(paths, literals, max_len, PATH_FILTER_STATES - base, own))
		max_len = max_len * 3 / 4;
	automaton_finish(literals);
	for (size_t state = 0; state < literals->states; state++) {
		for (size_t word = literals->word[state]; word; word = literals->shorter[word])
			filter->states[base + state].found |= own[word];
		for (size_t byte = 0; byte < 256; byte++)
			filter->states[base + state].next[filter->symbol[byte]] =
				(uint16_t)(base + automaton_step(literals, state, (uint8_t)byte));
	}
}

/* The trie takes the states below base, so a transition to one of the others leaves it. */
static void write_prefixes(const struct sigma_paths *paths, size_t base, struct path_filter *filter)
{
	size_t used = 1;

	filter->states[0] = filter->states[base];
	for (int which = 0; which < FILTER_BITS; which++) {
		for (size_t i = 0; i < paths->pass[which].count; i++) {
			struct span prefix = paths->pass[which].items[i];
			size_t state = 0;

			for (size_t j = 0; j <= prefix.len; j++) {
				uint8_t byte = j ? (uint8_t)prefix.text[j - 1] : 0;
				uint16_t *next = &filter->states[state].next[filter->symbol[byte]];

				if (*next >= base) {
					filter->states[used] = filter->states[*next];
					*next = (uint16_t)used++;
				}
				state = *next;
			}
			filter->states[state].excluded |= BIT(which);
		}
	}
}

void sigma_paths_finish(struct sigma_paths *paths, struct path_filter *filter)
{
	struct automaton literals = { 0 };
	bool exact[256] = { 0 };
	size_t base = admit_prefixes(paths, exact);

	memset(filter, 0, sizeof(*filter));
	filter->unless = paths->unless;
	filter->if_long = paths->if_long;
	filter->long_bytes = paths->long_bytes;
	choose_symbols(paths, exact, filter->symbol, literals.symbol);
	write_literals(paths, &literals, base, filter);
	write_prefixes(paths, base, filter);
	automaton_free(&literals);
	paths_free(paths);
}
