/* The "container" key of an entry under "sandboxes": which containers the entry is for. */
#pragma once

#include "common/base/yaml.h"
#include "common/record/event.h"

/* Globs, all of which must match. An absent one matches any container. */
struct container_choice {
	const char *name, *image, *pod, *namespace;
	struct strlist labels; /* "KEY=GLOB" */
};

/* node may be NULL. */
int container_choice_parse(struct arena *arena, const struct yaml *node,
			   struct container_choice *choice, struct error *err);
/* name and labels are the engine's own. The rest is taken from info's container. */
bool container_choice_matches(const struct container_choice *choice,
			      const struct sandbox_info *info, const char *name,
			      struct strlist labels);
/* Whether each "KEY=GLOB" that is wanted matches one of the "KEY=VALUE" pairs. */
bool pairs_match(struct strlist wanted, struct strlist pairs);
