#include "exporters/sink.h"

#include <time.h>

#include "common/base/json.h"
#include "common/base/text.h"
#include "exporters/shorten.h"

#define SINKS_MAX 64
#define NAME_MAX_LEN 64
#define NAME_CHARS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
#define DEFAULT_TIMEOUT (15 * NS_PER_SEC)
#define BATCH_MAX_RECORDS 100000
#define BATCH_MAX_BYTES (64 << 20)
#define RECORD_SIZE_MIN 1024
#define SLEEP_SLICE (50 * NS_PER_MS)

static const struct sink_type *const types[] = {
	&kafka_sink,  &opensearch_sink, &elasticsearch_sink, &splunk_sink,
	&syslog_sink, &otlp_sink,	&webhook_sink,	     &file_sink,
};

static const char *const common_keys[] = {
	"type",		 "name",       "format",	  "select",
	"batch_records", "batch_size", "max_record_size", "timeout",
	"describe_once", "prompts",
};

static int parse_type(const struct yaml *node, const struct sink_type **type, struct error *err)
{
	const char *names[ARRAY_SIZE(types) + 1] = { 0 };
	int index = 0;

	if (node->type != YAML_MAP)
		return yaml_error(node, err,
				  "an exporter is a map, such as {type: file, path: events.jsonl}");
	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		names[i] = types[i]->name;
	if (!yaml_get(node, "type"))
		return yaml_error(node, err, "this exporter needs \"type\", such as type: kafka");

	int ret = yaml_word(yaml_get(node, "type"), "exporter type", names, &index, err);

	*type = types[index];
	return ret;
}

static int check_keys(const struct sink_type *type, const struct yaml *node, struct error *err)
{
	size_t own = 0;

	while (type->keys[own])
		own++;

	AUTO(free) const char **keys = xalloc(sizeof(common_keys) + (own + 1) * sizeof(char *));

	memcpy(keys, common_keys, sizeof(common_keys));
	memcpy(keys + ARRAY_SIZE(common_keys), type->keys, own * sizeof(char *));
	return yaml_check_keys(node, keys, err);
}

static int parse_format(struct sink *sink, const struct yaml *node, struct error *err)
{
	const char *name = sink->type->default_format ?: "native";
	struct error why;
	int ret = yaml_str(node, &name, err);

	if (ret)
		return ret;
	if (format_find(streq(name, sink->type->own_format) ? "native" : name, &sink->format, &why))
		return yaml_error(node, err, "%s", why.text);
	return 0;
}

static int parse_size(const struct yaml *node, int64_t *bytes, struct error *err)
{
	int ret = yaml_size(node, bytes, err);

	if (!ret && node && (*bytes < RECORD_SIZE_MIN || *bytes > BATCH_MAX_BYTES))
		return yaml_error(node, err, "\"%s\" must be from 1KiB to 64MiB", node->key);
	return ret;
}

static int parse_limits(struct sink *sink, const struct yaml *node, struct error *err)
{
	const struct yaml *timeout = yaml_get(node, "timeout");

	sink->batch_records = sink->type->batch_records;
	sink->batch_bytes = sink->type->batch_bytes;
	sink->timeout = DEFAULT_TIMEOUT;
	sink->describe_once = sink_selection_is_brief(&sink->selection);
	if (yaml_int(yaml_get(node, "batch_records"), 1, BATCH_MAX_RECORDS, &sink->batch_records,
		     err) ||
	    parse_size(yaml_get(node, "batch_size"), &sink->batch_bytes, err) ||
	    parse_size(yaml_get(node, "max_record_size"), &sink->max_record_size, err) ||
	    yaml_bool(yaml_get(node, "describe_once"), &sink->describe_once, err) ||
	    yaml_bool(yaml_get(node, "prompts"), &sink->prompts, err) ||
	    yaml_duration(timeout, &sink->timeout, err))
		return -EINVAL;
	if (sink->timeout < 100 * NS_PER_MS || sink->timeout > 600 * NS_PER_SEC)
		return yaml_error(timeout, err, "\"timeout\" must be from 100ms to 10m");
	return 0;
}

static int parse_name(struct sink *sink, const struct yaml *node, struct error *err)
{
	const char *name = NULL;
	int ret = yaml_str(node, &name, err);

	if (ret || !name)
		return ret;
	if (!*name || strlen(name) > NAME_MAX_LEN || name[strspn(name, NAME_CHARS)])
		return yaml_error(node, err,
				  "an exporter's name is up to %d letters, digits, \"-\" and \"_\"",
				  NAME_MAX_LEN);
	sink->name = arena_strdup(&sink->arena, name);
	return 0;
}

static int sink_parse(struct sink *sink, const struct config *config, const struct yaml *node,
		      struct error *err)
{
	if (parse_type(node, &sink->type, err) || check_keys(sink->type, node, err) ||
	    parse_name(sink, yaml_get(node, "name"), err) ||
	    parse_format(sink, yaml_get(node, "format"), err) ||
	    sink_selection_parse(yaml_get(node, "select"), &sink->selection, err) ||
	    parse_limits(sink, node, err))
		return -EINVAL;
	sink->self = xalloc(sink->type->self_size);
	return sink->type->configure(sink, config, node, err);
}

