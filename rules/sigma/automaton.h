/*
 * An Aho-Corasick automaton with every transition filled in, so that finding any number of words
 * costs one table look-up for each byte. Bytes are mapped to symbols first; bytes that share a
 * symbol are not told apart. State 0 is the start.
 */
#pragma once

#include "common/base/util.h"

struct automaton {
	uint8_t symbol[256];
	unsigned int shift; /* a row of next has 1 << shift columns */
	size_t states;
	uint16_t *next; /* a row for each state; once it is finished, only for those with has_row */
	/*
	 * Most states lie deep in one word, and are seldom reached. Instead of a row they have the
	 * one symbol that goes on in the word, and the state to try for any other.
	 */
	struct automaton_state {
		uint16_t row_or_child, suffix;
		uint8_t has_row, symbol;
	} *finished;
	/* The state of the longest word that ends here, and from that one the next longest; or 0.
	 */
	uint16_t *word, *shorter;
};

/* Start with a zeroed one whose symbol[] is filled in. */
void automaton_begin(struct automaton *automaton);
/* Returns the word's state, or -ENOSPC beyond max_states. The word is not empty. */
int automaton_add(struct automaton *automaton, const uint8_t *word, size_t len, size_t max_states);
void automaton_finish(struct automaton *automaton);
void automaton_free(struct automaton *automaton); /* keeps symbol[] */

/* For a finished one. */
static inline size_t automaton_step(const struct automaton *automaton, size_t state, uint8_t byte)
{
	const struct automaton_state *at = &automaton->finished[state];
	uint8_t symbol = automaton->symbol[byte];

	for (; !at->has_row; at = &automaton->finished[at->suffix])
		if (at->symbol == symbol && at->row_or_child)
			return at->row_or_child;
	return automaton->next[(size_t)at->row_or_child << automaton->shift | symbol];
}
