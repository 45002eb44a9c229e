/* Sandboxes and requests, as the control socket shows them. */
#pragma once

#include "collector/sandboxes/sandbox.h"

/* What only a look at a sandbox's cgroup and tasks can tell. */
struct inspection {
	bool host_root, writable_cgroupfs; /* either lets a sandbox defeat any monitor */
	bool frozen; /* by anybody */
};

/* It reads /proc, so it is for a job's thread. */
struct inspection cgroup_inspect(const char *cgroup);

void sandbox_to_json(struct buf *out, const char *key, const struct sandbox *sandbox,
		     struct inspection inspection);
/* With cut, its command lines are cut to a few kilobytes, and it says so. */
void request_to_json(struct buf *out, const char *key, const struct sandbox *sandbox,
		     const struct request_view *request, bool cut);
/* Adds members to the reply to "status". */
void status_add(struct buf *out, const struct sandboxes *all);
