/*
 * The words that mean a sandbox, in a command or a query: its id, its name, and its container's id
 * as Docker and Podman print it, whole or cut to 12 digits.
 */
#pragma once

#include "common/record/event.h"

#define CONTAINER_ID_DIGITS 64
#define CONTAINER_SHORT_ID_DIGITS 12

/* Whether it is an id that an engine made, and not one that a person gave to runc. id may be NULL.
 */
bool container_id_is_long(const char *id);
/* The first digits of a long id, and NULL for any other. */
const char *container_short_id(struct arena *arena, const char *id);
/* For those who have kept only the short id, which may be NULL. */
bool container_short_id_fits(const char *short_id, const char *word);

/* sandbox may be NULL. */
bool sandbox_is_called(const struct sandbox_info *sandbox, const char *word);
