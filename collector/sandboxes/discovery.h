/*
 * Finds the sandboxes that the configuration selects. The kernel enrols a cgroup that matches a
 * pattern as it is made; those that exist already are found by a walk.
 */
#pragma once

#include "collector/settings.h"

struct collector;

/* Gives the kernel the patterns in force. */
int discovery_set_patterns(struct collector *collector, struct error *err);
void discovery_scan(struct collector *collector);
/* Enrols one that exists, if a pattern matches it. */
void discovery_adopt(struct collector *collector, const char *cgroup);
void discovery_appeared(struct collector *collector, uint64_t cgroup_id, const char *cgroup);

void selector_apply(const struct selector *selector, struct sandbox_info *info);
/* Fills what info lacks of name and container, from how runtimes name their cgroups. */
void discovery_identify(struct arena *arena, const char *cgroup, struct sandbox_info *info);
