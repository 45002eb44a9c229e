#include "rules/sigma/programs.h"

#include "rules/sigma/needs.h"
#include "rules/sigma/set.h"

#define TEXT_MIN 3 /* a shorter one is in nearly every command line */
#define TEXTS_BYTES_MAX 512 /* they share the filter's states with the paths */
#define CERTAIN SIZE_MAX

/*
 * For a program that starts no other command, these do not depend on its arguments. Novel is among
 * them, since it has a value only under a baseline, and then no program counts as plain.
 */
#define FIELDS_OF_PROGRAM                                                                       \
	(FIELD(SF_IMAGE) | FIELD(SF_PROGRAM) | FIELD(SF_PROGRAM_FILE) | FIELD(SF_FILELESS) |    \
	 FIELD(SF_SHELL_COMMAND) | FIELD(SF_RUNS_INPUT) | FIELD(SF_REMOTE) | FIELD(SF_EFFECT) | \
	 FIELD(SF_TOO_COMPLEX) | FIELD(SF_NOVEL) | FIELDS_OF_INPUT)
/* These consist of arguments as they were given, alone or joined by spaces. */
#define FIELDS_OF_ARGUMENTS                                                                   \
	(FIELD(SF_COMMAND_LINE) | FIELD(SF_ARGUMENTS) | FIELD(SF_ARGV) | FIELD(SF_OPERANDS) | \
	 FIELD(SF_VERB))

/* An attempt to rule expressions out for all events that are like the subject's in some fields. */
struct exclusion {
	struct subject *subject;
	field_set known;
	const struct path_filter *filter; /* if not NULL, only texts that it finds are of use */
	struct arena arena;
};

/* The longest part of a literal that must stand in one argument, as the kernel sees that. */
static struct span literal_in_argument(struct literal literal)
{
	struct span best = { "", 0 };
	const char *text = (const char *)literal.bytes;

	for (size_t start = 0, end = 0; end <= literal.len; end++) {
		/* strchr() finds an anchor's NUL too. The brackets may be redaction's own. */
		if (end < literal.len && !strchr(" []", text[end]))
			continue;
		if (end - start > best.len)
			best = (struct span){ text + start, end - start };
		start = end + 1;
	}
	AUTO(free) char *copy = xstrndup(best.text, best.len);

	if (strcasestr("redacted", copy))
		best.len = 0;
	return best;
}

/* The length of the clause's shortest text, or zero if one of them is of no use. */
static size_t clause_strength(const struct exclusion *exclusion, const struct clause *clause)
{
	size_t shortest = CERTAIN - 1;

	for (size_t i = 0; i < clause->count; i++) {
		struct span text = literal_in_argument(clause->literals[i]);

		if (text.len < TEXT_MIN ||
		    (exclusion->filter &&
		     !(path_filter_find(exclusion->filter, text.text, text.len) &
		       FILTER_ARGUMENTS)))
			return 0;
		shortest = MIN(shortest, text.len);
	}
	return shortest;
}

static size_t leaf_exclude(struct exclusion *exclusion, const struct expr *leaf, bool negated,
			   struct buf *texts)
{
	enum view view = exclusion->subject->view;
	enum truth truth = expr_constant(leaf, view);
	size_t strength = 0, best = 0;

	if (truth == TRUTH_UNKNOWN && leaf->type != EXPR_FIELD &&
	    exclusion->known & FIELD(leaf->field.id))
		truth = expr_eval(leaf, exclusion->subject);
	if (truth == truth_of(negated))
		return CERTAIN;
	if (negated || view != VIEW_EXEC)
		return 0;

	struct needs needs = needs_of(&exclusion->arena, leaf, view, FIELDS_OF_ARGUMENTS);

	for (size_t i = 0; i < needs.count; i++) {
		size_t own = clause_strength(exclusion, &needs.clauses[i]);

		if (own > strength) {
			strength = own;
			best = i;
		}
	}
	for (size_t i = 0; texts && strength && i < needs.clauses[best].count; i++) {
		struct span text = literal_in_argument(needs.clauses[best].literals[i]);

		buf_printf(texts, "%.*s%c", (int)text.len, text.text, '\0');
	}
	return strength;
}

/*
 * Returns CERTAIN if the expression cannot hold, and zero if it can. Otherwise it cannot hold for
 * arguments that lack some texts: the result is the length of the shortest, and they are added to
 * texts unless that is NULL.
 */
static size_t expr_exclude(struct exclusion *exclusion, const struct expr *expr, bool negated,
			   struct buf *texts)
{
	size_t strength = CERTAIN, best = 0;

