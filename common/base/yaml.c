/* Builds the tree from libyaml's events. */
#include "common/base/yaml.h"

#include <fcntl.h>
#include <yaml.h>

#include "common/base/file.h"
#include "common/base/table.h"
#include "common/base/text.h"
#include "common/base/utf16.h"

/* What an alias adds to the tree each time it is used. */
struct weight {
	size_t nodes, bytes;
	int depth;
};

struct anchor {
	const struct yaml *node;
	struct weight weight;
};

struct builder {
	yaml_parser_t parser;
	yaml_event_t event;
	struct arena *arena;
	const char *file;
	struct table anchors;
	struct weight total; /* depth: the greatest reached in the current anchor */
	struct error *err;
};

static int builder_line(const struct builder *builder)
{
	return (int)builder->event.start_mark.line + 1;
}

static struct yaml *node_new(struct builder *builder, enum yaml_type type)
{
	struct yaml *node = arena_alloc(builder->arena, sizeof(*node));

	*node = (struct yaml){ .type = type, .file = builder->file, .line = builder_line(builder) };
	return node;
}

static const char *syntax_hint(const char *problem)
{
	if (strstr(problem, "cannot start any token") || strstr(problem, "tab character"))
		return " (indent with spaces, not tabs, and quote a value that starts with @, ` or %)";
	if (strstr(problem, "unknown escape"))
		return " (use single quotes around a value with backslashes)";
	if (strstr(problem, "alphabetic or numeric"))
		return " (quote a value that starts with * or &)";
	if (strstr(problem, "mapping values are not allowed"))
		return " (check the indentation, and quote a value that holds \": \")";
	return "";
}

/* What a copy from a web page or a chat leaves behind, and the eye does not find. */
static int paste_check(const struct builder *builder)
{
	const char *text = (const char *)builder->parser.input.string.start;
	const char *end = (const char *)builder->parser.input.string.end;
	size_t failed = builder->parser.problem_mark.line + 1;

	for (size_t line = 1; text && line <= failed; line++) {
		const char *stop = memchr(text, '\n', end - text);
		size_t len = (stop ?: end) - text;

		if (line == failed && len >= 3 && memcmp(text, "```", 3) == 0)
			return error_set(builder->err, -EINVAL,
					 "%s:%zu: not valid YAML: remove this Markdown fence",
					 builder->file, line);
		if (line + 1 >= failed && memmem(text, len, "\xc2\xa0", 2))
			return error_set(
				builder->err, -EINVAL,
				"%s:%zu: not valid YAML: this line has a no-break space (U+00A0); type a plain one",
				builder->file, line);
		text = stop ? stop + 1 : NULL;
	}
	return 0;
}

static int builder_next(struct builder *builder)
{
	const yaml_parser_t *parser = &builder->parser;
	size_t line;

	yaml_event_delete(&builder->event);
	if (yaml_parser_parse(&builder->parser, &builder->event))
		return 0;
	line = parser->problem_mark.line + 1;
	if (parser->error == YAML_READER_ERROR) {
		for (size_t i = 0; i < parser->problem_offset; i++)
			line += parser->input.string.start[i] == '\n';
		return error_set(builder->err, -EINVAL, "%s:%zu: %s; save the file as UTF-8 text",
				 builder->file, line, parser->problem);
	}
	if (paste_check(builder))
		return -EINVAL;
	return error_set(builder->err, -EINVAL, "%s:%zu: not valid YAML: %s%s%s%s", builder->file,
			 line, parser->problem, parser->context ? " " : "",
			 parser->context ? parser->context : "", syntax_hint(parser->problem));
}

static int builder_charge(struct builder *builder, struct weight weight)
{
	builder->total.nodes += weight.nodes;
	builder->total.bytes += weight.bytes;
	builder->total.depth = MAX(builder->total.depth, weight.depth);
	if (weight.depth > YAML_MAX_DEPTH)
		return yaml_error(node_new(builder, YAML_NULL), builder->err,
				  "nested too deeply: the limit is %d levels", YAML_MAX_DEPTH);
	if (builder->total.nodes > YAML_MAX_NODES || builder->total.bytes > YAML_MAX_BYTES)
		return yaml_error(
			node_new(builder, YAML_NULL), builder->err,
			"too large with its aliases expanded: the limit is %d values and %d MiB",
			YAML_MAX_NODES, YAML_MAX_BYTES >> 20);
	return 0;
}

/* A list or map under construction. */
struct parent {
	struct yaml *node, *last;
	struct table keys;
};

static void parent_free_auto(struct parent *parent)
{
	table_free(&parent->keys, NULL);
}

