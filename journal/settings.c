#include "journal/settings.h"

#include "common/base/text.h"

#define KB 1000LL
#define MB (1000 * KB)
#define DAY (86400 * NS_PER_SEC)
#define UNSET (-1)
#define AT(member) offsetof(struct journal_settings, member)

static const struct setting {
	const char *key;
	size_t offset;
	int (*parse)(const struct yaml *node, int64_t *value, struct error *err);
	int64_t fallback, least;
	const char *least_text;
} rows[] = {
	{ "max_size", AT(max_size), yaml_size, 10000 * MB, 64 * KB, "64kB" },
	{ "max_age", AT(max_age), yaml_duration, 30 * DAY, NS_PER_SEC, "1s" },
	{ "segment_size", AT(segment_size), yaml_size, UNSET, KB, "1kB" },
	{ "seal_interval", AT(seal_interval), yaml_duration, 60 * NS_PER_SEC, NS_PER_MS, "1ms" },
	{ "keep_size", AT(keep_size), yaml_size, UNSET, 0, "0" },
	{ "keep_age", AT(keep_age), yaml_duration, 365 * DAY, 0, "0" },
};

static int setting_parse(const struct setting *row, const struct yaml *node, int64_t *value,
			 struct error *err)
{
	*value = row->fallback;
	int code = row->parse(node, value, err);

	if (!code && node && *value < row->least)
		return yaml_error(node, err, "%s is too small; give at least %s", row->key,
				  row->least_text);
	return code;
}

int journal_settings_parse(const struct yaml *section, struct journal_settings *settings,
			   struct error *err)
{
	const char *keys[ARRAY_SIZE(rows) + 1] = { 0 };
	struct journal_settings parsed = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		keys[i] = rows[i].key;
	int code = yaml_check_keys(section, keys, err);

	for (size_t i = 0; !code && i < ARRAY_SIZE(rows); i++)
		code = setting_parse(&rows[i], yaml_get(section, rows[i].key),
				     (int64_t *)((char *)&parsed + rows[i].offset), err);
	if (code)
		return code;
	if (parsed.segment_size > parsed.max_size)
		return yaml_error(yaml_get(section, "segment_size"), err,
				  "segment_size is above max_size; lower it, or leave it out");
	if (parsed.segment_size == UNSET)
		parsed.segment_size = MIN(16 * MB, parsed.max_size / 8);
	if (parsed.keep_size == UNSET)
		parsed.keep_size = MAX(16 * MB, parsed.max_size / 4);
	parsed.segment_age = MIN(DAY, parsed.max_age / 4);
	*settings = parsed;
	return 0;
}
