#include "common/record/classes.h"

#include "common/base/text.h"
#include "common/record/event.h"

unsigned int classes_from_json(const cJSON *names)
{
	unsigned int classes = 0;
	const cJSON *name;

	cJSON_ArrayForEach(name, names) {
		int which = cJSON_IsString(name) ? word_index(name->valuestring, class_names) : -1;

		if (which >= 0)
			classes |= 1U << which;
	}
	return classes;
}

void classes_to_json(struct buf *out, const char *key, unsigned int classes)
{
	json_open_array(out, key);
	for (int which = 0; which < CLASS_COUNT; which++)
		if (classes & 1U << which)
			json_str(out, NULL, class_names[which]);
	json_close_array(out);
}
