/* The "identity" section: whose tokens agents may present, and what a verified one says. */
#pragma once

#include "common/protocol/config.h"
#include "common/record/event.h"

/* Checks the section and the key sets that it names. */
int identity_check_settings(const struct config *config, struct error *err);
/*
 * Fills info->identity, in the arena. It reads the key sets again, so that a rotation of keys needs
 * no reload; so it is not for the collector's loop.
 */
int identity_verify(const struct config *config, const char *token, struct arena *arena,
		    struct sandbox_info *info, struct error *err);
/* Gives a live sandbox the identity that was presented, if any. It cannot become somebody else. */
int identity_renew(struct sandbox_info *info, const struct sandbox_info *presented,
		   struct error *err);
