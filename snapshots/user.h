/*
 * Acting as a sandbox's user. Only the effective ids change, which drops every capability: the
 * workspace is read and written with that user's rights alone, while the user can neither signal
 * nor trace the process, which holds the store's key.
 */
#pragma once

#include "common/protocol/snapshot_job.h"

int user_become(const struct workspace_access *access, struct error *err);
void user_leave(void);

/* For a step in the store: the rest of the scope runs with our own rights. */
#define PAUSE_USER AUTO(user_resume) UNUSED bool user_paused = user_pause()
bool user_pause(void);
void user_resume_auto(const bool *paused);
