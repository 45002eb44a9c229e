/* Which paths of a workspace its snapshots leave out. Paths are relative to the workspace. */
#pragma once

#include "common/base/buf.h"

enum exclusion {
	EXCLUSION_NONE,
	EXCLUSION_LEFT_OUT,
	EXCLUSION_KEPT, /* a pattern with "!" asks for it */
};

/*
 * Judges the path itself, not the folders above it. The patterns are a profile's "exclude", of
 * which the last that matches wins; if none does, well-known caches are left out.
 */
enum exclusion workspace_exclusion(struct strlist patterns, const char *path, bool is_folder);
/* Whether the path, or a folder above it, is left out. */
bool workspace_leaves_out(struct strlist patterns, const char *path, bool is_folder);
/* The path within the workspace, "" for the workspace itself, or NULL if it lies outside. */
const char *workspace_relative(const char *workspace, const char *absolute);
/* Whether one is the other or lies below it. "" is above everything. */
bool workspace_paths_overlap(const char *a, const char *b);
/* Whether it is a .git folder, or in one. */
bool workspace_is_git_data(const char *path);
/* Whether it is git's index or its lock, which even "git status" writes. */
bool workspace_is_git_index(const char *path);