/* Siblings are linked through the node itself, so a shared one is copied; its children are not. */
static void parent_add(struct arena *arena, struct parent *parent, const struct yaml *child)
{
	struct yaml *copy = arena_alloc(arena, sizeof(*copy));

	*copy = *child;
	copy->next = NULL;
	*(parent->last ? &parent->last->next : &parent->node->first) = copy;
	parent->last = copy;
	parent->node->count++;
	if (copy->key)
		table_put(&parent->keys, STR_KEY(copy->key), copy);
}

static int parent_add_member(struct arena *arena, struct parent *map, const struct yaml *member,
			     struct error *err)
{
	const struct yaml *first = table_get(&map->keys, STR_KEY(member->key));

	if (first)
		return yaml_error(member, err, "duplicate key \"%s\" (first on line %d)",
				  member->key, first->line);
	parent_add(arena, map, member);
	return 0;
}

static int map_merge(struct builder *builder, struct parent *map, const struct yaml *source)
{
	if (source->type != YAML_LIST && source->type != YAML_MAP)
		return yaml_error(source, builder->err, "\"<<\" takes a map, or a list of maps");
	YAML_EACH(child, source) {
		int ret = source->type == YAML_LIST ? map_merge(builder, map, child) : 0;

		if (ret)
			return ret;
		if (source->type == YAML_MAP && !table_get(&map->keys, STR_KEY(child->key)))
			parent_add(builder->arena, map, child);
	}
	return 0;
}

static int node_build(struct builder *builder, int depth, struct yaml *out);

static int member_build(struct builder *builder, int depth, struct yaml *member)
{
	struct yaml key = { 0 };
	int ret = node_build(builder, depth, &key);

	if (!ret && (key.type == YAML_LIST || key.type == YAML_MAP))
		return yaml_error(&key, builder->err, "a key must be plain text");
	if (!ret)
		ret = builder_next(builder);
	if (!ret)
		ret = node_build(builder, depth, member);
	member->key = key.text ? key.text : "";
	member->line = key.line;
	return ret;
}

static int children_build(struct builder *builder, int depth, struct yaml *out)
{
	AUTO(parent_free) struct parent parent = { .node = out };
	struct yaml merge_list = { .type = YAML_LIST };
	AUTO(parent_free) struct parent merges = { .node = &merge_list };
	int ret;

	while (!(ret = builder_next(builder))) {
		struct yaml child = { 0 };

		if (builder->event.type == YAML_SEQUENCE_END_EVENT ||
		    builder->event.type == YAML_MAPPING_END_EVENT)
			return map_merge(builder, &parent, &merge_list);
		ret = (out->type == YAML_MAP ? member_build : node_build)(builder, depth, &child);
		if (ret)
			break;
		if (!child.key || streq(child.key, "<<"))
			parent_add(builder->arena, child.key ? &merges : &parent, &child);
		else if ((ret = parent_add_member(builder->arena, &parent, &child, builder->err)))
			break;
	}
	return ret;
}

static int scalar_build(struct builder *builder, struct yaml *out)
{
	static const char *const nulls[] = { "", "~", "null", NULL };
	const yaml_event_t *event = &builder->event;
	const char *text = (const char *)event->data.scalar.value;
	size_t len = event->data.scalar.length;

	if (strlen(text) != len)
		return yaml_error(out, builder->err, "a value cannot hold a NUL character");
	out->quoted = event->data.scalar.style != YAML_PLAIN_SCALAR_STYLE ||
		      streq((const char *)event->data.scalar.tag, YAML_STR_TAG);
	out->type = !out->quoted && word_index(text, nulls) >= 0 ? YAML_NULL : YAML_SCALAR;
	if (out->type == YAML_SCALAR)
		out->text = arena_strndup(builder->arena, text, len);
	return builder_charge(builder, (struct weight){ .bytes = len });
}

static int alias_build(struct builder *builder, int depth, struct yaml *out)
{
	const char *name = (const char *)builder->event.data.alias.anchor;
	const struct anchor *anchor = table_get(&builder->anchors, STR_KEY(name));
	struct weight weight;

	if (!anchor)
		return yaml_error(
			out, builder->err,
			"the alias *%s has no anchor before it (quote a value that starts with *)",
			name);
	*out = *anchor->node;
	weight = anchor->weight;
	weight.depth += depth;
	return builder_charge(builder, weight);
}

static const char *event_anchor(const yaml_event_t *event)
{
	if (event->type == YAML_SCALAR_EVENT)
		return (const char *)event->data.scalar.anchor;
	if (event->type == YAML_MAPPING_START_EVENT)
		return (const char *)event->data.mapping_start.anchor;
	return (const char *)event->data.sequence_start.anchor;
}

