/*
 * Sigma 2.1: YAML texts are compiled to a set of rules, and events are matched against it. There
 * is no clock, I/O or policy here; what a hit leads to is the engine's business.
 *
 * A set does not change once compiled, but it holds the scratch memory of matching: use it from
 * one thread at a time. docs/rules.md describes the language.
 */
#pragma once

#include "common/record/path_filter.h"

struct sigma_set;

struct sigma_source {
	const char *name; /* the file, for messages */
	const char *text;
	size_t len;
};

/* A detection rule or a correlation. Filters are folded into the rules that they name. */
struct sigma_rule {
	size_t index; /* in its set */
	const char *id; /* never NULL: a rule without one goes by its name, else by its title */
	const char *title;
	const char *name, *author, *description, *message; /* each may be NULL */
	const char *category; /* "correlation" for one */
	const char *file;
	int line;
	struct strlist tags;
	enum level level; /* medium if the rule has none */
	enum action action; /* alert by default */
	/* Thousandths. By level if not given; 0 below high for a rule without a cgwarden key. */
	int64_t score;
	bool has_cgwarden_key;
	bool snapshot; /* the workspace is saved before a call that it matches goes on */
	bool reads_result; /* for a correlation: every rule that can complete it does */
	bool reads_novel; /* so that its findings should say what was usual */
	bool feeds; /* a correlation names it */
	bool silent; /* it only feeds correlations, and is never among the hits */
};

struct sigma_summary {
	size_t rules; /* those in force, with correlations and silent rules */
	size_t correlations, filters;
	size_t skipped; /* rules for other log sources, and what is built only on those */
	size_t replaced;
	bool ignores_clean_exits; /* no rule can match an exit with status 0 */
	struct strlist warnings; /* "FILE:LINE: text" */
};

/*
 * A later rule with the id of an earlier one takes its place. The first mistake fails the whole.
 * The set keeps no pointer into the sources.
 */
int sigma_compile(const struct sigma_source *sources, size_t count, struct sigma_set **out,
		  struct error *err);
/* Appends the warnings that need no other file to a strlist. Mistakes are left to the compiler. */
void sigma_lint(const struct sigma_source *sources, size_t count, struct buf *warnings);
/* Finds the mistakes that need no other file. */
int sigma_check_file(const struct sigma_source *source, struct error *err);
/* Whether the file is meant as rules for Linux. It goes by the text, which need not be valid YAML.
 */
bool sigma_is_meant_for_us(const struct sigma_source *source);
void sigma_free(struct sigma_set *set);
DEFINE_AUTO(struct sigma_set *, sigma_free)

const struct sigma_summary *sigma_summary(const struct sigma_set *set);
const struct tools *sigma_tools(const struct sigma_set *set);
const struct sigma_rule *sigma_rule_at(const struct sigma_set *set, size_t index); /* or NULL */
const struct sigma_rule *sigma_find(const struct sigma_set *set, const char *id_or_name);

/*
 * One sandbox's correlation windows, in bounded memory. A state belongs to no set: when it meets
 * another one, it keeps the windows of the correlations that have the same id and shape there.
 */
struct sigma_state;

struct sigma_state *sigma_state_new(void);
void sigma_state_free(struct sigma_state *state);
DEFINE_AUTO(struct sigma_state *, sigma_state_free)
/* Follows a call that took effect, so that a command is not found again when it really starts. */
void sigma_state_follow(struct sigma_state *state, const struct event *call);
/* Appends a versioned form that knows its own end; loading consumes exactly that. */
void sigma_state_save(const struct sigma_state *state, struct buf *out);
int sigma_state_load(struct cursor *in, struct sigma_state **out, struct error *err);

/* What only the engine knows. Workspace and InWorkspace come from event->sandbox. */
struct sigma_context {
	int64_t time; /* nanoseconds; never runs backwards within one state */
	int64_t risk; /* thousandths, before this event */
	const char *profile; /* NULL: that of event->sandbox */
	struct strlist gates; /* the sandbox's, as "CLASS=GATE" */
	struct strlist novel; /* the values of the field Novel; none without a baseline */
	struct strlist excused; /* names of rules that are not tried, and so feed nothing */
	/* Whether the profile names the host as a destination. It may be NULL. */
	bool (*knows_host)(const void *owner, const char *host, int64_t port);
	/*
	 * Whether the sandbox made the file; for a rename, its source; for an exec, the script or
	 * else the program. It costs a digest, so it is asked only when a rule does. It may be
	 * NULL.
	 */
	bool (*was_created)(const void *owner, const struct event *call);
	const void *owner;
	/*
	 * Rules that read Result are left out for an event with a gate and no result. This leaves
	 * out all others, for when that call is matched again with its result.
	 */
	bool result_only;
};

struct sigma_hit {
	const struct sigma_rule *rule;
	/* Not a match: a pattern hit its limit, so that the answer is unknown. Silent rules too. */
	bool error;
};

/*
 * Returns how many rules hit, in the order of the set, each at most once; *hits lasts until the
 * next call on this set. With a NULL state correlations are left out. Stamps on the event's
 * process make it faster.
 */
size_t sigma_match(struct sigma_set *set, struct sigma_state *state, const struct event *event,
		   const struct sigma_context *context, const struct sigma_hit **hits);

/* For writing filters: the category of the event's kind, or NULL if rules do not see it. */
const char *sigma_category(const struct event *event);
/* Appends a Sigma field's values to a strlist: none if absent, several for Image and the like. */
void sigma_field_values(const char *field, const struct event *event,
			const struct sigma_context *context, struct buf *list);
/* Appends text as a Sigma value in which nothing is a wildcard. It still needs YAML quotes. */
void sigma_escape(struct buf *out, const char *text);

/* Runs the rule's own examples. Returns their number; appends a line for each failure. */
size_t sigma_run_examples(struct sigma_set *set, const struct sigma_rule *rule,
			  struct buf *failures /* a strlist */);

/* Derives one sandbox's common/record/path_filter.h. */
struct sigma_paths;

/* workspace may be NULL. The set must outlive the builder. */
struct sigma_paths *sigma_paths_new(const struct sigma_set *set, const char *workspace,
				    bool has_baseline);
/*
 * Has the filter find these bits wherever the rule could hit; for a correlation, the rules that can
 * complete it. Those in where_named are left out unless the rule names the paths that it is about.
 */
void sigma_paths_add_rule(struct sigma_paths *paths, const struct sigma_rule *rule,
			  unsigned int everywhere, unsigned int where_named);
/* Has it find the bits wherever this text occurs. A NUL stands for the end of a path. */
void sigma_paths_add_text(struct sigma_paths *paths, const char *text, size_t len,
			  unsigned int bits);
/*
 * Has it find the bits except under an allow list of glob_match_path() patterns. Only whole paths
 * and patterns that are literal up to a final "**" can pass. An empty list finds them everywhere,
 * as a rate limit needs.
 */
void sigma_paths_ask_unless(struct sigma_paths *paths, unsigned int bits, struct strlist globs);
/* Writes the filter and frees the builder. What does not fit makes it ask more. */
void sigma_paths_finish(struct sigma_paths *paths, struct path_filter *filter);
/* Names a kind of call about which this rule would have the filter ask on every path, or NULL. */
const char *sigma_paths_always_asked(const struct sigma_set *set, const struct sigma_rule *rule,
				     enum filter_level level);
