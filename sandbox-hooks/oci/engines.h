/* Whether the container engines on this host are set up to hand their containers to cgwarden. */
#pragma once

#include "common/base/util.h"

/* detail says how to start a watched container, or else which lines to add to which file. */
typedef void engine_verdict(void *context, const char *engine, bool ready, const char *detail);

/* Gives a verdict on each engine that is installed, and returns their number. */
int engines_check(engine_verdict *verdict, void *context);
