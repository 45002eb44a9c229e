/*
 * Scores stored records again, one at a time. It follows the policies that the records and
 * checkpoints bring, with the options laid over them. Records that come without a policy get the
 * default pack and the configuration's rules.
 */
#pragma once

#include "analysis/replay_diff.h"
#include "journal/reader.h"

struct engine;
struct scorer;

/* Zeroes score everything as it was scored. config and sandbox must outlive the scorer. */
struct scorer_options {
	const char *config; /* the configuration file; NULL for the default one */
	const char *sandbox; /* a name or an id; NULL for all */
	const char *profile; /* for every sandbox: a name or a file */
	struct strlist rule_paths;
	bool replace_rules; /* rule_paths and today's rules stand in for the stored ones */
	bool no_default_rules;
	const char *overlay; /* a policy to use in place of the four members above */
	struct buf *warnings; /* receives a strlist about the rule files; may be NULL */
};

int scorer_open(const struct scorer_options *options, struct scorer **out, struct error *err);
void scorer_free(struct scorer *scorer);
DEFINE_AUTO(struct scorer *, scorer_free)

/* Loads today's policy unless one has come. Scoring does so too; this finds mistakes sooner. */
int scorer_prepare(struct scorer *scorer, struct error *err);

/*
 * Gives the record its new findings, risk and action, which last until the next call. Returns 1,
 * or 0 for a record of another sandbox, or a negative errno if the options do not fit.
 */
int scorer_score(struct scorer *scorer, struct event *event, struct old_decision *before,
		 struct error *err);
struct engine *scorer_engine(const struct scorer *scorer);
/* The records that it needs: those of its sandbox, and the host's. */
struct reader_query scorer_query(const struct scorer *scorer);

/* The id, else the name, else "": what the engine calls the record's sandbox. */
const char *scorer_sandbox_id(const struct event *event);

/* Returns false to stop. */
typedef bool scorer_visit(void *context, const struct event *event,
			  const struct old_decision *before);

/*
 * For a whole input: scorer_take() scores each record and visits the selected ones, and returns 1
 * if the visitor wants more. scorer_finish() follows the last record. scorer_restore() loads the
 * checkpoint at which the reader stands, which is needed only where records before it are missing.
 */
int scorer_take(struct scorer *scorer, struct event *event, scorer_visit *visit, void *context,
		struct error *err);
int scorer_restore(struct scorer *scorer, struct reader *reader, struct error *err);
int scorer_finish(struct scorer *scorer, scorer_visit *visit, void *context, struct error *err);
