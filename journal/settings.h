/* The "journal" section of the configuration, with its defaults filled in (docs/journal.md). */
#pragma once

#include "common/base/yaml.h"

struct journal_settings {
	int64_t max_size, max_age;
	int64_t segment_size, segment_age;
	int64_t seal_interval;
	int64_t keep_size, keep_age;
};

/* section may be NULL. */
int journal_settings_parse(const struct yaml *section, struct journal_settings *settings,
			   struct error *err);
