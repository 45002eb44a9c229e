#include "rules/sigma/index.h"

#include "rules/sigma/automaton.h"
#include "rules/sigma/needs.h"

#define SCANNER_STATES_MAX 65535
#define LITERAL_BYTES_MAX 48
#define WEAK_LITERAL 2

#define FIELDS_OF_CALL                                                                          \
	(FIELD(SF_TARGET) | FIELD(SF_SOURCE) | FIELD(SF_IP) | FIELD(SF_PORT) | FIELD(SF_HOST) | \
	 FIELD(SF_SOCKET) | FIELD(SF_QUERY) | FIELD(SF_ANSWERS) | FIELD(SF_CALL) |              \
	 FIELD(SF_NOVEL))
#define FIELDS_OF_CALLER                                                                      \
	(FIELDS_OF_COMMAND | FIELD(SF_IMAGE) | FIELD(SF_COMMAND_LINE) | FIELD(SF_DIRECTORY) | \
	 FIELD(SF_USER) | FIELD(SF_PARENT_IMAGE) | FIELD(SF_PARENT_COMMAND_LINE) |            \
	 FIELD(SF_PROGRAM_FILE) | FIELD(SF_ANCESTORS) | FIELD(SF_KEYWORDS) |                  \
	 FIELD(SF_AUDIT_KEYWORDS) | FIELD(SF_SANDBOX))

/* Finding the literal meets one clause of one entry. */
struct posting {
	struct literal literal;
	uint32_t entry;
	uint32_t next; /* of the same word: an index plus one, or 0 */
	uint8_t clause;
};

struct scanner {
	enum sigma_field field;
	struct automaton automaton;
	struct posting *postings;
	size_t posting_count;
	struct word {
		uint64_t round;
		uint32_t postings;
	} *words; /* by state */
};

struct entry {
	uint64_t round;
	uint32_t rule;
	uint8_t clauses, unmet; /* masks */
};

struct index {
	enum view view;
	struct arena literals; /* until finished */
	struct scanner *scanners;
	size_t scanner_count;
	struct entry *entries;
	size_t entry_count;
	uint64_t round; /* counts events, so that marks need no clearing */
	uint32_t *selected; /* begins with the rules that need nothing */
	size_t always, selected_count;
};

struct index *index_new(enum view view)
{
	struct index *index = xalloc(sizeof(*index));

	index->view = view;
	return index;
}

static struct scanner *scanner_for(struct index *index, enum sigma_field field)
{
	for (size_t i = 0; i < index->scanner_count; i++)
		if (index->scanners[i].field == field)
			return &index->scanners[i];
	ARRAY_PUSH(index->scanners, index->scanner_count)->field = field;
	return &index->scanners[index->scanner_count - 1];
}

static void post_clause(struct index *index, const struct clause *clause, uint8_t bit)
{
	for (size_t i = 0; i < clause->count; i++) {
		struct scanner *scanner = scanner_for(index, clause->literals[i].field);

		*ARRAY_PUSH(scanner->postings, scanner->posting_count) =
			(struct posting){ clause->literals[i], (uint32_t)index->entry_count - 1,
					  .clause = bit };
	}
	index->entries[index->entry_count - 1].clauses |= bit;
}

void index_add(struct index *index, uint32_t rule, const struct expr *expr)
{
	/* A path is short; the command line behind each of a million opens need not be. */
	struct needs needs = needs_of(&index->literals, expr, index->view, FIELDS_OF_CALL);

	if (!needs.count || needs.clauses[0].shortest <= WEAK_LITERAL)
		needs = needs_of(&index->literals, expr, index->view,
				 FIELDS_OF_CALL | FIELDS_OF_CALLER);
	if (!needs.count) {
		*ARRAY_PUSH(index->selected, index->always) = rule;
		return;
	}
	if (!needs.clauses[0].count)
		return;
	ARRAY_PUSH(index->entries, index->entry_count)->rule = rule;
	for (size_t i = 0; i < needs.count; i++)
		if (!i || needs.clauses[i].shortest > 1)
			post_clause(index, &needs.clauses[i], (uint8_t)BIT(i));
}

