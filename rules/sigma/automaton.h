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
	uint16_t *next;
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

static inline size_t automaton_step(const struct automaton *automaton, size_t state, uint8_t byte)
{
	return automaton->next[state << automaton->shift | automaton->symbol[byte]];
}
