#include "common/protocol/config.h"

#include <libgen.h>

#include "common/base/text.h"

static const struct {
	const char *key;
	size_t offset;
} sections[] = {
/* clang-format off */
#define SECTION(name) { #name, offsetof(struct config, name) }
	SECTION(sandboxes),
	SECTION(rules),
	SECTION(profiles),
	SECTION(agents),
	SECTION(journal),
	SECTION(exporters),
	SECTION(hooks),
	SECTION(console),
	SECTION(redact),
	SECTION(collector),
	SECTION(members),
	SECTION(hub),
	SECTION(identity),
	SECTION(snapshots),
	SECTION(classifier),
	/* clang-format on */
};

static int config_read(struct config *config, const char *path, struct error *err)
{
	const char *keys[ARRAY_SIZE(sections) + 1] = { 0 };
	const struct yaml *documents, *map;
	int ret = yaml_read(&config->arena, path, &documents, err);

	if (!ret)
		ret = yaml_merge_documents(&config->arena, documents, &map, err);
	if (ret)
		return ret;
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
		keys[i] = sections[i].key;
		*(const struct yaml **)((char *)config + sections[i].offset) =
			yaml_get(map, keys[i]);
	}
	return yaml_check_keys(map, keys, err);
}

int config_load(const char *path, struct config **out, struct error *err)
{
	AUTO(config_free) struct config *config = xalloc(sizeof(*config));

	if (!path && access(CONFIG_DEFAULT_PATH, F_OK) == 0)
		path = CONFIG_DEFAULT_PATH;
	if (path) {
		AUTO(buf_free) struct buf absolute = { 0 };
		int ret = config_read(config, path, err);

		if (ret)
			return ret;
		path_absolute(&absolute, path);
		config->path = arena_strdup(&config->arena, absolute.data);
	}
	*out = MOVE(config);
	return 0;
}

void config_free(struct config *config)
{
	if (!config)
		return;
	arena_free(&config->arena);
	free(config);
}

char *config_path(const struct config *config, const char *path)
{
	AUTO(free) char *file = xstrdup(config && config->path ? config->path : "");
	struct buf absolute = { 0 };

	if (*file)
		path_join(&absolute, dirname(file), path);
	else
		path_absolute(&absolute, path);
	return buf_take(&absolute);
}