/* Builds the node that starts at the current event. */
static int node_build(struct builder *builder, int depth, struct yaml *out)
{
	yaml_event_type_t type = builder->event.type;
	struct weight before = builder->total;
	const char *name;
	int ret;

	*out = (struct yaml){ .file = builder->file, .line = builder_line(builder) };
	if (type == YAML_ALIAS_EVENT)
		return alias_build(builder, depth, out);
	name = arena_strdup(builder->arena, event_anchor(&builder->event));
	out->type = type == YAML_MAPPING_START_EVENT ? YAML_MAP : YAML_LIST;
	builder->total.depth = 0;
	ret = builder_charge(builder, (struct weight){ .nodes = 1, .depth = depth });
	if (!ret)
		ret = type == YAML_SCALAR_EVENT ? scalar_build(builder, out) :
						  children_build(builder, depth + 1, out);
	if (!ret && name) {
		struct anchor *anchor = arena_alloc(builder->arena, sizeof(*anchor));

		anchor->node = memcpy(node_new(builder, YAML_NULL), out, sizeof(*out));
		anchor->weight = (struct weight){ builder->total.nodes - before.nodes,
						  builder->total.bytes - before.bytes,
						  builder->total.depth - depth };
		table_put(&builder->anchors, STR_KEY(name), anchor);
	}
	builder->total.depth = MAX(builder->total.depth, before.depth);
	return ret;
}

static int documents_build(struct builder *builder, struct yaml *list)
{
	AUTO(parent_free) struct parent parent = { .node = list };
	int ret;

	while (!(ret = builder_next(builder)) && builder->event.type != YAML_STREAM_END_EVENT) {
		struct yaml document;

		if (builder->event.type != YAML_DOCUMENT_START_EVENT)
			continue;
		ret = builder_next(builder);
		if (!ret)
			ret = node_build(builder, 0, &document);
		if (ret)
			break;
		if (document.type != YAML_NULL)
			parent_add(builder->arena, &parent, &document);
	}
	return ret;
}

static int error_too_large(const char *file, struct error *err)
{
	return error_set(err, -EFBIG, "%s: too large: the limit for a YAML file is %d MiB", file,
			 YAML_MAX_BYTES >> 20);
}

int yaml_parse(struct arena *arena, const char *file, const char *text, size_t len,
	       const struct yaml **documents, struct error *err)
{
	struct builder builder = { .arena = arena, .file = arena_strdup(arena, file), .err = err };
	struct yaml *list = node_new(&builder, YAML_LIST);
	int ret;

	if (len > YAML_MAX_BYTES)
		return error_too_large(file, err);
	if (!yaml_parser_initialize(&builder.parser))
		abort();
	yaml_parser_set_input_string(&builder.parser, (const unsigned char *)(text ? text : ""),
				     len);
	ret = documents_build(&builder, list);
	yaml_event_delete(&builder.event);
	yaml_parser_delete(&builder.parser);
	table_free(&builder.anchors, NULL);
	if (!ret)
		*documents = list;
	return ret;
}

int yaml_read_text(const char *path, struct buf *text, struct error *err)
{
	AUTO(buf_free) struct buf raw = { 0 };
	int ret = file_read(AT_FDCWD, path, YAML_MAX_BYTES, &raw);
	size_t line = 1;

	if (ret == -EFBIG)
		return error_too_large(path, err);
	if (ret)
		return error_set(err, ret, "%s: cannot read it: %s", path, strerror(-ret));
	if (utf16_decode(path, &raw, err))
		return -EINVAL;

	const char *start = buf_str(&raw);

	for (size_t at = 0, size; at < raw.len; at += size) {
		size = start[at] ? utf8_length(start + at, raw.len - at) : 0;
		if (!size)
			return error_set(
				err, -EINVAL,
				"%s:%zu: byte 0x%02x is not UTF-8 text; save the file as UTF-8",
				path, line, (uint8_t)start[at]);
		line += start[at] == '\n';
	}
	buf_add_str(text, skip_prefix(start, "\xef\xbb\xbf") ? start + 3 : start);
	return 0;
}

int yaml_read(struct arena *arena, const char *path, const struct yaml **documents,
	      struct error *err)
{
	AUTO(buf_free) struct buf text = { 0 };
	int ret = yaml_read_text(path, &text, err);

	return ret ? ret : yaml_parse(arena, path, text.data, text.len, documents, err);
}

int yaml_merge_documents(struct arena *arena, const struct yaml *documents, const struct yaml **map,
			 struct error *err)
{
	AUTO(parent_free)
	struct parent merged = { .node = arena_alloc(arena, sizeof(struct yaml)) };

	*merged.node = (struct yaml){ .type = YAML_MAP, .file = documents->file, .line = 1 };
	YAML_EACH(document, documents) {
		if (document->type != YAML_MAP)
			return yaml_error(document, err, "expected \"key: value\" lines here");
		YAML_EACH(member, document) {
			int ret = parent_add_member(arena, &merged, member, err);

			if (ret)
				return ret;
		}
	}
	*map = merged.node;
	return 0;
}
