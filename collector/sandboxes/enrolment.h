/* How a sandbox starts, changes and ends. Each step is journalled before the kernel is told. */
#pragma once

#include "collector/sandboxes/sandbox.h"

/* What a sandbox may come to need: its cgroup's files, its gate, its keeper, run and its links. */
#define DESCRIPTORS_PER_SANDBOX 8
/* Kept free, so that an operator can always connect, freeze and kill. */
#define DESCRIPTORS_SPARE 32

struct enrolment {
	struct start_detail detail; /* its cgroup_id is set if the kernel has enrolled it already */
	const char *cgroup; /* NULL: one is made */
	struct sandbox_info info; /* id, name and profile have defaults */
	const char *policy, *by;
	bool dormant;
	unsigned int unfilterable; /* classes that an older run cannot put in its filter */
	const char *
		doubt; /* why it cannot be accounted for; it then starts suspended, come what may */
};

enum gate sandboxes_best_gate(const struct sandboxes *all);

int sandbox_start(struct sandboxes *all, const struct enrolment *enrolment, struct sandbox **out,
		  struct error *err);
/* For one that an earlier collector started. A cgroup that is gone is no error. */
int sandbox_open_cgroup(struct sandbox *sandbox, struct error *err);
/* Gives the kernel's programs the sandbox's gates, as they are now. */
int sandbox_tell_kernel(struct sandbox *sandbox, struct error *err);
/* At its first call, so that what it writes to resolv.conf later opens no egress list. */
void sandbox_learn_resolvers(struct sandbox *sandbox, pid_t pid);
/* New info, a policy or more filtered classes; a NULL info only follows a reload. */
int sandbox_change(struct sandbox *sandbox, const struct sandbox_info *info, const char *policy,
		   unsigned int filtered, const char *by, struct error *err);

/* Sets sandbox->over, or else undoes a thaw from outside. */
void sandbox_review(struct sandbox *sandbox);
/* Why it has to end, or NULL. */
const char *sandbox_reason_to_end(const struct sandbox *sandbox);
/* Its last calls must have been read from the ring first. */
void sandbox_end(struct sandbox *sandbox, const char *reason, const char *by);
/* About twice a second: retries what failed, and catches up with what could wait. */
void sandboxes_tend(struct sandboxes *all);
