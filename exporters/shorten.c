#include "exporters/shorten.h"

#define UTF8_MAX 4

struct cutter {
	struct arena *arena;
	size_t keep;
	struct buf names;
};

static void note(struct cutter *cutter, const char *name)
{
	if (!strlist_has(strlist_of(&cutter->names), name))
		strlist_add(&cutter->names, name);
}

/* The first bytes of a longer text, with no character split, and a NUL. */
static char *head(struct cutter *cutter, const char *text, size_t *len)
{
	*len = cutter->keep;
	while (*len > cutter->keep - UTF8_MAX && (text[*len] & 0xc0) == 0x80)
		--*len;

	char *copy = arena_alloc(cutter->arena, *len + 1);

	return memcpy(copy, text, *len);
}

static void cut_text(struct cutter *cutter, const char *name, const char **text)
{
	size_t len;

	if (!*text || strlen(*text) <= cutter->keep)
		return;
	*text = head(cutter, *text, &len);
	note(cutter, name);
}

static void cut_list(struct cutter *cutter, const char *name, struct strlist *list)
{
	size_t len;

	if (list->len <= cutter->keep + 1)
		return;
	list->data = head(cutter, list->data, &len);
	list->len = list->data[len - 1] ? len + 1 : len;
	note(cutter, name);
}

static void cut_json(struct cutter *cutter, const char *name, const char **json)
{
	if (!*json || strlen(*json) <= cutter->keep)
		return;
	*json = NULL;
	note(cutter, name);
}

static const struct process *cut_process(struct cutter *cutter, const struct process *whole)
{
	struct process *process = arena_alloc(cutter->arena, sizeof(*process));

	*process = *whole;
	process->stamp = 0;
	cut_text(cutter, "process.exe", &process->exe);
	cut_text(cutter, "process.invoked", &process->invoked);
	cut_text(cutter, "process.script", &process->script);
	cut_list(cutter, "process.argv", &process->argv);
	cut_text(cutter, "process.cwd", &process->cwd);
	cut_text(cutter, "process.user", &process->user);
	cut_text(cutter, "process.parent.exe", &process->parent.exe);
	cut_text(cutter, "process.parent.invoked", &process->parent.invoked);
	cut_text(cutter, "process.parent.script", &process->parent.script);
	cut_list(cutter, "process.parent.argv", &process->parent.argv);
	cut_list(cutter, "process.ancestors", &process->ancestors);
	return process;
}

const struct event *event_shorten(struct arena *arena, const struct event *whole, size_t keep)
{
	struct cutter cutter = { .arena = arena, .keep = keep };
	struct event *event = arena_alloc(arena, sizeof(*event));

	*event = *whole;
	buf_add(&cutter.names, whole->truncated.data, whole->truncated.len);
	if (whole->process)
		event->process = cut_process(&cutter, whole->process);
	cut_text(&cutter, "file.path", &event->file.path);
	cut_text(&cutter, "file.from", &event->file.from);
	cut_text(&cutter, "net.host", &event->net.host);
	cut_text(&cutter, "net.path", &event->net.path);
	cut_text(&cutter, "dns.name", &event->dns.name);
	cut_list(&cutter, "dns.answers", &event->dns.answers);
	cut_text(&cutter, "reason", &event->reason);
	cut_json(&cutter, "event", &event->event);
	cut_json(&cutter, "detail", &event->detail);
	event->truncated = strlist_copy(arena, strlist_of(&cutter.names));
	buf_free(&cutter.names);
	return event;
}
