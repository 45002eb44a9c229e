#include "exporters/formats/remainder.h"

#include "common/base/text.h"

const cJSON *document_get(const cJSON *document, const char *path)
{
	AUTO(free) char *copy = xstrdup(path);

	for (char *rest = copy, *step; document && (step = strsep(&rest, "."));)
		document = cJSON_IsArray(document) && streq(step, "0") ? document->child :
									 json_get(document, step);
	return document;
}

/* A schema's own fields have no way to say which bytes were not UTF-8. */
static void leave_out_text(const char **text)
{
	if (*text && **text && utf8_valid(*text, strlen(*text)))
		*text = NULL;
}

static void leave_out_argv(const struct schema_places *places, struct strlist *argv)
{
	STRLIST_EACH(arg, *argv) {
		if (!utf8_valid(arg, strlen(arg)))
			return;
		/* A command line is read back by splitting it at its spaces. */
		if (places->command_line && (!*arg || strchr(arg, ' ')))
			return;
	}
	*argv = (struct strlist){ 0 };
}

void remainder_write(struct buf *out, const struct schema_places *places, const struct event *event)
{
	struct event rest = *event;
	struct process process;

	if (!places->time_in_ms)
		rest.time = 0;
	leave_out_text(&rest.host);
	if (places->has_every_path)
		leave_out_text(&rest.file.path);
	if (event->process) {
		process = *event->process;
		process.stamp = 0;
		process.pid = 0;
		process.uid.set = false;
		leave_out_text(&process.id);
		leave_out_text(&process.exe);
		leave_out_text(&process.cwd);
		leave_out_text(&process.user);
		leave_out_argv(places, &process.argv);
		/* The formats write a parent only if it has one of these. */
		if (process.parent.pid || process.parent.exe) {
			process.parent.pid = 0;
			leave_out_text(&process.parent.id);
			leave_out_text(&process.parent.exe);
			leave_out_argv(places, &process.parent.argv);
		}
		rest.process = &process;
	}
	json_key(out, places->remainder);
	event_to_json(out, &rest);
}

static const cJSON *first_of(const cJSON *document, const char *const *paths)
{
	const cJSON *found = NULL;

	for (; *paths && !found; paths++)
		found = document_get(document, *paths);
	return found;
}

/* Each of these leaves a value that the remainder had as it is. */
static void restore_text(struct arena *arena, const char **text, const cJSON *value)
{
	if (!*text && cJSON_IsString(value) && *value->valuestring)
		*text = arena_strdup(arena, value->valuestring);
}

static void restore_argv(struct arena *arena, const struct schema_places *places,
			 struct strlist *argv, const cJSON *process)
{
	const cJSON *value = json_get(process, places->argv ?: places->command_line), *item;
	AUTO(buf_free) struct buf list = { 0 };

	if (argv->len)
		return;
	if (cJSON_IsString(value)) {
		strlist_add(&list, value->valuestring);
		for (size_t i = 0; places->command_line && i < list.len; i++)
			if (list.data[i] == ' ')
				list.data[i] = '\0';
	}
	cJSON_ArrayForEach(item, value)
		if (cJSON_IsString(item))
			strlist_add(&list, item->valuestring);
	*argv = strlist_copy(arena, strlist_of(&list));
}

static void restore_process(struct arena *arena, const struct schema_places *places,
			    const cJSON *document, struct process *process)
{
	const cJSON *own = first_of(document, places->processes);
	const cJSON *parent = json_get(own, places->parent);
	const cJSON *owner = places->user_in_process ? own : document;
	const char *uid = cJSON_GetStringValue(document_get(owner, places->uid));

	process->pid = json_get_int(own, "pid", process->pid);
	restore_text(arena, &process->id, json_get(own, places->id));
	restore_text(arena, &process->exe, json_get(own, places->exe));
	restore_text(arena, &process->cwd, json_get(own, places->cwd));
	restore_argv(arena, places, &process->argv, own);
	restore_text(arena, &process->user, document_get(owner, places->user));
	if (uid && !int_parse(uid, &process->uid.value))
		process->uid.set = true;
	process->parent.pid = json_get_int(parent, "pid", process->parent.pid);
	restore_text(arena, &process->parent.id, json_get(parent, places->id));
	restore_text(arena, &process->parent.exe, json_get(parent, places->exe));
	restore_argv(arena, places, &process->parent.argv, parent);
}

static int restore_time(const struct schema_places *places, const cJSON *document, int64_t *time,
			struct error *err)
{
	const cJSON *value = json_get(document, places->time);

	if (*time || !value)
		return 0;
	if (cJSON_IsString(value) && !time_parse(value->valuestring, time))
		return 0;
	if (cJSON_IsNumber(value) &&
	    !__builtin_mul_overflow(json_get_int(document, places->time, 0), NS_PER_MS, time))
		return 0;
	return error_set(err, -EINVAL, "%s: expected a time", places->time);
}

int remainder_read(struct arena *arena, const struct schema_places *places, const cJSON *document,
		   struct event *event, struct error *err)
{
	const cJSON *remainder = json_get(document, places->remainder);

	if (!remainder)
		return error_set(
			err, -EINVAL,
			"the document has no \"%s\", so it is not cgwarden's or not whole; export all of its fields",
			places->remainder);

	struct event read;
	int ret = event_from_value(arena, remainder, &read, err);

	if (ret)
		return error_prefix(err, ret, "%s", places->remainder);
	ret = restore_time(places, document, &read.time, err);
	if (ret)
		return ret;
	restore_text(arena, &read.host, document_get(document, places->host));
	restore_text(arena, &read.file.path, json_get(first_of(document, places->files), "path"));
	if (read.process) {
		struct process *process = arena_alloc(arena, sizeof(*process));

		*process = *read.process;
		restore_process(arena, places, document, process);
		read.process = process;
	}
	*event = read;
	return 0;
}
