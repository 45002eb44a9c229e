/*
 * Sandboxes that nobody asked for by name: those that the configuration selects, and those that the
 * kernel gates although the journal does not know them. The kernel enrols a cgroup that matches a
 * pattern as it is made; those that exist already are found by a walk.
 */
#pragma once

#include "collector/sandboxes/sandbox.h"

/* Gives the kernel the patterns in force. */
int discovery_set_patterns(struct sandboxes *all, struct error *err);
void discovery_scan(struct sandboxes *all);
void discovery_appeared(struct sandboxes *all, uint64_t cgroup_id, const char *cgroup);
/*
 * Takes on, suspended, the cgroups that an earlier collector left enrolled and that are no sandbox
 * of ours: the one with this id, or all of them for an id of zero.
 */
void discovery_adopt_unknown(struct sandboxes *all, uint64_t cgroup_id);
/* Ends those that are over. Their last calls must have been read from the ring first. */
void discovery_end_over(struct sandboxes *all);
