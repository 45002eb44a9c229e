/* The presets of coding agents, as the command line sees them. */
#pragma once

#include "cli/command.h"
#include "rules/engine/preset.h"

/* The built-in ones, and the configuration's if this user may read it. A NULL cli leaves those out.
 */
int agents_load(const struct cli *cli, struct presets **out, struct error *err);
