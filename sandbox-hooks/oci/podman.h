/* A container's settings in Podman's own database, which is the only place that has its labels. */
#pragma once

#include "common/base/json.h"

/* root is Podman's storage. -ENOENT if no database in it has the container. */
int podman_settings_read(const char *root, const char *id, cJSON **out, struct error *err);