static bool same_destination(const struct sink *a, const struct sink *b)
{
	return a->type == b->type && streq(a->destination, b->destination);
}

/*
 * A name that is not given comes from the destination, so that the cursor outlasts every other edit
 * and a new destination gets the whole journal. Only sinks that share a destination are told apart
 * by what they send. Names are stored: what goes into the hash must not change.
 */
static void derive_name(struct sink *sink, const struct yaml *node, bool shared)
{
	AUTO(buf_free) struct buf text = { 0 };

	buf_add_str(&text, sink->destination);
	if (shared) {
		buf_printf(&text, "\n%s\n",
			   sink->write ? sink->type->own_format : sink->format->name);
		if (yaml_get(node, "select"))
			yaml_to_json(&text, NULL, yaml_get(node, "select"));
	}
	sink->name = arena_printf(&sink->arena, "%s-%08x", sink->type->name,
				  (uint32_t)hash_bytes(text.data, text.len, 0));
}

static int name_all(struct sink **sinks, const struct yaml *list, struct error *err)
{
	size_t index = 0;

	YAML_EACH(node, list) {
		struct sink *sink = sinks[index];
		bool shared = false;

		for (size_t i = 0; i < list->count; i++)
			shared |= i != index && same_destination(sinks[i], sink);
		if (!sink->name)
			derive_name(sink, node, shared);
		for (size_t i = 0; i < index; i++)
			if (streq(sinks[i]->name, sink->name))
				return yaml_error(
					node, err,
					"two exporters are called %s: remove one, or give each its own \"name\"",
					sink->name);
		index++;
	}
	return 0;
}

int sinks_parse(const struct config *config, struct sink ***out, size_t *count, struct error *err)
{
	const struct yaml *list = config->exporters;
	size_t made = 0;
	int ret = 0;

	if (list && list->type != YAML_LIST)
		return yaml_error(list, err,
				  "\"exporters\" must be a list: start each exporter with \"- \"");
	if (list && list->count > SINKS_MAX)
		return yaml_error(list, err, "more than %d exporters: remove some", SINKS_MAX);

	AUTO(free) struct sink **sinks = xalloc(SINKS_MAX * sizeof(struct sink *));

	for (const struct yaml *node = list ? list->first : NULL; node && !ret; node = node->next) {
		sinks[made] = xalloc(sizeof(struct sink));
		ret = sink_parse(sinks[made++], config, node, err);
	}
	if (!ret && made)
		ret = name_all(sinks, list, err);
	if (ret) {
		while (made)
			sink_free(sinks[--made]);
		return ret;
	}
	*out = MOVE(sinks);
	*count = made;
	return 0;
}

void sink_free(struct sink *sink)
{
	if (sink->self)
		sink->type->close(sink);
	free(sink->self);
	sink_selection_free(&sink->selection);
	arena_free(&sink->arena);
	free(sink);
}

static void write_whole(const struct sink *sink, struct buf *out, const struct event *event)
{
	if (sink->write)
		sink->write(sink, out, event);
	else
		sink->format->write(out, event);
}

bool sink_write(const struct sink *sink, struct buf *out, const struct event *event)
{
	size_t start = out->len, limit = (size_t)sink->max_record_size;
	AUTO(arena_free) struct arena arena = { 0 };
	struct event without_prompt;
	bool cut = false;

	if (!sink->prompts && event_has_prompt(event)) {
		without_prompt = *event;
		without_prompt.tool.text = NULL;
		event = &without_prompt;
	}
	write_whole(sink, out, event);
	for (size_t keep = limit / 2; keep >= SHORTEN_MIN && out->len - start > limit; keep /= 2) {
		buf_truncate(out, start);
		write_whole(sink, out, event_shorten(&arena, event, keep));
		cut = true;
	}
	return cut;
}

bool sink_sleep(const struct sink *sink, int64_t ns)
{
	int64_t end = clock_monotonic_ns() + ns;

	for (int64_t left = ns; left > 0 && !sink->stopping; left = end - clock_monotonic_ns())
		nanosleep(&(struct timespec){ .tv_nsec = MIN(left, SLEEP_SLICE) }, NULL);
	return !sink->stopping;
}

void delivery_accept(struct delivery *delivery)
{
	for (size_t i = 0; i < delivery->count; i++)
		if (delivery->records[i]->state == RECORD_PENDING)
			delivery->records[i]->state = RECORD_ACCEPTED;
}

void sink_add_json(const struct sink *sink, struct buf *out, const char *key,
		   const struct record *record)
{
	if (sink->format->json) {
		json_key(out, key);
		buf_add(out, record->data, record->len);
	} else {
		json_strn(out, key, record->data, record->len);
	}
}
