#include "common/protocol/agent_hooks.h"

static int list_parse(struct arena *arena, const struct yaml *node,
		      int (*read)(const struct yaml *, struct buf *, struct error *),
		      struct strlist *out, struct error *err)
{
	AUTO(buf_free) struct buf list = { 0 };
	int ret = read(node, &list, err);

	*out = strlist_copy(arena, strlist_of(&list));
	return ret;
}

static int fields_parse(struct arena *arena, const struct yaml *node, struct agent_hooks *hooks,
			struct error *err)
{
	static const char *const keys[] = { "event",	  "id",	   "name",   "input", "prompt",
					    "timeout_ms", "error", "result", NULL };
	const char **paths[] = { &hooks->fields.event,	&hooks->fields.id,
				 &hooks->fields.name,	&hooks->fields.input,
				 &hooks->fields.prompt, &hooks->fields.timeout_ms,
				 &hooks->fields.error };

	if (yaml_check_keys(node, keys, err))
		return -EINVAL;
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		if (yaml_str(yaml_get(node, keys[i]), paths[i], err))
			return -EINVAL;
	return list_parse(arena, yaml_get(node, "result"), yaml_strings, &hooks->fields.result,
			  err);
}

static int replies_parse(const struct yaml *node, struct agent_hooks *hooks, struct error *err)
{
	static const char *const keys[] = { "refusal", "remark", "remark_after_error", NULL };

	if (yaml_check_keys(node, keys, err) ||
	    yaml_str(yaml_get(node, "refusal"), &hooks->replies.refusal, err) ||
	    yaml_str(yaml_get(node, "remark"), &hooks->replies.remark, err) ||
	    yaml_str(yaml_get(node, "remark_after_error"), &hooks->replies.remark_after_error, err))
		return -EINVAL;
	return 0;
}

static int launch_parse(struct arena *arena, const struct yaml *node, struct agent_hooks *hooks,
			struct error *err)
{
	static const char *const keys[] = { "files",	"plugin",	"arguments",
					    "digests",	"paths",	"settings",
					    "variable", "default_file", NULL };

	hooks->launch.settings = yaml_get(node, "settings");
	if (yaml_check_keys(node, keys, err) ||
	    list_parse(arena, yaml_get(node, "files"), yaml_pairs, &hooks->launch.files, err) ||
	    list_parse(arena, yaml_get(node, "digests"), yaml_pairs, &hooks->launch.digests, err) ||
	    list_parse(arena, yaml_get(node, "paths"), yaml_pairs, &hooks->launch.paths, err) ||
	    list_parse(arena, yaml_get(node, "arguments"), yaml_strings, &hooks->launch.arguments,
		       err) ||
	    yaml_str(yaml_get(node, "plugin"), &hooks->launch.plugin, err) ||
	    yaml_str(yaml_get(node, "variable"), &hooks->launch.variable, err) ||
	    yaml_str(yaml_get(node, "default_file"), &hooks->launch.default_file, err))
		return -EINVAL;
	YAML_EACH(file, yaml_get(node, "files"))
		if (*file->key == '/' || strstr(file->key, ".."))
			return yaml_error(file, err,
					  "\"%s\" must be a path inside the launch's folder",
					  file->key);
	if (!hooks->launch.settings != !hooks->launch.variable ||
	    (hooks->launch.settings && hooks->launch.settings->type != YAML_MAP))
		return yaml_error(node, err,
				  "\"settings\", which is a map, goes with \"variable\"");
	return 0;
}

int agent_hooks_parse(struct arena *arena, const struct yaml *node, struct agent_hooks *out,
		      struct error *err)
{
	static const char *const keys[] = { "events",  "fields", "time_limit", "shell_tools",
					    "replies", "launch", NULL };
	static const char *const meanings[] = { "prompt", "call", "result", NULL };
	struct agent_hooks hooks = { .node = node };
	int meaning;

	if (yaml_check_keys(node, keys, err) ||
	    list_parse(arena, yaml_get(node, "events"), yaml_pairs, &hooks.events, err) ||
	    fields_parse(arena, yaml_get(node, "fields"), &hooks, err) ||
	    yaml_duration(yaml_get(node, "time_limit"), &hooks.time_limit, err) ||
	    list_parse(arena, yaml_get(node, "shell_tools"), yaml_strings, &hooks.shell_tools,
		       err) ||
	    replies_parse(yaml_get(node, "replies"), &hooks, err) ||
	    launch_parse(arena, yaml_get(node, "launch"), &hooks, err))
		return -EINVAL;
	YAML_EACH(event, yaml_get(node, "events"))
		if (yaml_word(event, "meaning of an event", meanings, &meaning, err))
			return -EINVAL;
	if (hooks.events.len && !(hooks.fields.event && hooks.fields.name &&
				  hooks.replies.refusal && hooks.replies.remark))
		return yaml_error(
			node, err,
			"hooks with \"events\" need the fields \"event\" and \"name\", and the replies \"refusal\" and \"remark\"");
	*out = hooks;
	return 0;
}

void template_expand(struct buf *out, const char *text, struct strlist values)
{
	for (const char *start; (start = strstr(text, "${"));) {
		size_t len = strcspn(start + 2, "}");
		AUTO(free) char *name = xstrndup(start + 2, len);
		const char *value = start[2 + len] ? strlist_value(values, name) : NULL;

		buf_add(out, text, start - text);
		buf_add_str(out, value ?: "${");
		text = value ? start + len + 3 : start + 2;
	}
	buf_add_str(out, text);
}
