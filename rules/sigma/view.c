#include "rules/sigma/view.h"

#include "common/base/text.h"

static const struct {
	enum kind kind;
	enum access access;
	const char *category;
	enum op op;
} views[VIEW_COUNT] = {
	[VIEW_EXEC] = { KIND_EXEC, ACCESS_NONE, "process_creation" },
	[VIEW_EXIT] = { KIND_EXIT, ACCESS_NONE, "process_termination" },
	[VIEW_READ] = { KIND_OPEN, ACCESS_READ, "file_access" },
	[VIEW_WRITE] = { KIND_OPEN, ACCESS_WRITE, "file_event" },
	[VIEW_DELETE] = { KIND_DELETE, ACCESS_NONE, "file_delete" },
	[VIEW_RENAME] = { KIND_RENAME, ACCESS_NONE, "file_rename" },
	[VIEW_CHANGE] = { KIND_CHANGE, ACCESS_NONE, "file_change" },
	[VIEW_CONNECT] = { KIND_CONNECT, ACCESS_NONE, "network_connection" },
	[VIEW_FLOW] = { KIND_FLOW, ACCESS_NONE, "network_flow" },
	[VIEW_LISTEN] = { KIND_LISTEN, ACCESS_NONE, "network_listen" },
	[VIEW_DNS] = { KIND_DNS, ACCESS_NONE, "dns_query" },
	[VIEW_PRIVILEGE] = { KIND_PRIVILEGE, ACCESS_NONE, "privilege_use" },
	[VIEW_SIGNAL] = { KIND_SIGNAL, ACCESS_NONE, "process_signal" },
	[VIEW_USAGE] = { KIND_USAGE, ACCESS_NONE, "sandbox_usage" },
	[VIEW_TOOL_CALL] = { KIND_TOOL, ACCESS_NONE, "tool_call", OP_CALL },
	[VIEW_TOOL_RESULT] = { KIND_TOOL, ACCESS_NONE, "tool_result", OP_RESULT },
};

enum view view_of(const struct event *event)
{
	enum view view = 0;

	if (event->kind == KIND_OPEN)
		return event->file.access == ACCESS_WRITE ? VIEW_WRITE : VIEW_READ;
	if (event->kind == KIND_TOOL && event->op == OP_PROMPT)
		return VIEW_COUNT;
	if (event->kind == KIND_TOOL)
		return event->op == OP_RESULT ? VIEW_TOOL_RESULT : VIEW_TOOL_CALL;
	while (view < VIEW_COUNT && views[view].kind != event->kind)
		view++;
	return view;
}

struct event view_event(enum view view)
{
	return (struct event){ .kind = views[view].kind,
			       .op = views[view].op,
			       .file.access = views[view].access };
}

const char *view_category(enum view view)
{
	return view < VIEW_COUNT ? views[view].category : NULL;
}

unsigned int category_views(const char *category, struct error *err)
{
	const char *names[VIEW_COUNT + 2] = { [VIEW_COUNT] = "file_modification" };

	for (enum view view = 0; view < VIEW_COUNT; view++)
		names[view] = views[view].category;

	int found = word_index(category, names);

	if (found < 0) {
		word_unknown(err, "category", category, names);
		return 0;
	}
	if (found == VIEW_COUNT)
		return VIEWS_MODIFY;
	return found == VIEW_READ ? VIEWS_OPEN : BIT(found);
}
