/* What a cgroup's path says about the container in it. */
#pragma once

#include "common/record/event.h"

/* Fills what info lacks of name and container, from how runtimes name their cgroups. */
void container_names_fill(struct arena *arena, const char *cgroup, struct sandbox_info *info);