	if (expr->type == EXPR_NOT)
		return expr_exclude(exclusion, expr->children[0], !negated, texts);
	if (expr->type != EXPR_AND && expr->type != EXPR_OR)
		return leaf_exclude(exclusion, expr, negated, texts);
	if ((expr->type == EXPR_OR) != negated) {
		for (size_t i = 0; strength && i < expr->count; i++) {
			size_t own = expr_exclude(exclusion, expr->children[i], negated, texts);

			strength = MIN(strength, own);
		}
		return strength;
	}
	/* All of the children must hold, so it is enough to rule out the one that is easiest. */
	strength = 0;
	for (size_t i = 0; strength != CERTAIN && i < expr->count; i++) {
		size_t own = expr_exclude(exclusion, expr->children[i], negated, NULL);

		if (own > strength) {
			strength = own;
			best = i;
		}
	}
	if (texts && strength && strength != CERTAIN)
		expr_exclude(exclusion, expr->children[best], negated, texts);
	return strength;
}

/*
 * Returns false if a rule that reports could match an event like this one. A silent rule that could
 * is set in may_match, or else counts as one that reports.
 */
static bool rules_exclude(struct sigma_set *set, const struct event *event,
			  struct exclusion exclusion, struct buf *texts, bool *may_match)
{
	static const struct sigma_context context;
	bool excluded = true;

	exclusion.subject = &set->subject;
	subject_begin(&set->subject, event, &context);
	for (size_t i = 0; excluded && i < set->rule_count; i++) {
		const struct rule *rule = set->rules[i];
		bool is_counted = may_match && rule->meta.silent;

		if (rule->correlation || !(rule->views & BIT(set->subject.view)) ||
		    expr_exclude(&exclusion, rule->expr, false, is_counted ? NULL : texts))
			continue;
		if (is_counted)
			may_match[i] = true;
		else
			excluded = false;
	}
	arena_free(&exclusion.arena);
	return excluded;
}

void programs_list_texts(struct sigma_set *set, struct buf *texts)
{
	static const char unheard_of[] = "/\001";
	const struct process process = { .exe = unheard_of,
					 .argv = { unheard_of, sizeof(unheard_of) } };
	const struct exclusion exclusion = { .known = FIELDS_OF_PROGRAM };
	AUTO(free) bool *may_match = xalloc(set->rule_count + 1);
	size_t start = texts->len;

	/* If even that program is not plain, none will be, and the texts would only take room. */
	if (!rules_exclude(set, &(struct event){ .kind = KIND_EXEC, .process = &process },
			   exclusion, texts, may_match) ||
	    texts->len - start > TEXTS_BYTES_MAX)
		buf_truncate(texts, start);
}

static bool starts_only_itself(struct sigma_set *set, const struct event *exec)
{
	static const struct sigma_context context;

	subject_begin(&set->subject, exec, &context);

	const struct command *command = subject_command(&set->subject);
	const struct command_words *words = &command->words;

	return !words->script && streq(words->program, exec->process->argv.data) &&
	       !words->through_loader && !tools_may_act(&set->tools, command->known_as);
}

bool program_is_plain(struct sigma_set *set, const struct process *process,
		      const struct path_filter *filter, bool *may_match)
{
	const struct exclusion exclusion = { .known = FIELDS_OF_PROGRAM, .filter = filter };
	AUTO(free) bool *own = xalloc(set->rule_count + 1);
	AUTO(buf_free) struct buf argv = { 0 };

	if (!process->argv.len || process->script || process->memfd || process->deleted)
		return false;
	/* An interpreter, a loader or busybox gives itself away by taking this for its program. */
	strlist_add(&argv, process->argv.data);
	strlist_add(&argv, "\001");

	const struct process probe = { .exe = process->exe,
				       .invoked = process->invoked,
				       .argv = strlist_of(&argv) };
	const struct event exec = { .kind = KIND_EXEC, .process = &probe };

	if (!starts_only_itself(set, &exec) || !rules_exclude(set, &exec, exclusion, NULL, own))
		return false;
	for (size_t i = 0; i < set->rule_count; i++)
		may_match[i] |= own[i];
	return true;
}

int64_t programs_room(const struct sigma_set *set, const struct sigma_state *state,
		      const bool *may_match, int64_t now)
{
	int64_t room = INT64_MAX;

	for (size_t i = 0; i < set->summary.correlations; i++) {
		const struct rule *rule = set->correlations[i];
		uint64_t members = 0;

		for (size_t k = 0; k < rule->correlation->member_count; k++)
			if (may_match[rule->correlation->members[k].rule->meta.index])
				members |= BIT(k);
		if (!members)
			continue;

		int64_t own = window_room(state, rule->meta.id, rule->correlation, members, now);

		room = MIN(room, own);
	}
	return room;
}

bool clean_exits_match_nothing(struct sigma_set *set)
{
	const struct process process = { .exit_code = OPT(0) };
	const struct exclusion exclusion = { .known = FIELD(SF_EXIT_CODE) | FIELD(SF_SIGNAL) };

	return rules_exclude(set, &(struct event){ .kind = KIND_EXIT, .process = &process },
			     exclusion, NULL, NULL);
}
