/* Matches one event against a set: each reading against the detections, then the correlations. */
#include "rules/sigma/set.h"

static const char *rule_name(const struct rule *rule)
{
	return rule->meta.name ? rule->meta.name : rule->meta.id;
}

/* A rule is among the hits once, however many readings it matches. */
static void record(struct sigma_set *set, struct rule *rule, enum truth truth)
{
	if (truth == TRUTH_YES && rule->matched_round != set->round) {
		rule->matched_round = set->round;
		rule->matched_reading = set->subject.reading;
	}
	if (truth == TRUTH_NO || (truth == TRUTH_YES && rule->meta.silent))
		return;
	if (rule->hit_round != set->round) {
		rule->hit_round = set->round;
		rule->hit = &set->hits[set->hit_count++];
		*rule->hit = (struct sigma_hit){ &rule->meta, .error = true };
	}
	rule->hit->error &= truth != TRUTH_YES;
}

/*
 * Whether a later reading can tell the rule anything new. A command must be what the rule looks
 * for: otherwise "not Program: sudo" would be undone by the command that sudo launches.
 */
static bool reading_concerns(struct subject *subject, const struct expr *expr)
{
	if (subject->view != VIEW_EXEC)
		return expr_reads(expr) & FIELDS_OF_NAME;
	if (subject_command(subject)->has_own_exec)
		return expr->affirms & FIELDS_OF_INPUT;
	return expr->affirms & FIELDS_OF_COMMAND;
}

/*
 * For a rule that has just matched an exec: whether it was found before, on the way to this exec.
 * If it may be found again further on, that is remembered.
 */
static bool found_before(struct subject *subject, struct judged *judged, const struct rule *rule)
{
	const struct process *process = subject->event->process;

	if (judged->count && judged_has(judged, process, judged_key(rule_name(rule), NULL)))
		return true;
	STRLIST_EACH(covered, rule->covers)
		judged_add(judged, process, judged_key(covered, NULL), true);
	if (rule->correlation || !(rule->expr->affirms & FIELDS_OF_COMMAND))
		return false;

	const struct command *command = subject_command(subject);
	const char *program = command->known_as ? command->known_as : command_name(&command->words);
	judged_hash key = judged_key(rule_name(rule), command->outline ? "sh -c" : program);
	bool before = program && judged_has(judged, process, key);
	/* A script is often only a stub, which starts the real program of the same name. */
	bool starts_later = subject->reading || command->words.script ||
			    (command->outline && rule->expr->affirms & FIELD(SF_SHELL_COMMAND));

	if (program && (before || starts_later))
		judged_add(judged, process, key, starts_later);
	return before;
}

/* judged is NULL where nothing is remembered: without a state, and for all but execs. */
static void conclude(struct sigma_set *set, struct judged *judged, struct rule *rule,
		     enum truth truth)
{
	bool repeated = truth == TRUTH_YES && judged && found_before(&set->subject, judged, rule);

	if (!repeated)
		record(set, rule, truth);
	if (!log_verbose || !set->subject.event->gate || (rule->meta.silent && truth == TRUTH_NO))
		return;
	buf_printf(&set->tried, "%s%s", set->tried.len ? ", " : "", rule_name(rule));
	if (repeated)
		buf_add_str(&set->tried, " (matched, but was found at an earlier exec)");
	else if (truth != TRUTH_NO)
		buf_add_str(&set->tried, truth == TRUTH_YES ? " (matched)" : " (hit its limit)");
}

/* A harness chooses its tools' names, so no name may spare a system call from a rule. */
static enum truth rule_eval(const struct rule *rule, struct subject *subject)
{
	const field_set keeps = ~FIELD(SF_TOOL_NAME);
	enum truth truth = expr_eval(rule->expr, subject);

	if (truth != TRUTH_NO || !subject->event->tool.name || subject->event->kind == KIND_TOOL ||
	    !(expr_reads(rule->expr) & FIELD(SF_TOOL_NAME)))
		return truth;
	subject->without_claims = true;
	subject->known &= keeps;
	truth = expr_eval(rule->expr, subject);
	subject->without_claims = false;
	subject->known &= keeps;
	return truth;
}

