#include "exporters/format.h"

#include "common/base/text.h"
#include "exporters/formats/mapping.h"

static const struct format formats[] = {
	{ .name = "native", .json = true, .write = event_to_json },
	{ "ocsf", true, ocsf_write, &ocsf_places, "class_uid", "metadata.product.version" },
	{ "ecs", true, ecs_write, &ecs_places, "ecs", "agent.version" },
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

const struct format *format_of(const cJSON *document)
{
	if (json_get(document, "kind"))
		return &formats[0];
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (formats[i].places && (json_get(document, formats[i].marker) ||
					  json_get(document, formats[i].places->remainder)))
			return &formats[i];
	return &formats[0];
}

int format_read(struct arena *arena, const cJSON *document, struct event *event, struct error *err)
{
	const struct format *format = format_of(document);

	if (format->places)
		return remainder_read(arena, format->places, document, event, err);
	return event_from_value(arena, document, event, err);
}
