#include "common/record/workspace.h"

#include "common/base/text.h"

/* Only names that nobody gives to their own work: "build" and "dist" often hold some. */
static const char *const cache_folders[] = {
	"node_modules", "__pycache__",	 ".venv",	".tox",	   ".nox",
	".mypy_cache",	".pytest_cache", ".ruff_cache", ".gradle", ".parcel-cache",
	".turbo",	".next",	 ".pnpm-store", ".ccache",
};

/* As in a .gitignore: a slash at the end means a folder, and any other ties it to the top. */
static bool pattern_matches(const char *pattern, const char *path, bool is_folder)
{
	AUTO(free) char *glob = xstrdup(pattern);
	const char *start = skip_prefix(glob, "./");
	size_t len = strlen(glob);

	if (len && glob[len - 1] == '/') {
		if (!is_folder)
			return false;
		glob[len - 1] = '\0';
	}
	if (!strchr(glob, '/'))
		return glob_match_path(glob, path_basename(path));
	if (!start)
		start = glob + (glob[0] == '/');
	/* A leading "**" also stands for no folder at all. */
	if (skip_prefix(start, "**/") && glob_match_path(start + strlen("**/"), path))
		return true;
	return glob_match_path(start, path);
}

enum exclusion workspace_exclusion(struct strlist patterns, const char *path, bool is_folder)
{
	enum exclusion found = EXCLUSION_NONE;

	STRLIST_EACH(pattern, patterns) {
		bool keeps = pattern[0] == '!';

		if (pattern_matches(pattern + keeps, path, is_folder))
			found = keeps ? EXCLUSION_KEPT : EXCLUSION_LEFT_OUT;
	}
	/* In .git, such a name is that of a branch. */
	if (found || !is_folder || workspace_is_git_data(path))
		return found;
	for (size_t i = 0; i < ARRAY_SIZE(cache_folders); i++)
		if (streq(path_basename(path), cache_folders[i]))
			return EXCLUSION_LEFT_OUT;
	return EXCLUSION_NONE;
}

bool workspace_leaves_out(struct strlist patterns, const char *path, bool is_folder)
{
	AUTO(free) char *copy = xstrdup(path);

	for (char *slash = copy; (slash = strchr(slash, '/')); *slash++ = '/') {
		*slash = '\0';
		if (workspace_exclusion(patterns, copy, true) == EXCLUSION_LEFT_OUT)
			return true;
	}
	return workspace_exclusion(patterns, path, is_folder) == EXCLUSION_LEFT_OUT;
}

const char *workspace_relative(const char *workspace, const char *absolute)
{
	if (!workspace || !absolute || !path_is_under(absolute, workspace))
		return NULL;
	absolute += MIN(strlen(workspace), strlen(absolute));
	return absolute + (*absolute == '/');
}

bool workspace_paths_overlap(const char *a, const char *b)
{
	return !*a || !*b || path_is_under(a, b) || path_is_under(b, a);
}

bool workspace_is_git_data(const char *path)
{
	for (const char *at = path; (at = strstr(at, ".git")); at++)
		if ((at == path || at[-1] == '/') && (at[4] == '/' || !at[4]))
			return true;
	return false;
}

bool workspace_is_git_index(const char *path)
{
	const char *name = path_basename(path);

	return (streq(name, "index") || streq(name, "index.lock")) && workspace_is_git_data(path);
}