/* Returns whether any rule that matched feeds a correlation. */
static bool detections_match(struct sigma_set *set, struct judged *judged)
{
	struct subject *subject = &set->subject;
	bool result_pending = subject->event->gate && !subject->event->result;
	const uint32_t *selected;
	size_t count = index_select(set->indexes[subject->view], subject, &selected);
	bool feeding = false;

	for (size_t i = 0; i < count; i++) {
		struct rule *rule = set->rules[selected[i]];

		if (rule->meta.reads_result ? result_pending : subject->context->result_only)
			continue;
		if (strlist_has(subject->context->excused, rule_name(rule)))
			continue;
		if (subject->reading && !reading_concerns(subject, rule->expr))
			continue;
		conclude(set, judged, rule, rule_eval(rule, subject));
		feeding |= rule->meta.feeds && rule->matched_round == set->round;
	}
	return feeding;
}

static void correlation_match(struct sigma_set *set, struct sigma_state *state,
			      struct judged *judged, struct rule *rule)
{
	const struct correlation *correlation = rule->correlation;
	uint64_t matched = 0;

	for (size_t i = 0; i < correlation->member_count; i++)
		if (correlation->members[i].rule->matched_round == set->round)
			matched |= BIT(i);
	if (!matched || strlist_has(set->subject.context->excused, rule_name(rule)))
		return;
	subject_choose_reading(
		&set->subject,
		correlation->members[__builtin_ctzll(matched)].rule->matched_reading);

	/* What a filter excludes does not enter the window. */
	enum truth truth = rule->expr ? rule_eval(rule, &set->subject) : TRUTH_YES;

	if (truth == TRUTH_YES)
		truth = truth_of(
			window_feed(state, rule->meta.id, correlation, matched, &set->subject));
	conclude(set, judged, rule, truth);
}

static int hit_order(const void *a, const void *b)
{
	const struct sigma_hit *left = a, *right = b;

	return left->rule->index < right->rule->index ? -1 : 1;
}

static void tried_log(struct sigma_set *set)
{
	AUTO(buf_free) struct buf call = { 0 };

	event_describe(&call, set->subject.event);
	log_debug("rules tried on %.200s: %s", buf_str(&call),
		  set->tried.len ? set->tried.data : "none, as no rule's text occurs in it");
	buf_truncate(&set->tried, 0);
}

void set_match(struct sigma_set *set, struct sigma_state *state)
{
	struct subject *subject = &set->subject;
	struct judged *judged = NULL;
	bool feeding = false;

	set->round++;
	set->hit_count = 0;
	if (subject->view == VIEW_COUNT)
		return;
	if (state)
		state_follow(state, set);
	if (state && subject->view == VIEW_EXEC && subject->event->process) {
		const struct command *own = subject_command(subject);

		judged = state_judged(state);
		if (own->usage.launched.len || own->outline)
			judged_pass_down(judged, subject->event->process);
	}
	for (size_t reading = 0, count = subject_reading_count(subject); reading < count;
	     reading++) {
		subject_choose_reading(subject, reading);
		feeding |= detections_match(set, judged);
	}
	for (size_t i = 0; feeding && state && i < set->summary.correlations; i++)
		correlation_match(set, state, judged, set->correlations[i]);
	if (set->hit_count > 1)
		qsort(set->hits, set->hit_count, sizeof(*set->hits), hit_order);
	if (log_verbose && subject->event->gate)
		tried_log(set);
}

size_t sigma_match(struct sigma_set *set, struct sigma_state *state, const struct event *event,
		   const struct sigma_context *context, const struct sigma_hit **hits)
{
	const struct process *process = event->process;

	*hits = set->hits;
	/* Nearly every process ends so, and its command line need not be read again for that. */
	if (event->kind == KIND_EXIT && set->summary.ignores_clean_exits && process &&
	    process->exit_code.set && !process->exit_code.value && !process->signal)
		return 0;
	subject_begin(&set->subject, event, context);
	set_match(set, state);
	return set->hit_count;
}
