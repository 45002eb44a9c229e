#include "rules/sigma/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <strings.h>
#include <sys/stat.h>

#include "common/base/file.h"
#include "common/base/text.h"

#define FOLDER_MAX_DEPTH 16

void files_free_auto(struct files *files)
{
	free(files->items);
	table_free(&files->skippable, NULL);
}

void files_add_embedded(struct files *files, const char *folder)
{
	for (const struct embedded *file = embedded_files; file->name; file++)
		if (skip_prefix(file->name, folder))
			*ARRAY_PUSH(files->items, files->count) =
				(struct sigma_source){ file->name, file->data, file->len };
}

/* JSON would alter bytes that YAML forbids, so such a file has to be refused before it is stored.
 */
static bool has_unusual_bytes(const struct sigma_source *source)
{
	for (size_t i = 0; i < source->len; i++) {
		uint8_t byte = (uint8_t)source->text[i];

		if (byte >= 0x7f || (byte < ' ' && byte != '\n' && byte != '\r' && byte != '\t'))
			return true;
	}
	return false;
}

/* A file that is skipped stays in the policy as a rule for no product, so that it is counted. */
static void source_skip(struct files *files, struct sigma_source *source, const char *mistake)
{
	static const char stand_in[] =
		"{title: skipped file, logsource: {product: none}, detection: {}}";

	source->text = stand_in;
	source->len = strlen(stand_in);
	if (mistake && files->warnings) {
		buf_printf(files->warnings, "%s; the file is skipped", mistake);
		buf_add_char(files->warnings, '\0');
	}
}

static int files_add_file(struct files *files, const char *path, bool in_folder, struct error *err)
{
	AUTO(buf_free) struct buf text = { 0 };
	const struct yaml *documents;
	struct error cause;
	int ret = yaml_read_text(path, &text, &cause);

	/* The bytes of a file that is not UTF-8 still show whom it is for, and what is wrong. */
	if (ret == -EINVAL) {
		buf_truncate(&text, 0);
		if (!file_read(AT_FDCWD, path, YAML_MAX_BYTES, &text) &&
		    strlen(buf_str(&text)) == text.len)
			ret = 0;
	}

	struct sigma_source source = {
		.name = arena_strdup(files->arena, path),
		.text = arena_strndup(files->arena, buf_str(&text), text.len),
		.len = text.len,
	};
	/* A file that could not be read may well hold rules. */
	bool foreign = in_folder && !files->are_presets && !ret && !sigma_is_meant_for_us(&source);

	if (!ret && files->are_presets)
		ret = yaml_parse(files->arena, source.name, source.text, source.len, &documents,
				 &cause);
	else if (!ret && (foreign || files->skip_broken || has_unusual_bytes(&source)))
		ret = sigma_check_file(&source, &cause);
	if (ret && (foreign || files->skip_broken)) {
		source_skip(files, &source, foreign ? NULL : cause.text);
	} else if (ret && files->errors) {
		strlist_add(files->errors, cause.text);
		return 0;
	} else if (ret) {
		return error_set(err, ret, "%s", cause.text);
	}
	files->bytes += source.len + strlen(path);
	if (files->bytes > FILES_MAX_BYTES)
		return error_set(
			err, -EFBIG,
			"%s: the rules exceed %d MiB in all; name only the folders with Linux rules",
			path, FILES_MAX_BYTES >> 20);
	if (files->skip_broken)
		table_put(&files->skippable, STR_KEY(path), files);
	*ARRAY_PUSH(files->items, files->count) = source;
	return 0;
}

bool is_yaml_name(const char *name)
{
	const char *dot = strrchr(name, '.');

	return dot && (strcasecmp(dot, ".yml") == 0 || strcasecmp(dot, ".yaml") == 0);
}

static int entry_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

static int entry_order(const struct dirent **a, const struct dirent **b)
{
	return strcmp((*a)->d_name, (*b)->d_name);
}

