/* What replay, learn and tune share: the options that choose rules, and a run over the input. */
#pragma once

#include "analysis/scorer.h"
#include "cli/command.h"

/* clang-format off */
#define SCORER_OPTIONS                                                                    \
	{ "rules", "PATH", "use the default pack and these rules, not the stored ones", 0 }, \
	{ "add-rules", "PATH", "add these rules to the stored ones", 0 },                 \
	{ "no-default-rules", NULL, "leave the default pack out", 0 },                    \
	{ "profile", "PROFILE", "give every sandbox this profile: a name or a file", 0 }
/* clang-format on */

#define SCORER_NO_SANDBOX \
	"no records of sandbox \"%s\"; \"cgwarden events --kind sandbox\" lists them"

/* A scorer as those options and --sandbox ask. overlay, if not NULL, is a policy in their place. */
int scoring_start(const struct cli *cli, const char *overlay, struct scorer **out,
		  struct error *err);
/*
 * Scores all that the path holds, and visits the selected records. Returns the exit code, after
 * saying why if it is not 0. Damage is passed over, and fails the run at its end.
 */
int scoring_run(struct scorer *scorer, const char *path, scorer_visit *visit, void *context);
