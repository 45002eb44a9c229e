/* Reads files of rules, and folders of them, into sources for the compiler. */
#pragma once

#include "common/base/table.h"
#include "common/protocol/config.h"
#include "rules/sigma/sigma.h"

#define FILES_MAX_BYTES (12 << 20)
#define PACK_FOLDER "rules/default/"

struct files {
	struct arena *arena;
	struct sigma_source *items;
	size_t count, bytes;
	struct buf *warnings, *errors; /* strlists, or NULL; with errors, a bad file ends nothing */
	bool are_presets; /* and no rules, so that they are taken as they are */
	bool skip_broken; /* of the path that is being read */
	struct table skippable; /* the names of the files under such paths */
};

void files_free_auto(struct files *files);
/* The files that the build embedded from that folder of the source tree. */
void files_add_embedded(struct files *files, const char *folder);
/* depth is 0 for a path that somebody named. */
int files_add_path(struct files *files, const char *path, int depth, struct error *err);
/* The configuration's rules, then the paths. config may be NULL. */
int files_add_rules(struct files *files, const struct config *config, struct strlist paths,
		    struct error *err);
bool is_yaml_name(const char *name);
