/*
 * The seccomp gate as the "linux.seccomp" section of an OCI configuration. The gate is laid over
 * the container's own profile: only calls that were allowed are sent to the listener, so nothing
 * that the profile forbids becomes possible.
 */
#pragma once

#include "common/base/json.h"

/* section may be empty. It is left alone if it names another listener. */
void oci_filter_add(cJSON *section, unsigned int classes, const char *listener_path);
/* The classes of which no call can get past the listener. */
unsigned int oci_filter_classes(const cJSON *section, const char *listener_path);
