#include "rules/sigma/automaton.h"

#define SHALLOW_STATES 128 /* nearly every step is from one of these, so they keep their rows */

static uint16_t add_state(struct automaton *automaton)
{
	size_t row = sizeof(uint16_t) << automaton->shift;

	automaton->next = array_grow(automaton->next, automaton->states, row);
	automaton->word = array_grow(automaton->word, automaton->states, sizeof(uint16_t));
	return (uint16_t)automaton->states++;
}

void automaton_begin(struct automaton *automaton)
{
	for (size_t byte = 0; byte < sizeof(automaton->symbol); byte++)
		while (automaton->symbol[byte] >> automaton->shift)
			automaton->shift++;
	add_state(automaton);
}

int automaton_add(struct automaton *automaton, const uint8_t *word, size_t len, size_t max_states)
{
	size_t state = 0;

	for (size_t i = 0; i < len; i++) {
		size_t cell = state << automaton->shift | automaton->symbol[word[i]];

		state = automaton->next[cell];
		if (state)
			continue;
		if (automaton->states >= max_states)
			return -ENOSPC;
		state = add_state(automaton);
		automaton->next[cell] = (uint16_t)state;
	}
	automaton->word[state] = (uint16_t)state;
	return (int)state;
}

/* Keeps only the rows of the states that have one. */
static void rows_compact(struct automaton *automaton)
{
	size_t columns = (size_t)1 << automaton->shift, rows = 0;

	for (size_t state = 0; state < automaton->states; state++) {
		if (!automaton->finished[state].has_row)
			continue;
		memmove(automaton->next + rows * columns, automaton->next + state * columns,
			columns * sizeof(uint16_t));
		automaton->finished[state].row_or_child = rows++;
	}
	automaton->next = xresize(automaton->next, rows * columns, sizeof(uint16_t));
}

/* Breadth first, so that the state of a proper suffix is complete before it is copied from. */
void automaton_finish(struct automaton *automaton)
{
	AUTO(free) uint16_t *queue = xalloc(automaton->states * sizeof(uint16_t));
	size_t queued = 1, columns = (size_t)1 << automaton->shift;

	automaton->finished = xalloc(automaton->states * sizeof(*automaton->finished));
	automaton->shorter = xalloc(automaton->states * sizeof(uint16_t));
	for (size_t done = 0; done < queued; done++) {
		size_t state = queue[done], children = 0;
		struct automaton_state *own = &automaton->finished[state];
		uint16_t *row = automaton->next + state * columns;
		const uint16_t *fallback = automaton->next + own->suffix * columns;

		automaton->shorter[state] = automaton->word[own->suffix];
		if (!automaton->word[state])
			automaton->word[state] = automaton->shorter[state];
		for (size_t column = 0; column < columns; column++) {
			if (!row[column]) {
				row[column] = fallback[column];
				continue;
			}
			automaton->finished[row[column]].suffix = state ? fallback[column] : 0;
			own->row_or_child = queue[queued++] = row[column];
			own->symbol = column;
			children++;
		}
		own->has_row = done < SHALLOW_STATES || children > 1;
	}
	rows_compact(automaton);
}

void automaton_free(struct automaton *automaton)
{
	free(MOVE(automaton->next));
	free(MOVE(automaton->finished));
	free(MOVE(automaton->word));
	free(MOVE(automaton->shorter));
	automaton->states = 0;
}
