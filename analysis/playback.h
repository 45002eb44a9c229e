/* The old names, until cli/learn.c and cli/tune.c use the new ones. */
#pragma once

#include "cli/print.h"
#include "cli/scoring.h"
#include "common/base/table.h"

#define scorer_new scoring_start
#define scorer_run scoring_run
#define outcome old_decision
