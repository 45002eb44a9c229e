/*
 * Staying awake for a gated call that is about to come. Waking a CPU that has gone idle takes
 * several times as long as deciding a call, so the loop polls for a moment if a keeper asks it to,
 * but only while that takes a CPU from nobody.
 */
#pragma once

#include "common/util.h"

struct vigil {
	int64_t until; /* the loop does not sleep before this */
	int64_t asked; /* when a keeper last spoke */
	int64_t looked; /* when spare was last found out */
	bool spare;
	int load_fd;
	int cpus;
};

void vigil_init(struct vigil *vigil);
void vigil_free(struct vigil *vigil);
/* A keeper on that CPU expects to ask within ns, which may be zero. */
void vigil_keep(struct vigil *vigil, int keeper_cpu, int64_t ns);