static void choose_symbols(struct scanner *scanner)
{
	uint8_t *symbol = scanner->automaton.symbol, count = 0;

	for (size_t i = 0; i < scanner->posting_count; i++) {
		const struct literal *literal = &scanner->postings[i].literal;

		for (size_t j = 0; j < literal->len; j++)
			if (!symbol[fold(literal->bytes[j])])
				symbol[fold(literal->bytes[j])] = ++count;
	}
	for (size_t byte = 'A'; byte <= 'Z'; byte++)
		symbol[byte] = symbol[fold((uint8_t)byte)];
}

/* Leaves each posting's state in its next. */
static bool add_words(struct scanner *scanner, size_t max_len)
{
	automaton_begin(&scanner->automaton);
	for (size_t i = 0; i < scanner->posting_count; i++) {
		struct literal word = literal_shorten(scanner->postings[i].literal, max_len);
		int state = automaton_add(&scanner->automaton, word.bytes, word.len,
					  SCANNER_STATES_MAX);

		if (state < 0) {
			automaton_free(&scanner->automaton);
			return false;
		}
		scanner->postings[i].next = (uint32_t)state;
	}
	return true;
}

static void scanner_finish(struct scanner *scanner)
{
	size_t max_len = LITERAL_BYTES_MAX;

	choose_symbols(scanner);
	/* Words of two symbols always fit. */
	while (!add_words(scanner, max_len))
		max_len = max_len * 2 / 3;
	automaton_finish(&scanner->automaton);
	scanner->words = xalloc(scanner->automaton.states * sizeof(*scanner->words));
	for (size_t i = 0; i < scanner->posting_count; i++) {
		struct word *word = &scanner->words[scanner->postings[i].next];

		scanner->postings[i].next = word->postings;
		word->postings = (uint32_t)i + 1;
	}
}

void index_finish(struct index *index)
{
	for (size_t i = 0; i < index->scanner_count; i++)
		scanner_finish(&index->scanners[i]);
	arena_free(&index->literals);
	index->selected =
		xresize(index->selected, index->always + index->entry_count + 1, sizeof(uint32_t));
}

void index_free(struct index *index)
{
	if (!index)
		return;
	for (size_t i = 0; i < index->scanner_count; i++) {
		automaton_free(&index->scanners[i].automaton);
		free(index->scanners[i].postings);
		free(index->scanners[i].words);
	}
	free(index->scanners);
	free(index->entries);
	free(index->selected);
	free(index);
}

static void meet_clause(struct index *index, const struct posting *posting)
{
	struct entry *entry = &index->entries[posting->entry];

	if (entry->round != index->round) {
		entry->round = index->round;
		entry->unmet = entry->clauses;
	}
	if (entry->unmet == posting->clause)
		index->selected[index->selected_count++] = entry->rule;
	entry->unmet &= (uint8_t)~posting->clause;
}

static void found_words(struct index *index, struct scanner *scanner, size_t state)
{
	for (; state && scanner->words[state].round != index->round;
	     state = scanner->automaton.shorter[state]) {
		scanner->words[state].round = index->round;
		for (uint32_t at = scanner->words[state].postings; at;
		     at = scanner->postings[at - 1].next)
			meet_clause(index, &scanner->postings[at - 1]);
	}
}

static void scan(struct index *index, struct scanner *scanner, struct span value)
{
	const struct automaton *automaton = &scanner->automaton;
	size_t state = automaton_step(automaton, 0, '\0');

	/* The value's own NUL is the closing anchor. */
	for (size_t i = 0;; i++) {
		if (automaton->word[state])
			found_words(index, scanner, automaton->word[state]);
		if (i > value.len)
			return;
		state = automaton_step(automaton, state, (uint8_t)value.text[i]);
	}
}

size_t index_select(struct index *index, struct subject *subject, const uint32_t **rules)
{
	index->round++;
	index->selected_count = index->always;
	for (size_t i = 0; i < index->scanner_count; i++) {
		struct scanner *scanner = &index->scanners[i];
		const struct values *values =
			subject_values(subject, (struct field_ref){ .id = scanner->field });

		for (size_t j = 0; j < values->count; j++)
			scan(index, scanner, values->items[j]);
	}
	*rules = index->selected;
	return index->selected_count;
}
