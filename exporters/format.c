#include "exporters/format.h"

#include "common/base/text.h"
#include "exporters/formats/mapping.h"

static const struct format formats[] = {
	{ .name = "native", .json = true, .write = event_to_json },
	{ .name = "ocsf", .json = true, .write = ocsf_write },
	{ .name = "ecs", .json = true, .write = ecs_write },
	{ .name = "cef", .write = cef_write },
};

int format_find(const char *name, const struct format **out, struct error *err)
{
	const char *names[ARRAY_SIZE(formats) + 1] = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		names[i] = formats[i].name;

	int index = word_index(name, names);

	if (index < 0) {
		word_unknown(err, "format", name, names);
		return -EINVAL;
	}
	*out = &formats[index];
	return 0;
}