static int files_add_folder(struct files *files, const char *path, int depth, struct error *err)
{
	const char *slash = path[strlen(path) - 1] == '/' ? "" : "/";
	struct dirent **entries;
	int count, ret = 0;

	if (depth >= FOLDER_MAX_DEPTH)
		return error_set(
			err, -ELOOP,
			"%s: folders of rules nest more than %d deep; look for a link that loops",
			path, FOLDER_MAX_DEPTH);
	count = scandir(path, &entries, entry_visible, entry_order);
	if (count < 0)
		return error_set(err, -errno, "%s: cannot list the rules: %s", path,
				 strerror(errno));
	for (int i = 0; i < count; i++) {
		AUTO(free) char *child = xprintf("%s%s%s", path, slash, entries[i]->d_name);

		if (!ret)
			ret = files_add_path(files, child, depth + 1, err);
		free(entries[i]);
	}
	free(entries);
	return ret;
}

/* A file that was named is read whatever it is called; one in a folder only if it is YAML. */
int files_add_path(struct files *files, const char *path, int depth, struct error *err)
{
	struct stat status;
	bool found = stat(path, &status) == 0;

	if (found && S_ISDIR(status.st_mode))
		return files_add_folder(files, path, depth, err);
	if (depth && (!is_yaml_name(path) || (found && !S_ISREG(status.st_mode))))
		return 0;
	return files_add_file(files, path, depth, err);
}

/* One entry of the configuration's "rules": a path, or {path: DIR, skip_broken: true}. */
static int files_add_configured(struct files *files, const struct config *config,
				const struct yaml *entry, struct error *err)
{
	static const char *const keys[] = { "path", "skip_broken", NULL };
	bool is_map = entry->type == YAML_MAP;
	const char *written = NULL;

	if ((is_map && (yaml_check_keys(entry, keys, err) ||
			yaml_bool(yaml_get(entry, "skip_broken"), &files->skip_broken, err))) ||
	    yaml_str(is_map ? yaml_get(entry, "path") : entry, &written, err))
		return -EINVAL;
	if (!written)
		return yaml_error(entry, err, "rules: \"path\" is missing");

	AUTO(free) char *path = config_path(config, written);

	if (access(path, F_OK) != 0)
		return yaml_error(entry, err, "rules: %s: %s; name a rule file or a folder of them",
				  path, strerror(errno));

	int ret = files_add_path(files, path, 0, err);

	files->skip_broken = false;
	return ret;
}

/* Some mistakes show only beside the other files: a correlation whose rule is missing, say. */
static void unlinkable_skip(struct files *files)
{
	while (files->skippable.count) {
		AUTO(files_free) struct files all = { 0 };
		AUTO(sigma_free) struct sigma_set *set = NULL;
		struct sigma_source *broken = NULL;
		struct error cause;

		files_add_embedded(&all, PACK_FOLDER);
		for (size_t i = 0; i < files->count; i++)
			*ARRAY_PUSH(all.items, all.count) = files->items[i];
		if (!sigma_compile(all.items, all.count, &set, &cause))
			return;
		for (size_t i = 0; i < files->count && !broken; i++) {
			const char *rest = skip_prefix(cause.text, files->items[i].name);

			if (rest && *rest == ':')
				broken = &files->items[i];
		}
		if (!broken || !table_remove(&files->skippable, STR_KEY(broken->name)))
			return;
		source_skip(files, broken, cause.text);
	}
}

int files_add_rules(struct files *files, const struct config *config, struct strlist paths,
		    struct error *err)
{
	const struct yaml *configured = config ? config->rules : NULL;
	int ret = 0;

	if (configured && configured->type != YAML_LIST)
		ret = files_add_configured(files, config, configured, err);
	else
		YAML_EACH(entry, configured)
			if (!ret)
				ret = files_add_configured(files, config, entry, err);
	STRLIST_EACH(path, paths)
		if (!ret)
			ret = files_add_path(files, path, 0, err);
	if (!ret)
		unlinkable_skip(files);
	return ret;
}
