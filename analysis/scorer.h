/*
 * An engine for scoring records again, one at a time. It follows the policies that the records and
 * checkpoints bring, under what --rules, --add-rules, --no-default-rules and --profile say. Records
 * that come without a policy get the default pack and the configuration's rules.
 */
#pragma once

#include "cli/command.h"
#include "common/record/event.h"

#define SCORER_OPTIONS                                                                \
	{ .name = "rules",                                                            \
	  .value = "PATH",                                                            \
	  .help = "use the default pack and these rules, not the stored ones" },      \
		{ .name = "add-rules",                                                \
		  .value = "PATH",                                                    \
		  .help = "add these rules to the stored ones" },                     \
		{ .name = "no-default-rules", .help = "leave the default pack out" }, \
	{                                                                             \
		.name = "profile", .value = "PROFILE",                                \
		.help = "give every sandbox this profile: a name or a file"           \
	}

#define SCORER_NO_SANDBOX \
	"no records of sandbox \"%s\"; \"cgwarden events --kind sandbox\" lists them"

struct engine;
struct scorer;

/* What a record said before it was scored again. It points into the record's own memory. */
struct outcome {
	const struct finding *findings;
	size_t finding_count;
	struct opt risk;
	enum action action;
	enum flag enforced;
};

/* overlay is a policy to use in place of what the options say, or NULL. */
int scorer_new(const struct cli *cli, const char *overlay, struct scorer **out, struct error *err);
void scorer_free(struct scorer *scorer);
DEFINE_AUTO(struct scorer *, scorer_free)

/* Loads today's policy unless one has come. Scoring does so too; this finds mistakes sooner. */
int scorer_prepare(struct scorer *scorer, struct error *err);

/*
 * Gives the record its new findings, risk and action, which last until the next call. Returns 1,
 * or 0 for a record that --sandbox leaves out, or a negative errno if the options do not fit.
 */
int scorer_score(struct scorer *scorer, struct event *event, struct outcome *before,
		 struct error *err);
struct engine *scorer_engine(const struct scorer *scorer);

/* The id, else the name, else "": what the engine calls the record's sandbox. */
const char *scorer_sandbox_id(const struct event *event);

/* Returns false to stop. */
typedef bool scorer_visit(void *context, const struct event *event, const struct outcome *before);

/*
 * Scores all that the path holds (journal/reader.h), and visits the selected records. Returns the
 * exit code, after saying why if it is not 0; damage is passed over, and fails it at the end.
 */
int scorer_run(struct scorer *scorer, const char *path, scorer_visit *visit, void *context);
